"""`client.controllers`: training, and the controllers that it makes."""

import hashlib
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TypedDict, Unpack

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from steerline.blocking import NeverSuspending, blocking, iterating
from steerline.drafts import drafted
from steerline.errors import SteerlineError, invalid
from steerline.evaluator import AsyncEvaluator
from steerline.naming import full_name
from steerline.requests import build
from steerline.service import ServiceClient
from steerline.specs import parse_one_of
from steerline.tables import Table
from steerline.training_columns import Rows, read_examples, read_tagged
from steerline.uploads import MAX_ROW_BYTES, upload
from steerline.v1 import controller_service_pb2 as service
from steerline.v1.controller_service_pb2 import ImportControllerRequest, TrainingState
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.jobs_pb2 import Job
from steerline.v1.training_pb2 import Training
from steerline.wording import unknown

if TYPE_CHECKING:
    from steerline.client import Client

KINDS: dict[str, type[Message]] = {
    field.name: GetMessageClass(field.message_type)
    for field in Training.DESCRIPTOR.oneofs_by_name["kind"].fields
    if field.message_type
}
_TUNES = ("prefix", "lora", "full", "head")
_PEFT_CONFIG, _PEFT_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_TEXTS_IN_A_CALL = 128


class Settings(TypedDict, total=False):
    """One that is absent or None takes a value that suits the kind."""

    model: str | None
    config: str | None
    """The JSON of a transformers config, from which to train a new model."""
    tune: Literal["prefix", "lora", "full", "head"] | None
    steps: int | None
    batch_size: int | None
    learning_rate: float | None
    max_tokens: int | None
    slots: int | None
    rank: int | None
    seed: int | None


class AsyncControllers(ServiceClient):
    async def train(
        self,
        kind: str,
        name: str,
        data: Rows,
        *,
        validation: Rows | None = None,
        labels: Collection[str] = (),
        aspects: Sequence[str] = (),
        terms: str | None = None,
        command: str | None = None,
        request_id: str | None = None,
        **settings: Unpack[Settings],
    ) -> Job:
        """`kind` is a spec such as "gedi:topics=true". `wait_for_training` gives the result."""
        first = build(
            service.TrainRequest,
            name=name,
            request_id=request_id,
            training=build_training(kind, settings),
            data_name=Path(data.path).name if isinstance(data, Table) else None,
            data_terms=terms,
            command=command,
        )
        examples = read_examples(data, validation, _listed(labels), _listed(aspects))
        if first.training.HasField("tagger"):
            if labels or aspects:
                raise invalid("tagger: takes its types from the entities, and no label or aspect")
            examples = read_tagged(data, validation)
        with upload(first, "examples", examples) as messages:
            return await self._client.call("Train", messages, Job)

    async def get_training(self, job: str) -> TrainingState:
        """With the curve so far."""
        return await self._ask("GetTraining", TrainingState, job=job)

    async def wait_for_training(self, job: str) -> Controller:
        """Raises if the job fails or is cancelled."""
        await AsyncEvaluator(self._client).wait_for_job(job)
        return await self.get((await self.get_training(job)).controller)

    async def delete_training(self, job: str) -> None:
        """With its examples and its checkpoint."""
        await self._ask("DeleteTraining", Empty, job=job)

    async def get(self, name: str) -> Controller:
        return await self._ask("GetController", Controller, name=name)

    def list(self) -> AsyncGenerator[Controller, None]:
        return self._list("ListControllers", service.ListControllersResponse)

    async def delete(self, name: str) -> None:
        await self._ask("DeleteController", Empty, name=name)

    async def export_file(
        self,
        name: str,
        path: Path | str,
        *,
        replace: bool = False,
        on_progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> Controller:
        """The file appears whole or not at all."""
        digest = hashlib.sha256()
        request = build(service.ExportControllerRequest, name=name)
        replies = self._client.replies(
            "ExportController", request, service.ExportControllerResponse
        )
        with drafted(Path(path), replace=replace) as draft:
            async with aclosing(replies):
                controller = (await anext(replies)).controller
                with draft.open("wb") as file:
                    async for reply in replies:
                        file.write(reply.data)
                        digest.update(reply.data)
                        on_progress(file.tell(), controller.size_bytes)
            if digest.hexdigest() != controller.digest:
                raise SteerlineError(StatusCode.DATA_LOSS, f"the file of {name} is damaged")
        return controller

    async def import_file(
        self,
        name: str,
        path: Path | str,
        *,
        model: str | None = None,
        request_id: str | None = None,
        on_progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> Controller:
        """An exported file, or the folder of a PEFT adapter."""
        path = Path(path)
        first = build(ImportControllerRequest, name=name, model=model, request_id=request_id)
        try:
            if path.is_dir():
                first.peft_config = (path / _PEFT_CONFIG).read_text("utf-8", "replace")
                if not (path / _PEFT_WEIGHTS).exists():
                    raise invalid(f"{path}: has no {_PEFT_WEIGHTS}; only safetensors are read")
                path /= _PEFT_WEIGHTS
            first.size_bytes = path.stat().st_size
            with path.open("rb") as file:
                messages = _pieces(first, file, on_progress)
                return await self._client.call("ImportController", messages, Controller)
        except OSError as error:
            raise invalid(f"{error.filename}: {error.strerror}") from None

    async def classify(
        self, controller: str, texts: Iterable[str]
    ) -> AsyncGenerator[dict[str, float], None]:
        """For each text, the probability of each label. One version judges them all."""
        found = await self.get(controller)
        for batch in _batches(_listed(texts)):
            fields = {"controller": full_name(found), "texts": batch}
            reply = await self._ask("Classify", service.ClassifyResponse, **fields)
            for each in reply.classifications:
                yield {label: each.probabilities[label] for label in found.card.labels}


class Controllers:
    """`AsyncControllers`'s methods, for the sync client."""

    def __init__(self, client: "Client") -> None:
        self.coroutines = AsyncControllers(NeverSuspending(client))

    train = blocking(AsyncControllers.train)
    get_training = blocking(AsyncControllers.get_training)
    wait_for_training = blocking(AsyncControllers.wait_for_training)
    delete_training = blocking(AsyncControllers.delete_training)
    get = blocking(AsyncControllers.get)
    list = iterating(AsyncControllers.list)
    delete = blocking(AsyncControllers.delete)
    export_file = blocking(AsyncControllers.export_file)
    import_file = blocking(AsyncControllers.import_file)
    classify = iterating(AsyncControllers.classify)


def build_training(kind: str, settings: Settings) -> Training:
    fields: dict[str, Any] = dict(settings)
    for name in fields.keys() - Settings.__annotations__.keys():
        raise TypeError(unknown("argument", name, Settings.__annotations__))
    if (tune := settings.get("tune")) is not None:
        if tune not in _TUNES:
            raise invalid(f"tune: {unknown('tune', tune, _TUNES)}")
        fields["tune"] = f"TUNE_{tune.upper()}"
    params = parse_one_of(kind, "kind", KINDS)
    case = next(name for name, kind_type in KINDS.items() if isinstance(params, kind_type))
    return build(Training, **fields, **{case: params})


def _pieces(
    first: ImportControllerRequest, file: BinaryIO, on_progress: Callable[[int, int], object]
) -> Iterator[Message]:
    yield first
    for data in iter(partial(file.read, MAX_ROW_BYTES), b""):
        yield ImportControllerRequest(data=data)
        on_progress(file.tell(), first.size_bytes)


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        own = len(str(text).encode(errors="replace"))
        if batch and (len(batch) == _TEXTS_IN_A_CALL or size + own > MAX_ROW_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += own
    yield from filter(None, [batch])


def _listed(texts: Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
