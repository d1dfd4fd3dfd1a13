"""ExperimentService's calls that launch, change and end experiments."""

from functools import partial

from google.protobuf.empty_pb2 import Empty

from steerline.v1.experiments_pb2 import (
    CreateExperimentRequest,
    DeleteExperimentRequest,
    EndExperimentRequest,
    Experiment,
    ExperimentDesign,
    GetExperimentRequest,
    ListExperimentsRequest,
    ListExperimentsResponse,
    StartPhaseRequest,
    SwitchArmRequest,
)
from steerline_server.services import designs
from steerline_server.services.common import check_name, digest_of, page_of, token_for
from steerline_server.store import experiments
from steerline_server.store.database import Store
from steerline_server.store.requests import once


class ExperimentCalls:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def CreateExperiment(self, request: CreateExperimentRequest) -> Experiment:
        digest = digest_of("experiment", [request])
        check_name("name", request.name)
        _prepare(request.design)
        create = partial(experiments.create, request=request)
        return await self._store.write(once, request.request_id, digest, Experiment, create)

    async def GetExperiment(self, request: GetExperimentRequest) -> Experiment:
        return await self._store.read(experiments.get, request.name)

    async def ListExperiments(self, request: ListExperimentsRequest) -> ListExperimentsResponse:
        found, following = await self._store.read(experiments.page_of, page_of(request))
        return ListExperimentsResponse(experiments=found, next_page_token=token_for(following))

    async def StartPhase(self, request: StartPhaseRequest) -> Experiment:
        digest = digest_of("phase", [request])
        _prepare(request.design)
        start = partial(experiments.start_phase, name=request.experiment, design=request.design)
        return await self._store.write(once, request.request_id, digest, Experiment, start)

    async def SwitchArm(self, request: SwitchArmRequest) -> Experiment:
        name = request.experiment
        return await self._store.write(experiments.switch_arm, name, request.arm, request.on)

    async def EndExperiment(self, request: EndExperimentRequest) -> Experiment:
        return await self._store.write(experiments.end, request.name, request.kept_arm)

    async def DeleteExperiment(self, request: DeleteExperimentRequest) -> Empty:
        await self._store.write(experiments.delete, request.name, request.force)
        return Empty()


def _prepare(design: ExperimentDesign) -> None:
    for arm in design.arms:
        check_name("arms.name", arm.name)
    for segment in design.segments:
        check_name("segments", segment)
    designs.complete(design)
