"""`steerline queries suggest`."""

from functools import partial
from pathlib import Path

from grpc import StatusCode

from steerline.cli.bases import models_for_generators
from steerline.cli.batches import Batch, error_record, print_answers, within_limits
from steerline.cli.gateways import Gateway
from steerline.cli.terminal import print_json, print_note, print_text
from steerline.client import AsyncClient
from steerline.errors import SteerlineError
from steerline.experiments import require_variant
from steerline.queries import Asking, suggest_request
from steerline.query_arms import shipped_name
from steerline.query_columns import ITEM_COLUMNS, item_in, read_image
from steerline.query_records import suggestion_record
from steerline.records import Record
from steerline.requests import build
from steerline.rows import Row
from steerline.tables import Table
from steerline.v1 import query_service_pb2 as api
from steerline.v1.queries_pb2 import QUERY_ARM_GENERATED, CatalogueItem, QueryGenerator
from steerline.wording import shown

_STAND_INS = {
    api.FALLBACK_REASON_NO_QUERY: "This arm has no query for the item; simpler ones stand in.",
    api.FALLBACK_REASON_ARM_OFF: "This user's arm is switched off; these are the control's.",
    api.FALLBACK_REASON_NO_MODEL: (
        "These are the extractive arm's, as the server lacks the writer's base; "
        "--arm generated names the model to add."
    ),
}
# Of a row's own faults. Any other would be the same for every row.
_OF_A_ROW = ("item.", "item:")


async def for_title(
    gateway: Gateway,
    title: str,
    category: str | None,
    image: Path | None,
    asking: Asking,
    as_json: bool,
) -> None:
    item = build(CatalogueItem, title=title, category=category, image=image and read_image(image))
    gateway = await _with_models(gateway, suggest_request(item, None, asking))
    async with gateway.connect_to_all() as client:
        _print(await client.queries.suggest(item, **asking), as_json)


async def for_item(gateway: Gateway, item_id: str, asking: Asking, as_json: bool) -> None:
    request = suggest_request(None, item_id, asking)
    async with gateway.connect("evaluator") as client:
        reply = await client.queries.suggest(item_id=item_id, **asking)
    if reply.fallback_reason == api.FALLBACK_REASON_UNKNOWN_ITEM:
        message = f"the catalogue of {reply.variant} has no item {shown(item_id)}"
        raise SteerlineError(StatusCode.NOT_FOUND, message)
    if reply.fallback_reason == api.FALLBACK_REASON_PENDING:
        async with (await _with_models(gateway, request)).connect_to_all() as client:
            reply = await client.queries.suggest(item_id=item_id, **asking | {"wait": True})
    _print(reply, as_json)


async def for_table(
    gateway: Gateway, table: Table, images: Path | None, asking: Asking, concurrency: int
) -> None:
    batch = Batch(table, ITEM_COLUMNS)
    gateway = await _with_models(gateway, suggest_request("any row", None, asking))
    async with gateway.connect_to_all() as client:
        await print_answers(batch, partial(_answer, client, images, asking), concurrency)


async def _answer(client: AsyncClient, images: Path | None, asking: Asking, row: Row) -> Record:
    try:
        item = item_in(row, images)
    except SteerlineError as error:
        return {"queries": []} | error_record(error)
    known = {"id": item.id} if item.id else {}
    try:
        reply = await within_limits(lambda: client.queries.suggest(item, **asking))
    except SteerlineError as error:
        if not error.message.startswith(_OF_A_ROW):
            raise
        return known | {"title": item.title, "queries": []} | error_record(error)
    return known | {"title": item.title} | suggestion_record(reply)


async def _with_models(gateway: Gateway, request: api.SuggestQueriesRequest) -> Gateway:
    """A private gateway loads the base of the writer that will answer, if one will."""
    if gateway.address:
        return gateway
    async with gateway.connect("evaluator") as client:
        if models := await models_for_generators(client, await _asked(client, request)):
            await _refuse_early(client, request)
    return Gateway(None, models=models, suggests=bool(models))


async def _refuse_early(client: AsyncClient, request: api.SuggestQueriesRequest) -> None:
    """With no engine, a gateway checks a request and then finds that it cannot generate."""
    try:
        await client.call("SuggestQueries", request, api.SuggestQueriesResponse)
    except SteerlineError as error:
        if error.code != StatusCode.FAILED_PRECONDITION:
            raise


async def _asked(client: AsyncClient, request: api.SuggestQueriesRequest) -> list[QueryGenerator]:
    name, arm = request.variant, request.arm or QUERY_ARM_GENERATED
    if request.experiment and request.user_id:
        assignment = await client.experiments.assign(request.experiment, request.user_id)
        name = require_variant(request.experiment, assignment)
    if name:
        return [(await client.evaluator.get_variant(name)).queries]
    if request.catalogue:
        own = (await client.queries.get(request.catalogue)).variants
        return [v.variant.queries for v in own if v.serving and v.variant.queries.arm == arm]
    writes = arm == QUERY_ARM_GENERATED and not request.experiment
    return [QueryGenerator(writer=f"{shipped_name('writer')}@0")] * writes


def _print(reply: api.SuggestQueriesResponse, as_json: bool) -> None:
    if as_json:
        return print_json(suggestion_record(reply))
    for query in reply.queries:
        print_text(query.text)
    if reply.fallback:
        print_note(_STAND_INS[reply.fallback_reason])
