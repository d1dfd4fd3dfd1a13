"""Where the evaluator gets text: the engine beside it, or another gateway."""

from collections.abc import Sequence
from typing import Protocol

from google.protobuf.message import Message
from grpc import StatusCode

from steerline.catalogue import Catalogue
from steerline.client import AsyncClient
from steerline.errors import SteerlineError, invalid, unable
from steerline.requests import M
from steerline.v1.generation_pb2 import (
    ChatMessage,
    GenerateRequest,
    GenerateResponse,
    ListMethodsRequest,
    ListMethodsResponse,
    ListModelsRequest,
    ListModelsResponse,
    ModelInfo,
)
from steerline.v1.variants_pb2 import GenerationVariant, Variant
from steerline.wording import shown, unknown
from steerline_server.gateway.validation import check_request

RECIPE_FIELDS = ("model", "methods", "max_tokens", "min_tokens")

NO_WORKER = "no worker serves any model; start one with `steerline worker`"

_LISTING_SECONDS = 10


class GeneratorRefuses(SteerlineError):
    """The gateway that writes an evaluator's text does not take its key."""


class Generator(Protocol):
    async def Generate(self, request: GenerateRequest) -> GenerateResponse: ...

    async def ListMethods(self, request: ListMethodsRequest) -> ListMethodsResponse: ...

    async def ListModels(self, request: ListModelsRequest) -> ListModelsResponse: ...


class RemoteGenerator:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client

    async def Generate(self, request: GenerateRequest) -> GenerateResponse:
        return await self._call("Generate", request, GenerateResponse, None)

    async def ListMethods(self, request: ListMethodsRequest) -> ListMethodsResponse:
        return await self._call("ListMethods", request, ListMethodsResponse, _LISTING_SECONDS)

    async def ListModels(self, request: ListModelsRequest) -> ListModelsResponse:
        return await self._call("ListModels", request, ListModelsResponse, _LISTING_SECONDS)

    async def _call(self, rpc: str, sent: Message, reply_type: type[M], seconds: float | None) -> M:
        try:
            return await self._client.call(rpc, sent, reply_type, seconds)
        except SteerlineError as error:
            if error.code not in (StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED):
                raise
            # Passed on as it is, it would blame our own caller's key.
            advice = "start this evaluator with a caller's key in STEERLINE_API_KEY"
            message = f"the generator refuses the evaluator ({error}); {advice}"
            raise GeneratorRefuses(StatusCode.FAILED_PRECONDITION, message) from None


async def offer(generator: Generator) -> tuple[dict[str, ModelInfo], Catalogue]:
    """The models, with the default first, and the methods that a generator has now."""
    models = (await generator.ListModels(ListModelsRequest())).models
    if not models:
        raise SteerlineError(StatusCode.UNAVAILABLE, NO_WORKER)
    methods = await generator.ListMethods(ListMethodsRequest())
    return {model.name: model for model in models}, Catalogue(methods.plugin_files)


def require_generator(generator: Generator | None) -> Generator:
    if not generator:
        raise unable("this evaluator cannot generate; start it with --generator ADDRESS")
    return generator


async def require_able(generator: Generator, variants: Sequence[Variant]) -> dict[str, ModelInfo]:
    """The generator's models, if it can run these generation variants."""
    models, catalogue = await offer(generator)
    for variant in variants:
        check_recipe(variant.generation, catalogue)
        if not (model := models.get(variant.generation.model)):
            raise unable(f"{variant.name}: {unknown('model', variant.generation.model, models)}")
        if not model.HasField("load"):
            message = f"{variant.name}: no worker serves the model {shown(model.name)} now"
            raise SteerlineError(StatusCode.UNAVAILABLE, message)
        if _is_chat(variant.generation) and not model.chat:
            raise unable(f"{variant.name}: {model.name} has no chat template")
    return models


def check_recipe(recipe: GenerationVariant, catalogue: Catalogue) -> None:
    check_request(follow(recipe, GenerateRequest(prompt="any text")), catalogue)


def follow(recipe: GenerationVariant, request: GenerateRequest) -> GenerateRequest:
    """Fills in a request from a variant."""
    for field, _ in request.ListFields():
        if field.name in RECIPE_FIELDS:
            raise invalid(f"{field.name}: must be unset, because the variant fixes it")
    fields = {f.name: value for f, value in recipe.ListFields() if f.name in RECIPE_FIELDS}
    request.MergeFrom(GenerateRequest(**fields))
    if _is_chat(recipe) and request.HasField("prompt"):
        request.messages.add(role="user", content=request.prompt)
        request.ClearField("prompt")
    if recipe.system:
        if any(message.role == "system" for message in request.messages):
            raise invalid("messages: must have no system message, because the variant has one")
        request.messages.insert(0, ChatMessage(role="system", content=recipe.system))
    return request


def _is_chat(recipe: GenerationVariant) -> bool:
    return recipe.chat or bool(recipe.system)
