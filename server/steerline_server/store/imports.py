"""Matches outputs that were made elsewhere to a set's prompts, and stores them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from grpc import StatusCode
from sqlalchemy import Connection, select

from steerline.errors import SteerlineError, invalid
from steerline.v1.prompts_pb2 import Example, ImportedOutputs, ImportOutputsResponse
from steerline.v1.runs_pb2 import RunOutput
from steerline.v1.variants_pb2 import ExternalVariant, Variant
from steerline.wording import shown
from steerline_server.store import lookup, outputs, schema, variants
from steerline_server.store.lookup import Record
from steerline_server.store.outputs import Placed
from steerline_server.store.schema import output_sets, prompts

MAX_SAMPLES = 64

_MISSING = RunOutput(error="no output was imported for this prompt")

# A variant's examples, by the position of their prompt.
_Groups = dict[int, list[Example]]


def add(db: Connection, prompt_set: str, examples: Sequence[Example]) -> ImportOutputsResponse:
    row = lookup.require(db, schema.prompt_sets, prompt_set)
    finder = _PromptFinder(db, row)
    by_variant: dict[str, _Groups] = defaultdict(dict)
    for example in examples:
        samples = by_variant[example.variant].setdefault(finder.position(example), [])
        samples.append(example)
        if len(samples) > MAX_SAMPLES:
            raise invalid(f"line {example.line}: a prompt may have {MAX_SAMPLES} outputs at most")
    _check_references(db, row, by_variant.pop(variants.REFERENCES.name, {}))
    imports = [_add_set(db, row, name, groups) for name, groups in by_variant.items()]
    return ImportOutputsResponse(imports=imports)


def find(db: Connection, variant_id: int, prompt_set_id: int) -> Record | None:
    query = select(output_sets).where(output_sets.c.import_number.is_not(None))
    return db.execute(query.filter_by(variant_id=variant_id, prompt_set_id=prompt_set_id)).first()


class _PromptFinder:
    def __init__(self, db: Connection, prompt_set: Record) -> None:
        self._name = prompt_set.name
        self._by_id: dict[str, int] = {}
        self._by_text: dict[str, list[int]] = {}
        self._by_trimmed: dict[str, list[int]] = {}
        self._texts: list[str] = []
        self._tasks: list[int] = []
        columns = prompts.c["position", "key", "text", "source", "target_label", "required_words"]
        query = select(*columns).filter_by(prompt_set_id=prompt_set.id).order_by(prompts.c.position)
        for position, key, text, source, label, words in db.execute(query):
            self._by_id[key] = position
            self._by_text.setdefault(text, []).append(position)
            self._by_trimmed.setdefault(text.strip(), []).append(position)
            self._texts.append(text.strip())
            self._tasks.append(hash((source, label, *words)))
        self._turns: dict[tuple[str, str], int] = defaultdict(int)

    def position(self, example: Example) -> int:
        """A prompt's text outweighs an id, which may be the other system's own."""
        text, by_id = example.prompt.text, self._by_id.get(example.prompt.id)
        if by_id is not None and text.strip() in ("", self._texts[by_id]):
            return by_id
        if text and (alike := self._by_text.get(text) or self._by_trimmed.get(text.strip())):
            return self._next_of(alike, example)
        if not (text or example.prompt.id):
            raise invalid(f"line {example.line}: needs an id or a prompt, to find its prompt by")
        sought = shown(text) if text else f"with the id {shown(example.prompt.id)}"
        raise invalid(f"line {example.line}: the set {self._name} has no prompt {sought}")

    def _next_of(self, alike: Sequence[int], example: Example) -> int:
        """Prompts that have one text take its outputs in turn, if they ask for the same."""
        key = example.variant, example.prompt.text
        turn = self._turns[key]
        if not turn and len({self._tasks[position] for position in alike}) > 1:
            raise invalid(
                f"line {example.line}: {len(alike)} prompts of {self._name} have the text "
                f"{shown(example.prompt.text)} and differ in source, target_label or "
                "required_words; give each row its prompt's id"
            )
        self._turns[key] += 1
        return alike[turn % len(alike)]


def _check_references(db: Connection, prompt_set: Record, groups: _Groups) -> None:
    """A run's export has rows for the references. They need no storing, as the set has them."""
    if not groups:
        return
    query = select(prompts.c.position, prompts.c.reference_texts)
    for position, texts in db.execute(query.filter_by(prompt_set_id=prompt_set.id)).all():
        for example in groups.get(position, ()):
            if example.text != next(iter(texts), ""):
                raise invalid(
                    f"line {example.line}: the variant references is built in, and this text is "
                    "not its prompt's first reference; import under a new name"
                )


def _add_set(db: Connection, prompt_set: Record, name: str, groups: _Groups) -> ImportedOutputs:
    variant = lookup.find(db, schema.variants, name)
    variant = variant or variants.add(db, Variant(name=name, external=ExternalVariant()))
    if variant.kind != "external":
        raise invalid(f"variant: {name} makes its own outputs; import under a new name")
    report = ImportedOutputs(
        variant=name,
        output_count=sum(map(len, groups.values())),
        missing_count=prompt_set.prompt_count - len(groups),
        samples=max(map(len, groups.values())),
    )
    content = hashlib.sha256()
    for position, output in _placed(groups, prompt_set.prompt_count):
        content.update(b"%d %d %s" % (position, output.ByteSize(), output.SerializeToString()))
    if not (earlier := find(db, variant.id, prompt_set.id)):
        count = report.output_count + report.missing_count
        values = {"digest": content.digest(), "import_number": 1}
        row = outputs.create_set(db, variant.id, prompt_set.id, count, report.samples, **values)
        outputs.add(db, row.id, _placed(groups, prompt_set.prompt_count))
    elif earlier.digest != content.digest():
        message = f"{name} has other outputs for {prompt_set.name}; import under a new name"
        raise SteerlineError(StatusCode.ALREADY_EXISTS, message)
    return report


def _placed(groups: _Groups, prompt_count: int) -> Iterator[Placed]:
    for position in range(prompt_count):
        if position not in groups:
            yield Placed(position, _MISSING)
        for sample, example in enumerate(groups.get(position, ())):
            yield Placed(position, RunOutput(sample=sample, **outputs.outcome(example)))
