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
from steerline_server.services.common import check_name, digest_of, page_of, token_for
from steerline_server.services.uploads import Upload
from steerline_server.store import deleting, imports, prompt_sets, schema, slices
from steerline_server.store.database import Store
from steerline_server.store.requests import once

MAX_IMPORTED_VARIANTS = 256
_OPTIONAL_FIELDS = ("references", "source", "required_words", "target_label")


class PromptCalls:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def CreatePromptSet(self, requests: AsyncIterator[CreatePromptSetRequest]) -> PromptSet:
        upload = Upload[Prompt](requests, "prompts")
        first = await upload.first()
        check_name("name", first.name)
        tally = _Tally()
        async with upload.whole(tally.check_and_number) as prompts:
            about = PromptSet(name=first.name, prompt_count=len(tally.lines), fields=tally.fields)
            digest = await asyncio.to_thread(digest_of, f"prompts {first.name}", prompts)
            create = partial(prompt_sets.create, about=about, digest=digest, given=prompts)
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
        async with upload.whole(partial(_check_variants, set())) as examples:
            digest = await asyncio.to_thread(digest_of, f"outputs {name}", examples)
            add = partial(imports.add, prompt_set=name, examples=examples)
            reply_type = ImportOutputsResponse
            return await self._store.write(once, first.request_id, digest, reply_type, add)


class _Tally:
    """What the prompts so far have: the line of each id, and the optional fields in use."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self._used: set[str] = set()

    @property
    def fields(self) -> list[str]:
        return [name for name in _OPTIONAL_FIELDS if name in self._used]

    def check_and_number(self, prompts: Sequence[Prompt]) -> None:
        for prompt in prompts:
            if not prompt.text:
                raise invalid(f"line {prompt.line}: the prompt is empty")
            prompt.id = key = prompt.id or str(len(self.lines) + 1)
            if key in self.lines:
                raise invalid(
                    f"line {prompt.line}: the id {shown(key)} is also that of line "
                    f"{self.lines[key]}; give a prompt one row, with its references as a list"
                )
            self.lines[key] = prompt.line
            # The same prompts are the same set, however their file was laid out.
            prompt.ClearField("line")
            if references := prompt.references:
                references[:] = [text for text in references if text.strip()]
            self._used.update(field.name for field, value in prompt.ListFields() if value)


def _check_variants(known: set[str], examples: Sequence[Example]) -> None:
    for example in examples:
        if example.variant not in known:
            check_name(f"line {example.line}: variant", example.variant)
            known.add(example.variant)
    if len(known) > MAX_IMPORTED_VARIANTS:
        raise invalid(f"variant: an import may have {MAX_IMPORTED_VARIANTS}; got {len(known)}")
