"""`client.studies`: rating studies, as an analyst runs them."""

from collections.abc import AsyncGenerator, Sequence
from typing import TYPE_CHECKING

from google.protobuf.empty_pb2 import Empty

from steerline.blocking import NeverSuspending, blocking, iterating
from steerline.rating_columns import RatingRows, Rows, read_checks, read_ratings
from steerline.requests import build
from steerline.service import ServiceClient
from steerline.uploads import upload
from steerline.v1 import studies_pb2 as studies
from steerline.v1.access_pb2 import ApiKey
from steerline.v1.agreement_pb2 import Agreement, AgreementReport
from steerline.v1.rubrics_pb2 import Criterion
from steerline.v1.studies_pb2 import Study, StudyDesign, StudyItem, StudyResults

if TYPE_CHECKING:
    from steerline.client import Client


class AsyncStudies(ServiceClient):
    async def list_criteria(self) -> list[Criterion]:
        return list((await self._ask("ListCriteria", studies.ListCriteriaResponse)).criteria)

    async def create(
        self,
        /,
        name: str,
        run: str,
        criteria: Sequence[str | Criterion],
        *,
        checks: Rows = (),
        request_id: str | None = None,
        **design: object,
    ) -> Study:
        """A name stands for a built-in criterion. `design` has `StudyDesign`'s other fields."""
        rubric = [
            build(Criterion, name=each) if isinstance(each, str) else each
            for each in ([criteria] if isinstance(criteria, str) else criteria)
        ]
        return await self._ask(
            "CreateStudy",
            Study,
            name=name,
            design=build(StudyDesign, run=run, criteria=rubric, **design),
            checks=read_checks(checks),
            request_id=request_id,
        )

    async def get(self, name: str) -> Study:
        return await self._ask("GetStudy", Study, name=name)

    def list(self) -> AsyncGenerator[Study, None]:
        return self._list("ListStudies", studies.ListStudiesResponse)

    async def delete(self, name: str, *, force: bool = False) -> None:
        await self._ask("DeleteStudy", Empty, name=name, force=force)

    async def invite_rater(self, study: str, rater: str, *, new_key: bool = False) -> ApiKey:
        """The rater's key, which has its `secret` only if it is new."""
        fields = {"study": study, "rater": rater, "new_key": new_key}
        return (await self._ask("InviteRater", studies.InviteRaterResponse, **fields)).key

    async def dismiss_rater(self, study: str, rater: str) -> None:
        await self._ask("DismissRater", Empty, study=study, rater=rater)

    def list_items(
        self,
        study: str,
        *,
        names: Sequence[str] = (),
        flagged_only: bool = False,
        history: bool = False,
    ) -> AsyncGenerator[StudyItem, None]:
        fields = {"study": study, "names": names, "flagged_only": flagged_only, "history": history}
        return self._list("ListStudyItems", studies.ListStudyItemsResponse, **fields)

    async def import_ratings(
        self, study: str, ratings: RatingRows, *, simulated: bool = False
    ) -> Study:
        """Makes the study if it is new. The same rows again change nothing."""
        first = build(studies.ImportRatingsRequest, study=study, simulated=simulated)
        with upload(first, "rows", read_ratings(ratings, with_texts=True)) as messages:
            return await self._client.call("ImportRatings", messages, Study)

    async def get_agreement(
        self, study: str, *, without_raters: Sequence[str] = ()
    ) -> dict[str, Agreement]:
        fields = {"study": study, "without_raters": without_raters}
        return _by_criterion(await self._ask("GetStudyAgreement", AgreementReport, **fields))

    async def get_results(
        self, study: str, baseline: str | None = None, *, without_raters: Sequence[str] = ()
    ) -> StudyResults:
        fields = {"study": study, "baseline": baseline, "without_raters": without_raters}
        return await self._ask("GetStudyResults", StudyResults, **fields)

    async def measure_agreement(self, ratings: RatingRows) -> dict[str, Agreement]:
        """The ratings are not stored."""
        first = studies.MeasureAgreementRequest()
        with upload(first, "rows", read_ratings(ratings, with_texts=False)) as messages:
            report = await self._client.call("MeasureAgreement", messages, AgreementReport)
        return _by_criterion(report)


class Studies:
    """`AsyncStudies`' methods, for the sync client."""

    def __init__(self, client: "Client") -> None:
        self.coroutines = AsyncStudies(NeverSuspending(client))

    list_criteria = blocking(AsyncStudies.list_criteria)
    create = blocking(AsyncStudies.create)
    get = blocking(AsyncStudies.get)
    list = iterating(AsyncStudies.list)
    delete = blocking(AsyncStudies.delete)
    invite_rater = blocking(AsyncStudies.invite_rater)
    dismiss_rater = blocking(AsyncStudies.dismiss_rater)
    list_items = iterating(AsyncStudies.list_items)
    import_ratings = blocking(AsyncStudies.import_ratings)
    get_agreement = blocking(AsyncStudies.get_agreement)
    get_results = blocking(AsyncStudies.get_results)
    measure_agreement = blocking(AsyncStudies.measure_agreement)


def _by_criterion(report: AgreementReport) -> dict[str, Agreement]:
    return {agreement.criterion: agreement for agreement in report.criteria}
