"""A training on a catalogue: several trainings on one snapshot, and then a variant for each arm."""

from sqlalchemy import Connection, insert, select, update

from steerline.errors import unable
from steerline.naming import full_name, split_name
from steerline.query_arms import ARMS, arm_name, controllers_of, for_arm
from steerline.v1.controllers_pb2 import Controller, ControllerCard
from steerline.v1.jobs_pb2 import Job
from steerline.v1.query_service_pb2 import QueryTrainingPlan
from steerline.v1.trainer_pb2 import TrainerTask
from steerline.v1.training_pb2 import Training
from steerline.v1.variants_pb2 import Variant
from steerline_server.store import blobs, catalogues, controllers, jobs, trainings, variants
from steerline_server.store.catalogue_schema import query_trainings

JOB_KIND, SNAPSHOT, VARIANTS = "queries", "snapshot", "variants"


def role_of(stage: Training) -> str:
    """The name of its step, and the field of a generator that its controller fills."""
    return str(stage.WhichOneof("kind")).removeprefix("query_")


def create(db: Connection, plan: QueryTrainingPlan) -> Job:
    name = plan.generator.catalogue
    stages = {role_of(stage): stage.steps for stage in plan.stages}
    totals = {SNAPSHOT: catalogues.get(db, name).item_count, **stages, VARIANTS: len(ARMS)}
    job_id = jobs.create(db, JOB_KIND, name, totals)
    db.execute(insert(query_trainings).values(job_id=job_id, plan=plan.SerializeToString()))
    trainings.begin(db, job_id, _first_card(plan), None)
    return jobs.get(db, str(job_id))


def plan_of(db: Connection, job: Job) -> QueryTrainingPlan:
    stored = select(query_trainings.c.plan).filter_by(job_id=int(job.name))
    return QueryTrainingPlan.FromString(db.scalar(stored) or b"")


def needs_snapshot(db: Connection, job: Job) -> bool:
    task = trainings.next_task(db, job)
    return task is not None and not task.input


def next_task(db: Connection, job: Job, role: str) -> TrainerTask | None:
    """None unless this is the current stage."""
    plan, task = plan_of(db, job), trainings.next_task(db, job)
    if not task or role_of(plan.stages[0]) != role:
        return None
    task.files["tagger"] = plan.tagger_digest
    if name := plan.generator.index:
        if not (index := controllers.find(db, name)):
            raise unable(f"{name} was deleted meanwhile; train again")
        task.files["index"] = index.digest
    return task


def finish_stage(db: Connection, job: Job, controller: Controller, blob_id: int) -> None:
    plan = plan_of(db, job)
    role = role_of(plan.stages.pop(0))
    controller.name = f"{job.subject}-{role}"
    if plan.stages:
        made = full_name(controllers.add(db, controller, blob_id))
        trainings.go_on_to(db, job, _first_card(plan))
    else:
        made = trainings.finish(db, job, controller, blob_id)
    setattr(plan.generator, role, made)
    changed = update(query_trainings).values(plan=plan.SerializeToString())
    db.execute(changed.filter_by(job_id=int(job.name)))


def add_variants(db: Connection, job: Job) -> None:
    """Each is numbered as its index is."""
    trained = plan_of(db, job).generator
    for arm in ARMS:
        generator = for_arm(trained, arm)
        name = f"{job.subject}-{arm_name(arm)}-{split_name(trained.index)[1]}"
        made = variants.create(
            db, Variant(name=name, queries=generator), list(controllers_of(generator).values())
        )
        catalogues.attach(db, job.subject, made.number, arm)


def keep_snapshot(db: Connection, job: Job, blob_id: int, count: int) -> None:
    blobs.keep(db, blob_id)
    trainings.change(db, job, examples_id=blob_id)
    jobs.set_total(db, job, SNAPSHOT, count)


def _first_card(plan: QueryTrainingPlan) -> ControllerCard:
    card = ControllerCard(training=plan.stages[0])
    card.data.name = f"the catalogue {plan.generator.catalogue}"
    return card
