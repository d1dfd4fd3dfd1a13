"""QueryService's call for product pages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from grpc import StatusCode
from sqlalchemy import Connection

from steerline.errors import SteerlineError, invalid
from steerline.experiments import require_variant
from steerline.query_arms import arm_name
from steerline.query_records import reason_in_words
from steerline.v1 import query_service_pb2 as api
from steerline.v1.experiments_pb2 import ExperimentDesign
from steerline.v1.queries_pb2 import (
    QUERY_ARM_EXTRACTIVE,
    QUERY_ARM_GENERATED,
    ItemQueries,
    QueryGenerator,
)
from steerline.v1.query_service_pb2 import SuggestQueriesRequest, SuggestQueriesResponse
from steerline_evaluators.queries.words import keywords
from steerline_server.gateway.admission import Admission, Work
from steerline_server.gateway.calls import Call, current_call
from steerline_server.gateway.idempotency import answer_once
from steerline_server.gateway.validation import check_experiment_user
from steerline_server.queries import recipes
from steerline_server.queries.filling import Filler
from steerline_server.queries.making import QueryMaker
from steerline_server.store import experiments, suggestions, variants
from steerline_server.store.database import Store
from steerline_server.store.lookup import Record
from steerline_workers.telemetry import metrics

_MOST_BEING_MADE = 256
_WARM_UP_SECONDS = 10


class SuggestCalls:
    """`lookups` has connections of its own, so that no page waits behind a long read."""

    def __init__(
        self, store: Store, lookups: Store, maker: QueryMaker, filler: Filler, *, queues: bool
    ) -> None:
        self._store = store
        self._lookups = lookups
        self._maker = maker
        self._filler = filler
        self._queues = queues
        self._admission = Admission()
        self._being_made = 0

    async def SuggestQueries(self, request: SuggestQueriesRequest) -> SuggestQueriesResponse:
        _check(request)
        if request.idempotency_key:
            return await answer_once(self._store, request, SuggestQueriesResponse, self._answer)
        return await self._answer(request)

    async def _answer(self, request: SuggestQueriesRequest) -> SuggestQueriesResponse:
        call = current_call.get() or Call("SuggestQueries")
        reply = SuggestQueriesResponse(request_id=call.id, fallback=False)
        found, design = await self._lookups.glance(_find, request, reply)
        if found:
            if found.kind != "queries":
                raise invalid(f"variant: {found.name} suggests no queries")
            reply.variant = call.facts["variant"] = found.name
        if found and request.item_id:
            await self._look_up(request, found, reply, call)
        else:
            made = await self._make(request, await self._recipe(request, reply), call)
            _fill_in(reply, made, request.item.title, request.n)
        if design:
            _add_impression(reply, request.user_id, design)
        reason = "none"
        if reply.fallback:
            reason = call.facts["fallback"] = reason_in_words(reply.fallback_reason)
        metrics.SUGGESTIONS.labels(reply.variant, reason).inc()
        return reply

    async def _look_up(
        self,
        request: SuggestQueriesRequest,
        found: Record,
        reply: SuggestQueriesResponse,
        call: Call,
    ) -> None:
        if found.catalogue_id is None:
            raise invalid(f"item_id: the variant {found.name} has no catalogue; send an item")
        if found.item_id is None:
            return _flag(reply, api.FALLBACK_REASON_UNKNOWN_ITEM)
        reply.segment, stored = suggestions.segment_of(found), suggestions.queries_in(found)
        if stored is None and request.wait:
            with self._admitted(found.name, call):
                made = await self._filler.fill(found.name, [found.item_id], live=True)
            stored = made[0] if made else ItemQueries()
        elif stored is None and self._queues:
            self._filler.queue(found.name, found.item_id)
        _fill_in(reply, stored, found.title, request.n)

    async def _recipe(
        self, request: SuggestQueriesRequest, reply: SuggestQueriesResponse
    ) -> recipes.Recipe:
        """A caller who chose nothing gets the best arm that the served models allow."""
        if reply.variant:
            stored = await self._lookups.glance(variants.get, reply.variant)
            return await recipes.recipe_of(self._lookups, stored.queries)
        recipe = await recipes.completed(self._lookups, QueryGenerator(arm=request.arm))
        if request.arm or await self._maker.find_model(recipe) is not None:
            return recipe
        _flag(reply, api.FALLBACK_REASON_NO_MODEL)
        return await recipes.completed(self._lookups, QueryGenerator(arm=QUERY_ARM_EXTRACTIVE))

    async def _make(
        self, request: SuggestQueriesRequest, recipe: recipes.Recipe, call: Call
    ) -> ItemQueries:
        if request.types:
            recipe = recipe.with_types(request.types)
        with self._admitted(f"the {arm_name(recipe.generator.arm)} arm", call):
            (made,) = await self._maker.make(recipe, [request.item], live=True)
        if made.error:
            raise invalid(f"item: {made.error}")
        return made

    @contextmanager
    def _admitted(self, maker: str, call: Call) -> Iterator[None]:
        if self._being_made == _MOST_BEING_MADE:
            message = f"queries are being made for {_MOST_BEING_MADE} other calls; retry later"
            raise SteerlineError(StatusCode.RESOURCE_EXHAUSTED, message)
        with self._admission.admit(Work(maker), call.seconds_left()) as ticket:
            self._being_made += 1
            try:
                yield
                ticket.is_finished = True
            finally:
                self._being_made -= 1


async def warm_up(store: Store) -> None:
    """Fills a cold cache in order. Lookups would read at random, and each stall the rest."""
    end, after = time.monotonic() + _WARM_UP_SECONDS, 0
    while time.monotonic() < end and (after := await store.read(suggestions.read_through, after)):
        pass


def _check(request: SuggestQueriesRequest) -> None:
    check_experiment_user(request.experiment, request.user_id)
    source = request.WhichOneof("source")
    if request.arm and source in ("variant", "experiment"):
        raise invalid(f"arm: must be unset, because the {source} fixes it")
    if request.types and (request.item_id or request.experiment):
        raise invalid("types: must be unset for stored queries and in an experiment")
    if request.item_id and not source:
        raise invalid("item_id: needs a catalogue, a variant or an experiment")
    if not request.item_id:
        if request.wait:
            raise invalid("wait: has no effect without item_id")
        if request.item.title.isspace():
            raise invalid("item.title: must not be blank")


def _find(
    db: Connection, request: SuggestQueriesRequest, reply: SuggestQueriesResponse
) -> tuple[Record | None, ExperimentDesign | None]:
    """The variant with the item's row, and any experiment's design. It sets the assignment."""
    variant, design = request.variant, None
    if request.catalogue:
        arm = request.arm or QUERY_ARM_GENERATED
        return suggestions.by_catalogue(db, request.catalogue, arm, request.item_id), None
    if request.experiment:
        assignment, design = experiments.assign_under(db, request.experiment, request.user_id)
        reply.assignment.CopyFrom(assignment)
        variant = require_variant(request.experiment, assignment)
    return suggestions.by_variant(db, variant, request.item_id) if variant else None, design


def _fill_in(reply: SuggestQueriesResponse, made: ItemQueries | None, title: str, n: int) -> None:
    if made and made.queries:
        reply.queries.extend(made.queries[:n])
    else:
        for text in keywords(title)[:1]:
            reply.queries.add(text=text, score=0)
    if made is None:
        _flag(reply, api.FALLBACK_REASON_PENDING)
    elif made.fallback or not made.queries:
        _flag(reply, api.FALLBACK_REASON_NO_QUERY)
    elif reply.assignment.fallback:
        _flag(reply, api.FALLBACK_REASON_ARM_OFF)


def _flag(reply: SuggestQueriesResponse, reason: api.FallbackReason.ValueType) -> None:
    reply.fallback, reply.fallback_reason = True, reason


def _add_impression(reply: SuggestQueriesResponse, user_id: str, design: ExperimentDesign) -> None:
    shown = reply.impression
    shown.id, shown.user_id = reply.request_id, user_id
    shown.arm, shown.phase = reply.assignment.arm, reply.assignment.phase
    shown.empty = not reply.queries
    shown.fallback = reply.fallback and not shown.empty
    if reply.segment in design.segments:
        shown.segment = reply.segment
