"""Titles made up around real queries' entities, as the labelled titles cover only 20 products."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from steerline.v1.training_pb2 import EntitySpan, TrainingExample
from steerline_evaluators.queries.words import LINKS

Part = tuple[str, str]
"""A type, which is empty between entities, and its text."""

_CHANCES = {
    "brand": 0.85,
    "model": 0.4,
    "number": 0.1,
    "audience": 0.12,
    "size": 0.55,
    "quantity": 0.2,
    "colour": 0.45,
    "material": 0.35,
    "shape": 0.12,
    "use": 0.08,
    "feature": 0.6,
}
_UNITS = "in.|in.|in.|ft.|Inch|cm|mm|oz.|fl oz|lb.|gal.|Quart|cu. ft.|sq. ft.|ml|L|kg|HP|BTU|GB|W"
_JOINED_UNITS = '-Inch|-Volt|-Watt|-Amp|-Gauge|-Quart|GB|TB|mm|cm|ml|g|oz|V|W|mAh|"'
_COUNTS = "{}-Pack|{} Pack|Pack of {}|Set of {}|{}-Piece|{} Pcs"
_TRAILING = ("colour", "size", "quantity", "number", "material", "feature")


class Titles:
    def __init__(self, labelled: Sequence[TrainingExample]) -> None:
        self._dice = random.Random(0)
        self._values: defaultdict[str, list[str]] = defaultdict(list)
        self._tails: list[Part] = []
        for kind, text in (part for each in labelled for part in _parts(each)):
            if text.split()[0].lower() in LINKS:
                self._tails += [(kind, text)] * (kind != "product")
            elif len(text.split()) <= 3:
                self._values[kind].append(text)
        self._values["brand"] = sorted(set(self._values["brand"]))

    def around(self, queries: Sequence[TrainingExample]) -> Iterator[TrainingExample]:
        for query in queries:
            own = dict(_parts(query))
            if "product" in own:
                yield _example(self._arranged(own))

    def _arranged(self, own: dict[str, str]) -> list[Part]:
        dice, product = self._dice, own.pop("product")
        tails = [(kind, own.pop(kind)) for kind in list(own) if own[kind].split()[0] in LINKS]
        if not tails and dice.random() < 0.25:
            tails = [dice.choice(self._tails)]
        drawn = [kind for kind, chance in _CHANCES.items() if dice.random() < chance]
        values = {kind: self._value(kind) for kind in drawn} | own
        opening = [(kind, values.pop(kind)) for kind in ("brand", "model") if kind in values]
        trailing = [(k, values.pop(k)) for k in _TRAILING if k in values and dice.random() < 0.4]
        middle = [*values.items(), *[("feature", self._value("feature"))] * (dice.random() < 0.3)]
        middle.sort(key=lambda part: dice.random() - (part[0] in ("size", "audience")) / 2)
        parts = []
        for part in (*opening, *middle, ("product", product), *tails):
            parts += [("", " "), part]
        for part in trailing:
            forms = [(", ", ""), (", ", ""), (" - ", ""), (" (", ")"), (" ", "")]
            before, after = dice.choice(forms + [(" in ", "")] * 3 * (part[0] == "colour"))
            parts += [("", before), part, ("", after)]
        return parts[1:]

    def _value(self, kind: str) -> str:
        dice = self._dice
        if kind == "size" and dice.random() < 0.7:
            if dice.random() < 0.3:
                return self._amount() + dice.choice(_JOINED_UNITS.split("|"))
            unit = dice.choice(_UNITS.split("|"))
            sides = dice.choice([1, 2, 2, 3]) if unit in ("in.", "ft.", "cm") else 1
            return " x ".join(f"{self._amount()} {unit}" for _ in range(sides))
        if kind == "quantity":
            return dice.choice(_COUNTS.split("|")).format(dice.choice([2, 3, 4, 6, 10, 12, 50]))
        if kind == "number":
            letters = "".join(dice.choices("ABCDEGHKLMPRSTWX", k=dice.randint(1, 3)))
            return f"{letters}{dice.choice(['', '-'])}{dice.randint(10, 9999)}"
        return dice.choice(self._values[kind])

    def _amount(self) -> str:
        dice = self._dice
        whole, part = dice.randint(1, dice.choice([9, 60, 500])), dice.choice(["1/2", "3/4", "5/8"])
        return dice.choice(
            [*[str(whole)] * 4, f"{whole}.{dice.randint(1, 9)}", part, f"{whole}-{part}"]
        )


def _parts(example: TrainingExample) -> list[Part]:
    return [(s.type, example.text[s.start : s.end]) for s in example.entities if s.type]


def _example(parts: Sequence[Part]) -> TrainingExample:
    example = TrainingExample()
    for kind, text in parts:
        if kind:
            start = len(example.text)
            example.entities.append(EntitySpan(type=kind, start=start, end=start + len(text)))
        example.text += text
    return example
