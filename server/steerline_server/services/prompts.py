"""The evaluator's calls on prompt sets, and on the outputs that are imported for them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial

from google.protobuf.empty_pb2 import Empty

from steerline.errors import invalid
from steerline.v1.prompts_pb2 import (
    CreatePromptSetRequest,
    DeletePromptSetRequest,
    Example,
    GetPromptSetRequest,
    ImportOutputsRequest,
    ImportOutputsResponse,
    ListPromptSetsRequest,
    ListPromptSetsResponse,
    ListPromptSlicesRequest,
    ListPromptSlicesResponse,
    ListPromptsRequest,
    ListPromptsResponse,
    Prompt,
    PromptSet,
)
from steerline.wording import shown
from steerline_server.services.common import Upload, check_name, digest_of, page_of, token_for
from steerline_server.store import deleting, imports, prompt_sets, schema, slices
from steerline_server.store.database import Store
from steerline_server.store.requests import once

MAX_IMPORTED_VARIANTS = 256


class PromptCalls:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def CreatePromptSet(self, requests: AsyncIterator[CreatePromptSetRequest]) -> PromptSet:
        upload = Upload[Prompt](requests, "prompts")
        first = await upload.first()
        check_name("name", first.name)
        prompts = await upload.whole()
        await asyncio.to_thread(_check_and_number, prompts)
        digest = await asyncio.to_thread(digest_of, f"prompts {first.name}", prompts)
        create = partial(prompt_sets.create, name=first.name, digest=digest, given=prompts)
        return await self._store.write(once, first.request_id, digest, PromptSet, create)

    async def GetPromptSet(self, request: GetPromptSetRequest) -> PromptSet:
        return await self._store.read(prompt_sets.get, request.name)

    async def ListPromptSets(self, request: ListPromptSetsRequest) -> ListPromptSetsResponse:
        found, following = await self._store.read(prompt_sets.page_of, page_of(request))
        return ListPromptSetsResponse(prompt_sets=found, next_page_token=token_for(following))

    async def ListPrompts(self, request: ListPromptsRequest) -> ListPromptsResponse:
        name, page = request.prompt_set, page_of(request)
        found, following = await self._store.read(prompt_sets.page_of_prompts, name, page)
        return ListPromptsResponse(prompts=found, next_page_token=token_for(following))

    async def ListPromptSlices(self, request: ListPromptSlicesRequest) -> ListPromptSlicesResponse:
        return ListPromptSlicesResponse(
            slices=await self._store.read(slices.of_set, request.prompt_set)
        )

    async def DeletePromptSet(self, request: DeletePromptSetRequest) -> Empty:
        table = schema.prompt_sets
        await self._store.write(deleting.delete_unused, table, request.name, request.force)
        return Empty()

    async def ImportOutputs(
        self, requests: AsyncIterator[ImportOutputsRequest]
    ) -> ImportOutputsResponse:
        upload = Upload[Example](requests, "examples")
        first = await upload.first()
        name = (await self._store.read(prompt_sets.get, first.prompt_set)).name
        examples = await upload.whole()
        await asyncio.to_thread(_check_variants, examples)
        digest = await asyncio.to_thread(digest_of, f"outputs {name}", examples)
        add = partial(imports.add, prompt_set=name, examples=examples)
        return await self._store.write(once, first.request_id, digest, ImportOutputsResponse, add)


def _check_and_number(prompts: Sequence[Prompt]) -> None:
    lines: dict[str, int] = {}
    for number, prompt in enumerate(prompts, 1):
        if not prompt.text:
            raise invalid(f"line {prompt.line}: the prompt is empty")
        prompt.id = prompt.id or str(number)
        if prompt.id in lines:
            raise invalid(
                f"line {prompt.line}: the id {shown(prompt.id)} is also that of line "
                f"{lines[prompt.id]}; give a prompt one row, with its references as a list"
            )
        lines[prompt.id] = prompt.line
        # The same prompts are the same set, however their file was laid out.
        prompt.ClearField("line")
        prompt.references[:] = [text for text in prompt.references if text.strip()]


def _check_variants(examples: Sequence[Example]) -> None:
    lines = {example.variant: example.line for example in reversed(examples)}
    if len(lines) > MAX_IMPORTED_VARIANTS:
        raise invalid(f"variant: an import may have {MAX_IMPORTED_VARIANTS}; got {len(lines)}")
    for name, line in lines.items():
        check_name(f"line {line}: variant", name)
