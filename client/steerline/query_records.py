"""Catalogues and suggestions as flat dictionaries."""

from collections.abc import Iterable

from steerline.experiment_records import assignment_record
from steerline.query_arms import generator_record
from steerline.records import Record, optional
from steerline.v1.queries_pb2 import SuggestedQuery
from steerline.v1.query_service_pb2 import (
    CatalogueVariant,
    FallbackReason,
    ItemCatalogue,
    ListedItem,
    SuggestQueriesResponse,
)
from steerline.wording import enum_word


def catalogue_record(catalogue: ItemCatalogue) -> Record:
    return {
        "name": catalogue.name,
        "items": catalogue.item_count,
        "head": catalogue.head_count,
        "tail": catalogue.item_count - catalogue.head_count,
        "click_pairs": catalogue.pair_count,
        "description": catalogue.description,
        "created": catalogue.create_time.ToJsonString(),
    }


def catalogue_variant_record(each: CatalogueVariant) -> Record:
    generator = generator_record(each.variant.queries)
    del generator["catalogue"]
    states = {"serving": each.serving, "precomputed": each.precomputed}
    return {"variant": each.variant.name, **generator, **states}


def suggestion_record(reply: SuggestQueriesResponse) -> Record:
    about = {name: text for name in ("variant", "segment") if (text := getattr(reply, name))}
    return {
        "queries": query_records(reply.queries),
        "fallback": reason_in_words(reply.fallback_reason) if reply.fallback else None,
        **about,
        **({"assignment": assignment_record(reply.assignment)} if reply.assignment.arm else {}),
    }


def query_records(queries: Iterable[SuggestedQuery]) -> list[Record]:
    return [
        {
            "text": query.text,
            "score": query.score,
            "types": list(query.types),
            "found": optional(query, "found_count")["found_count"],
        }
        for query in queries
    ]


def listed_record(listed: ListedItem) -> Record:
    item, stored = listed.item, listed.stored
    return {
        "id": item.id,
        "title": item.title,
        "category": item.category or None,
        "segment": listed.segment,
        "query": stored.queries[0].text if stored.queries else None,
        "queries": query_records(stored.queries) if listed.HasField("stored") else None,
        "fallback": stored.fallback or None,
        "error": stored.error or None,
    }


def reason_in_words(reason: FallbackReason.ValueType) -> str:
    return enum_word(FallbackReason, reason)
