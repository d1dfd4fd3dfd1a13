"""StudyService."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial

from google.protobuf.empty_pb2 import Empty
from sqlalchemy import Connection

from steerline.errors import invalid
from steerline.v1 import studies_pb2 as pb
from steerline.v1.access_pb2 import ApiKey
from steerline.v1.agreement_pb2 import AgreementReport, RatingRow
from steerline.v1.roles_pb2 import ROLE_RATER
from steerline_server.gateway.access import Guard
from steerline_server.services.common import check_name, digest_of, page_of, token_for
from steerline_server.services.uploads import Upload
from steerline_server.store import keys, rating_imports, studies, study_making, study_reports
from steerline_server.store.database import Store
from steerline_server.store.requests import once
from steerline_server.store.study_reports import Findings
from steerline_server.studies import rubrics
from steerline_server.studies.sheets import Sheet, SheetReader


class StudyService:
    def __init__(self, store: Store, guard: Guard) -> None:
        self._store = store
        self._guard = guard

    async def ListCriteria(self, request: pb.ListCriteriaRequest) -> pb.ListCriteriaResponse:
        return pb.ListCriteriaResponse(criteria=rubrics.built_in().values())

    async def CreateStudy(self, request: pb.CreateStudyRequest) -> pb.Study:
        digest = digest_of("study", [request])
        check_name("name", request.name)
        if request.design.HasField("check_every") and not request.checks:
            raise invalid("check_every: has no effect without check items")
        rubrics.complete(request.design.criteria)
        create = partial(study_making.create, request=request)
        return await self._store.write(once, request.request_id, digest, pb.Study, create)

    async def GetStudy(self, request: pb.GetStudyRequest) -> pb.Study:
        return await self._store.read(studies.get, request.name)

    async def ListStudies(self, request: pb.ListStudiesRequest) -> pb.ListStudiesResponse:
        found, following = await self._store.read(studies.page_of, page_of(request))
        return pb.ListStudiesResponse(studies=found, next_page_token=token_for(following))

    async def DeleteStudy(self, request: pb.DeleteStudyRequest) -> Empty:
        await self._store.write(studies.remove, request.name, request.force)
        return Empty()

    async def InviteRater(self, request: pb.InviteRaterRequest) -> pb.InviteRaterResponse:
        def invite(db: Connection) -> ApiKey:
            studies.invite(db, request.study, request.rater)
            return keys.for_rater(db, request.rater, anew=request.new_key)

        check_name("rater", request.rater)
        self._guard.require_admin_first(ROLE_RATER)
        key = await self._store.write(invite)
        self._guard.forget()
        return pb.InviteRaterResponse(key=key)

    async def DismissRater(self, request: pb.DismissRaterRequest) -> Empty:
        await self._store.write(studies.dismiss, request.study, request.rater)
        return Empty()

    async def ListStudyItems(self, request: pb.ListStudyItemsRequest) -> pb.ListStudyItemsResponse:
        page = page_of(request)
        found, following = await self._store.read(study_reports.page_of_items, request, page)
        return pb.ListStudyItemsResponse(items=found, next_page_token=token_for(following))

    async def ImportRatings(self, requests: AsyncIterator[pb.ImportRatingsRequest]) -> pb.Study:
        upload = Upload[RatingRow](requests, "rows")
        first = await upload.first()
        check_name("study", first.study)

        def refuse_simulated(rows: Sequence[RatingRow]) -> None:
            for row in () if first.simulated else (row for row in rows if row.simulated):
                raise invalid(f"line {row.line}: this rating is simulated, so give --simulated")

        async with upload.whole(refuse_simulated) as rows:
            return await self._store.write(rating_imports.add, first.study, first.simulated, rows)

    async def GetStudyAgreement(self, request: pb.GetStudyAgreementRequest) -> AgreementReport:
        found = await self._store.read(
            study_reports.findings, request.study, request.without_raters, with_metrics=False
        )
        return await asyncio.to_thread(_agreement, found.sheet)

    async def GetStudyResults(self, request: pb.GetStudyResultsRequest) -> pb.StudyResults:
        found = await self._store.read(
            study_reports.findings, request.study, request.without_raters, with_metrics=True
        )
        return await asyncio.to_thread(_results, found, request.baseline)

    async def MeasureAgreement(
        self, requests: AsyncIterator[pb.MeasureAgreementRequest]
    ) -> AgreementReport:
        reader = SheetReader()
        async for rows in Upload[RatingRow](requests, "rows").chunks():
            await asyncio.to_thread(reader.add, rows)
        return await asyncio.to_thread(lambda: _agreement(reader.sheet()))


# The statistics are imported on first use, so that other commands do not wait for SciPy.
def _agreement(sheet: Sheet) -> AgreementReport:
    from steerline_server.studies.agreement import report

    return report(sheet)


def _results(findings: Findings, baseline: str) -> pb.StudyResults:
    from steerline_server.studies.results import results

    return results(findings, baseline)
