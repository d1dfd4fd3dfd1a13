"""What a training's job has to go on from, and what it has done."""

from grpc import StatusCode
from sqlalchemy import Connection, delete, insert, select, update

from steerline.errors import SteerlineError, unable
from steerline.naming import full_name
from steerline.v1.controller_service_pb2 import TrainingState
from steerline.v1.controllers_pb2 import Controller, ControllerCard
from steerline.v1.jobs_pb2 import JOB_STATE_QUEUED, JOB_STATE_RUNNING, Job
from steerline.v1.trainer_pb2 import TrainerTask
from steerline_server.store import blobs, controllers, jobs, schema
from steerline_server.store.controller_schema import trainings
from steerline_server.store.lookup import Record

JOB_KIND, STEP = "training", "train"


def create(db: Connection, name: str, card: ControllerCard, examples_id: int) -> Job:
    job_id = jobs.create(db, JOB_KIND, name, {STEP: card.training.steps})
    blobs.keep(db, examples_id)
    begin(db, job_id, card, examples_id)
    return jobs.get(db, str(job_id))


def begin(db: Connection, job_id: int, card: ControllerCard, examples_id: int | None) -> None:
    body = card.SerializeToString()
    values = {"job_id": job_id, "first_card": body, "card": body, "examples_id": examples_id}
    db.execute(insert(trainings).values(values))


def go_on_to(db: Connection, job: Job, card: ControllerCard) -> None:
    """Starts the job's next training, on the same examples."""
    checkpoint_id, body = _row(db, job).checkpoint_id, card.SerializeToString()
    change(db, job, first_card=body, card=body, checkpoint_id=None, checkpoint_step=0)
    blobs.drop(db, checkpoint_id)


def get(db: Connection, job_name: str) -> TrainingState:
    job = jobs.get(db, job_name)
    row = _row(db, job)
    return TrainingState(
        job=job,
        card=ControllerCard.FromString(row.card),
        controller=row.controller,
        checkpoint_step=row.checkpoint_step,
    )


def next_task(db: Connection, job: Job) -> TrainerTask | None:
    """None once its controller is made."""
    if (row := _row(db, job)).controller:
        return None
    return TrainerTask(
        card=ControllerCard.FromString(row.first_card),
        input=blobs.digest_of(db, row.examples_id),
        checkpoint=blobs.digest_of(db, row.checkpoint_id),
    )


def note_card(db: Connection, job: Job, card: ControllerCard) -> None:
    change(db, job, card=card.SerializeToString())


def add_checkpoint(db: Connection, job: Job, step: int, blob_id: int) -> None:
    earlier = _row(db, job).checkpoint_id
    blobs.keep(db, blob_id)
    change(db, job, checkpoint_id=blob_id, checkpoint_step=step)
    blobs.drop(db, earlier)


def finish(db: Connection, job: Job, controller: Controller, blob_id: int) -> str:
    """Returns the controller's full name."""
    row, name = _row(db, job), full_name(controllers.add(db, controller, blob_id))
    change(db, job, controller=name, examples_id=None, checkpoint_id=None, checkpoint_step=0)
    blobs.drop(db, row.examples_id, row.checkpoint_id)
    return name


def remove(db: Connection, job_name: str) -> None:
    job = jobs.get(db, job_name)
    if job.state in (JOB_STATE_QUEUED, JOB_STATE_RUNNING):
        raise unable(f"job {job.name} is under way; cancel it first")
    # The job's row first, as its runner takes them.
    db.execute(select(schema.jobs.c.id).filter_by(id=int(job.name)).with_for_update())
    row = _row(db, job)
    db.execute(delete(schema.jobs).filter_by(id=row.job_id))
    blobs.drop(db, row.examples_id, row.checkpoint_id)


def _row(db: Connection, job: Job) -> Record:
    if row := db.execute(select(trainings).filter_by(job_id=int(job.name))).first():
        return row
    raise SteerlineError(StatusCode.NOT_FOUND, f"job {job.name} is not a training")


def change(db: Connection, job: Job, **values: object) -> None:
    db.execute(update(trainings).filter_by(job_id=int(job.name)).values(values))
