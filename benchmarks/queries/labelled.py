"""The public sets' labelled titles and queries, under one set of entity types."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from benchmarks.controllers.data import Data
from steerline.v1.training_pb2 import EntitySpan, TrainingExample
from steerline_evaluators.queries.entities import Entity
from steerline_evaluators.queries.words import PIECE, tidied
from steerline_workers.queries.titles import Title

# One name for one name, so that F1 is still over queryner's own 17 types.
QUERY_TYPES = {
    "core_product_type": "product",
    "creator": "brand",
    "product_name": "model",
    "product_number": "number",
    "color": "colour",
    "UoM": "size",
    "department": "audience",
    "occasion": "use",
    "modifier": "feature",
    "content": "theme",
}
CHINESE_TYPES = {"HCCX": "product", "HPPX": "brand", "XH": "model", "MISC": "feature"}
_ATTRIBUTES = {
    "brand": "Brand, Brand Name",
    "product": "Shoe type, Tea variety, Supplement type, Cereal type, Stove Type, Eyewear Type",
    "model": "Model name",
    "colour": "Color",
    "material": "Material, Body Material, Fingerboard Material, Frame Material",
    "size": "Net content, Size, Volume, Dosage, Load size, Length, Weight",
    "quantity": "Pack size, Quantity",
    "flavour": "Flavor, Scent",
    "audience": "Gender, Age, Age range, Applicable People",
    "use": "Sport, Sport Type",
}
ATTRIBUTE_TYPES = {name: kind for kind, names in _ATTRIBUTES.items() for name in names.split(", ")}
# The sets seldom label what a product is, but its category says so.
_PRODUCTS = {
    "Coffee": "(?:ground |whole bean |instant )?coffee(?: beans| pods| capsules)?",
    "Vitamin": "(?:multi-?)?vitamins?|supplements?",
    "Safety Mask": "(?:face )?(?:masks?|shields?|covers?|coverings?)|respirators?|neck gaiters?",
    "Toothbrush": "tooth ?brush(?:es)?(?: heads?)?|brush heads?",
    "Breakfast Cereal": "(?:breakfast |hot )?cereals?|granola|(?:instant )?oatmeal|muesli",
    "Sunscreen": "(?:sunscreen|sunblock)(?: lotion| spray| stick)?",
    "Tea": "tea(?: bags?)?",
    "Laundry Detergent": "(?:laundry )?(?:detergent|soap)|stain remover|fabric softener",
    "Shoes": "shoes?|boots?|sandals?|sneakers?",
    "Conditioner": "(?:hair )?conditioner|shampoo",
    "Shirts": "(?:t-? ?)?shirts?",
    "Eyewear": "(?:sun)?glasses|goggles|eyewear",
    "Shorts": "shorts",
    "Guitar": "(?:electric |acoustic |bass )?guitars?",
    "Swimwear": "swimwear|swimsuits?|bikinis?|bathing suits?",
    "Lure": "(?:fishing )?lures?",
    "Fishing Rod": "(?:fishing )?rods?",
    "Baseball Caps": "(?:baseball )?caps?|hats?",
    "Stove": "stoves?",
    "Helmet": "helmets?",
}
_DEV_EVERY = 10

Row = dict[str, Any]


def queries(data: Data, split: str) -> list[TrainingExample]:
    examples = []
    for row in data.rows(f"queryner/{split}"):
        starts = list(accumulate((len(token) + 1 for token in row["tokens"]), initial=0))
        spans = [
            EntitySpan(
                type=QUERY_TYPES.get(each["type"], each["type"]),
                start=starts[each["start"]],
                end=starts[each["end"]] - 1,
            )
            for each in row["entities"]
        ]
        examples.append(TrainingExample(text=" ".join(row["tokens"]), entities=spans))
    return examples


def chinese_titles(data: Data, split: str) -> list[TrainingExample]:
    return [
        TrainingExample(
            text=row["title"],
            entities=[
                EntitySpan(type=CHINESE_TYPES[each["type"]], start=each["start"], end=each["end"])
                for each in row["entities"]
            ],
        )
        for row in data.rows(f"zh_product_ner/{split}")
    ]


def amazon_rows(data: Data, split: str) -> list[Row]:
    """`oa_mine` has no dev split, so a tenth of its training titles are kept for one."""
    if split == "test":
        return data.rows("oa_mine/test")
    rows = enumerate(data.rows("oa_mine/train"))
    return [row for at, row in rows if (at % _DEV_EVERY == 0) == (split == "dev")]


def title(row: Row, *, others: str) -> TrainingExample:
    """`others` is the type of the attributes that have none. Unlabelled words stay unknown."""
    text = tidied(row["title"])
    taken: dict[int, EntitySpan] = {}
    spans = []
    for kind, pattern in _labels(row, others):
        for found in re.finditer(rf"(?<!\w)(?:{pattern})(?![\w'])", text, re.IGNORECASE):
            if taken.keys().isdisjoint(places := range(*found.span())):
                spans.append(EntitySpan(type=kind, start=found.start(), end=found.end()))
                taken |= dict.fromkeys(places, spans[-1])
    for piece in PIECE.finditer(text):
        if piece[0][0].isalnum() and taken.keys().isdisjoint(range(*piece.span())):
            spans.append(EntitySpan(start=piece.start(), end=piece.end()))
    return TrainingExample(text=text, entities=sorted(spans, key=lambda span: span.start))


def as_title(example: TrainingExample) -> Title:
    spans = (span for span in example.entities if span.type)
    return Title.of(example.text, [Entity(span.type, span.start, span.end) for span in spans])


def _labels(row: Row, others: str) -> Iterator[tuple[str, str]]:
    values = [(name, tidied(value)) for name, own in row["attributes"].items() for value in own]
    values = [(name, value) for name, value in values if any(map(str.isalnum, value))]
    values.sort(key=lambda pair: -len(pair[1]))
    yield from ((ATTRIBUTE_TYPES[n], re.escape(v)) for n, v in values if n in ATTRIBUTE_TYPES)
    yield "product", _PRODUCTS[row["category"]]
    if others:
        yield from ((others, re.escape(value)) for _, value in values)
