"""Puts the evaluator together: its calls and its jobs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from google.protobuf.descriptor import ServiceDescriptor

from steerline.v1 import (
    controller_service_pb2,
    evaluator_pb2,
    experiment_service_pb2,
    jobs_pb2,
    query_service_pb2,
    rating_pb2,
    studies_pb2,
)
from steerline_evaluators.controllers.shelf import Shelf
from steerline_server.controllers.bases import Bases
from steerline_server.gateway.access import Guard
from steerline_server.gateway.backends import Backend
from steerline_server.generators import Generator
from steerline_server.jobs.allowance import Allowance
from steerline_server.jobs.base import Kind
from steerline_server.jobs.precomputing import PrecomputeJobs
from steerline_server.jobs.query_training import QueryTrainingJobs
from steerline_server.jobs.runner import Runner
from steerline_server.jobs.runs import RunJobs
from steerline_server.jobs.training import TrainingJobs
from steerline_server.queries.filling import Filler
from steerline_server.queries.making import QueryMaker
from steerline_server.scoring.scoring import Scoring
from steerline_server.services.catalogues import CatalogueCalls
from steerline_server.services.controller_imports import ImportCalls
from steerline_server.services.controllers import ControllerCalls
from steerline_server.services.events import EventCalls
from steerline_server.services.experiment_analysis import AnalysisCalls
from steerline_server.services.experiments import ExperimentCalls
from steerline_server.services.jobs import JobService
from steerline_server.services.metrics import MetricCalls
from steerline_server.services.prompts import PromptCalls
from steerline_server.services.query_jobs import QueryJobCalls
from steerline_server.services.rating import RatingService
from steerline_server.services.runs import RunCalls
from steerline_server.services.studies import StudyService
from steerline_server.services.suggestions import SuggestCalls, warm_up
from steerline_server.services.trainings import TrainingCalls
from steerline_server.services.variants import VariantCalls
from steerline_server.settings import Settings
from steerline_server.store import query_trainings, runs, suggestions, trainings
from steerline_server.store.database import Store

CONTROLLERS = controller_service_pb2.DESCRIPTOR.services_by_name["ControllerService"]
EVALUATOR = evaluator_pb2.DESCRIPTOR.services_by_name["EvaluatorService"]
EXPERIMENTS = experiment_service_pb2.DESCRIPTOR.services_by_name["ExperimentService"]
JOBS = jobs_pb2.DESCRIPTOR.services_by_name["JobService"]
QUERIES = query_service_pb2.DESCRIPTOR.services_by_name["QueryService"]
RATING = rating_pb2.DESCRIPTOR.services_by_name["RatingService"]
STUDIES = studies_pb2.DESCRIPTOR.services_by_name["StudyService"]


@asynccontextmanager
async def open_evaluator(
    settings: Settings,
    store: Store,
    lookups: Store,
    guard: Guard,
    backend: Backend,
    generator: Generator | None,
    *,
    private: bool,
) -> AsyncIterator[dict[ServiceDescriptor, list[object]]]:
    """Yields the objects that answer each service's calls."""
    async with AsyncExitStack() as shutdown:
        scoring = Scoring(backend.scorer, store)
        allowance = Allowance(backend.job_requests)
        bases = Bases(backend)
        maker = QueryMaker(backend.scorer, generator, allowance, Allowance(backend.live_requests))
        filler = Filler(store, maker)
        shutdown.push_async_callback(maker.close)
        shutdown.push_async_callback(filler.close)
        training = store, backend.trainer, bases, settings.checkpoint_seconds
        kinds: dict[str, Kind] = {
            runs.JOB_KIND: RunJobs(store, generator, maker, scoring, allowance),
            trainings.JOB_KIND: TrainingJobs(*training),
            query_trainings.JOB_KIND: QueryTrainingJobs(*training),
            suggestions.JOB_KIND: PrecomputeJobs(store, maker),
        }
        runner = Runner(store, kinds, settings.job_lease_seconds, takes_all=not private)
        shutdown.push_async_callback(runner.close)
        if not private:
            # A server finds a bad plug-in or scorer as it starts.
            scoring.metrics.describe()
            runner.start()
            await warm_up(lookups)
        yield {
            EVALUATOR: [
                VariantCalls(store, generator, lambda: backend.default_model),
                PromptCalls(store),
                RunCalls(store, generator, maker, scoring, runner),
                MetricCalls(scoring, lambda: backend.default_model),
            ],
            CONTROLLERS: [
                ControllerCalls(store, backend.scorer, Shelf.of(settings)),
                ImportCalls(store, backend.trainer, bases),
                TrainingCalls(store, backend.trainer, bases, runner),
            ],
            EXPERIMENTS: [ExperimentCalls(store), EventCalls(store), AnalysisCalls(store)],
            JOBS: [JobService(store, runner)],
            QUERIES: [
                # A command would end before the queries of a miss were made.
                SuggestCalls(store, lookups, maker, filler, queues=not private),
                CatalogueCalls(store),
                QueryJobCalls(store, maker, backend.trainer, bases, runner),
            ],
            RATING: [RatingService(store)],
            STUDIES: [StudyService(store, guard)],
        }
