"""Matches outputs that were made elsewhere to a set's prompts, and stores them."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence

from grpc import StatusCode
from sqlalchemy import Connection, select

from steerline.errors import SteerlineError, invalid
from steerline.v1.prompts_pb2 import Example, ImportedOutputs, ImportOutputsResponse
from steerline.v1.runs_pb2 import RunOutput
from steerline.v1.variants_pb2 import ExternalVariant, Variant
from steerline.wording import shown
from steerline_server.store import lookup, outputs, schema, variants
from steerline_server.store.bulk import insert_all
from steerline_server.store.lookup import Record
from steerline_server.store.outputs import Placed
from steerline_server.store.schema import output_sets, prompts

MAX_SAMPLES = 64

_MISSING = RunOutput(error="no output was imported for this prompt")


class _Tally:
    """One variant's outputs so far."""

    def __init__(self, prompt_count: int) -> None:
        self.counts = bytearray(prompt_count)
        self._sum = 0

    @property
    def digest(self) -> bytes:
        """The same in whatever order the prompts come."""
        return hashlib.sha256(str(self._sum).encode()).digest()

    def add(self, position: int, example: Example) -> int:
        """Returns its sample."""
        if (sample := self.counts[position]) == MAX_SAMPLES:
            raise invalid(f"line {example.line}: a prompt may have {MAX_SAMPLES} outputs at most")
        self.counts[position] += 1
        content = repr((position, sample, outputs.outcome(example))).encode()
        self._sum += int.from_bytes(hashlib.sha256(content).digest())
        return sample


def add(db: Connection, prompt_set: str, examples: Iterable[Example]) -> ImportOutputsResponse:
    """It reads the examples twice, and keeps only their places in between."""
    row = lookup.require(db, schema.prompt_sets, prompt_set)
    finder, positions, samples = _PromptFinder(db, row), array("l"), bytearray()
    tallies: dict[str, _Tally] = defaultdict(lambda: _Tally(row.prompt_count))
    for example in examples:
        positions.append(position := finder.position(example))
        samples.append(tallies[example.variant].add(position, example))
        if example.variant == variants.REFERENCES.name:
            finder.require_reference(position, example)
    # A run's export has rows for the references. They need no storing, as the set has them.
    tallies.pop(variants.REFERENCES.name, None)
    reports = [_report(name, tally) for name, tally in tallies.items()]
    set_ids = {each.variant: _add_set(db, row, each, tallies[each.variant]) for each in reports}
    new_rows = (
        outputs.to_row(set_id, position, RunOutput(sample=sample, **outputs.outcome(example)))
        for example, position, sample in zip(examples, positions, samples, strict=True)
        if (set_id := set_ids.get(example.variant))
    )
    insert_all(db, schema.outputs, new_rows)
    return ImportOutputsResponse(imports=reports)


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
        self._tasks = array("q")
        self._references = array("q")
        task = "source", "target_label", "required_words"
        columns = prompts.c["position", "key", "text", *task, "reference_texts"]
        query = select(*columns).filter_by(prompt_set_id=prompt_set.id).order_by(prompts.c.position)
        for position, key, text, source, label, words, references in db.execute(query):
            self._by_id[key] = position
            self._by_text.setdefault(text, []).append(position)
            self._by_trimmed.setdefault(text.strip(), []).append(position)
            self._texts.append(text.strip())
            self._tasks.append(hash((source, label, *words)))
            self._references.append(hash(next(iter(references), "")))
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

    def require_reference(self, position: int, example: Example) -> None:
        if hash(example.text) != self._references[position]:
            raise invalid(
                f"line {example.line}: the variant references is built in, and this text is "
                "not its prompt's first reference; import under a new name"
            )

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


def _report(name: str, tally: _Tally) -> ImportedOutputs:
    counts = tally.counts
    return ImportedOutputs(
        variant=name, output_count=sum(counts), missing_count=counts.count(0), samples=max(counts)
    )


def _add_set(
    db: Connection, prompt_set: Record, report: ImportedOutputs, tally: _Tally
) -> int | None:
    """The id of a new set, which has its missing outputs. None if the same one is there."""
    variant = lookup.find(db, schema.variants, name := report.variant)
    variant = variant or variants.add(db, Variant(name=name, external=ExternalVariant()))
    if variant.kind != "external":
        raise invalid(f"variant: {name} makes its own outputs; import under a new name")
    if earlier := find(db, variant.id, prompt_set.id):
        if earlier.digest == tally.digest:
            return None
        message = f"{name} has other outputs for {prompt_set.name}; import under a new name"
        raise SteerlineError(StatusCode.ALREADY_EXISTS, message)
    size = report.output_count + report.missing_count
    values = {"digest": tally.digest, "import_number": 1}
    made = outputs.create_set(db, variant.id, prompt_set.id, size, report.samples, **values)
    missing = (Placed(at, _MISSING) for at, count in enumerate(tally.counts) if not count)
    outputs.add(db, made.id, missing)
    return int(made.id)
