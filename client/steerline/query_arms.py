"""The four ways to suggest queries, and the controllers that each uses."""

import re
from collections.abc import Sequence
from typing import Any

from steerline.errors import invalid
from steerline.v1.queries_pb2 import (
    QUERY_ARM_EXTRACTIVE,
    QUERY_ARM_GENERATED,
    QUERY_ARM_ITEM2ITEM2QUERY,
    QUERY_ARM_ITEM2QUERY,
    QueryArm,
    QueryGenerator,
)
from steerline.wording import enum_word, unknown

ROLES = ("index", "tagger", "writer", "value")
"""The fields of a generator that name a controller."""
ARMS = {
    QUERY_ARM_ITEM2QUERY: ("index", "tagger"),
    QUERY_ARM_ITEM2ITEM2QUERY: ("index", "tagger"),
    QUERY_ARM_EXTRACTIVE: ("index", "tagger"),
    QUERY_ARM_GENERATED: ROLES,
}
FROM_THE_LOG = (QUERY_ARM_ITEM2QUERY, QUERY_ARM_ITEM2ITEM2QUERY)
"""These repeat shoppers' own queries, so they need an index and take no entity types."""


def arm_name(arm: QueryArm.ValueType) -> str:
    return enum_word(QueryArm, arm or QUERY_ARM_GENERATED)


def parse_arm(name: str | None) -> QueryArm.ValueType | None:
    by_name = {arm_name(arm): arm for arm in ARMS}
    if name is not None and name.lower() not in by_name:
        raise invalid(f"arm: {unknown('arm', name, by_name)}")
    return None if name is None else by_name[name.lower()]


def parse_types(types: str | Sequence[str] | None) -> Sequence[str]:
    return re.findall(r"[^,，\s]+", types) if isinstance(types, str) else types or ()


def generator_record(generator: QueryGenerator) -> dict[str, Any]:
    return {
        "arm": arm_name(generator.arm),
        "catalogue": generator.catalogue or None,
        **{role: getattr(generator, role) or None for role in ROLES},
        "types": list(generator.types),
        "unfiltered": generator.unfiltered or None,
    }


def shipped_name(role: str) -> str:
    return f"query-{role}"


def controllers_of(generator: QueryGenerator) -> dict[str, str]:
    """Their names, by role."""
    return {role: name for role in ROLES if (name := getattr(generator, role))}


def for_arm(trained: QueryGenerator, arm: QueryArm.ValueType) -> QueryGenerator:
    """One arm of a training, with only the controllers that it uses."""
    used = {role: name for role, name in controllers_of(trained).items() if role in ARMS[arm]}
    return QueryGenerator(arm=arm, catalogue=trained.catalogue or None, **used)  # type: ignore[arg-type]
