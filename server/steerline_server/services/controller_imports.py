"""ControllerService's import, of our own files and of PEFT's adapters."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from grpc import StatusCode

from steerline.errors import SteerlineError, invalid
from steerline.v1.controller_service_pb2 import ImportControllerRequest
from steerline.v1.controllers_pb2 import Controller, ControllerCard
from steerline.v1.trainer_pb2 import TrainerTask
from steerline.v1.training_pb2 import Training
from steerline_evaluators.controllers import files
from steerline_server.controllers.bases import Bases
from steerline_server.controllers.drafts import Draft, drafting
from steerline_server.controllers.registry import described
from steerline_server.controllers.training_host import Trainer
from steerline_server.gateway.validation import check_message
from steerline_server.services.common import check_name, digest_of
from steerline_server.store import blobs, controllers
from steerline_server.store.database import Store
from steerline_server.store.requests import once

Requests = AsyncIterator[ImportControllerRequest]


class ImportCalls:
    def __init__(self, store: Store, trainer: Trainer, bases: Bases) -> None:
        self._store = store
        self._trainer = trainer
        self._bases = bases

    async def ImportController(self, requests: Requests) -> Controller:
        first = await anext(requests, ImportControllerRequest())
        check_message(first)
        check_name("name", first.name)
        if not first.size_bytes:
            raise invalid("size_bytes: is required")
        fill = self._convert if first.peft_config else self._copy
        async with drafting(self._store) as file:
            card, given_digest = await fill(first, _content(first, requests), file)
            await file.complete()
            controller = described(first.name, card, file.digest, file.size)
            add = partial(controllers.add, controller=controller, blob_id=file.id)
            first.ClearField("data")
            digest = digest_of(f"controller {given_digest}", [first])
            return await self._store.write(once, first.request_id, digest, Controller, add)

    async def _copy(
        self, first: ImportControllerRequest, content: AsyncIterator[bytes], file: Draft
    ) -> tuple[ControllerCard, str]:
        # Importing numpy would slow the start of every command.
        from steerline_server.controllers.checking import checked_card, with_card

        named = self._bases.find(first.model) if first.model else ""
        with TemporaryDirectory(prefix="steerline-") as scratch:
            path = Path(scratch, "given")
            with path.open("wb") as spool:
                async for data in content:
                    await asyncio.to_thread(spool.write, data)
            given_digest = await asyncio.to_thread(files.digest_of, path)
            card = await asyncio.to_thread(checked_card, path)
            base = named or self._bases.find_again(card.base)
            if card.training.tune != Training.TUNE_FULL:
                self._bases.require_fit(base, card.base)
            if base != card.base.name:
                card.base.name = card.training.model = base
                path = await asyncio.to_thread(with_card, path, card)
            with path.open("rb") as checked:
                while data := await asyncio.to_thread(checked.read, blobs.PIECE_BYTES):
                    await file.add(data)
        return card, given_digest

    async def _convert(
        self, first: ImportControllerRequest, content: AsyncIterator[bytes], file: Draft
    ) -> tuple[ControllerCard, str]:
        card, named = ControllerCard(), _base_named_in(first.peft_config)
        if not (first.model or named):
            raise invalid("model: is needed, because the adapter names no base")
        card.training.model = self._bases.find(first.model or named)
        async with drafting(self._store) as weights:
            async for data in content:
                await weights.add(data)
            await weights.complete()
            task = TrainerTask(card=card, input=weights.digest, peft_config=first.peft_config)
            async with aclosing(self._trainer.run(task)) as reports:
                async for report in reports:
                    card = report.progress if report.HasField("progress") else card
                    await file.add(report.result.data)
        return card, weights.digest


def _base_named_in(peft_config: str) -> str:
    try:
        return str(json.loads(peft_config).get("base_model_name_or_path") or "")
    except (ValueError, AttributeError, RecursionError):
        raise invalid("peft_config: must be a JSON object") from None


async def _content(first: ImportControllerRequest, requests: Requests) -> AsyncIterator[bytes]:
    request: ImportControllerRequest | None = first
    left = first.size_bytes
    while request is not None:
        if (left := left - len(request.data)) < 0:
            raise invalid(f"data: is longer than size_bytes ({first.size_bytes})")
        yield request.data
        request = await anext(requests, None)
        for field, _ in request.ListFields() if request else ():
            if field.name != "data":
                raise invalid(f"{field.name}: belongs in the first message only")
    if left:
        raise SteerlineError(StatusCode.ABORTED, f"the upload ended {left} bytes early")
