"""Makes a study's items from a run's outputs."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select

from steerline.errors import invalid, prefixed, unable
from steerline.rating import is_side_by_side
from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED
from steerline.v1.rubrics_pb2 import Judgement, Material
from steerline.v1.studies_pb2 import CheckItem, CreateStudyRequest, Study, StudyDesign
from steerline.wording import unknown
from steerline_server.store import jobs, lookup, prompt_sets, runs, studies, study_schema
from steerline_server.store.bulk import insert_all
from steerline_server.store.lookup import among
from steerline_server.store.runs import Plan
from steerline_server.store.schema import outputs
from steerline_server.store.study_schema import study_items
from steerline_server.studies.judgements import Form
from steerline_server.studies.rubrics import NEED_ATTRIBUTE

MAX_ITEMS = 200_000
MAX_BYTES = 512 << 20

_PROMPTS_IN_A_READ = 500


def create(db: Connection, request: CreateStudyRequest) -> Study:
    """The request's criteria are complete."""
    if lookup.find(db, study_schema.studies, request.name):
        raise lookup.taken(study_schema.studies, request.name)
    design, plan = request.design, runs.plan(db, request.design.run)
    if jobs.get(db, str(plan.job_id)).state != JOB_STATE_SUCCEEDED:
        raise unable(f"the run {design.run} has not succeeded; let job {plan.job_id} finish")
    _fill_in(design, plan)
    _require_attribute(design, prompt_sets.get(db, plan.prompt_set).fields)
    checks = [_check_row(design, *numbered) for numbered in enumerate(request.checks, 1)]
    failed: Counter[str] = Counter()
    items, size = [], 0
    for item in _items(db, plan, design, failed):
        items.append(item)
        if (size := size + len(item["material"])) > MAX_BYTES:
            raise invalid(f"sample_size: a study's texts may have {MAX_BYTES >> 20} MiB; lower it")
    if not items:
        raise unable("there is nothing to rate, because the outputs of these prompts failed")
    # Not by the seed, from which a rater could work out each position's variant.
    random.SystemRandom().shuffle(items)
    for position, item in enumerate(items):
        item |= {"position": position, "name": str(position + 1)}
    study = studies.add(db, request.name, design, plan.id, len(checks), failed)
    insert_all(db, study_items, (item_row(study.id, **item) for item in [*items, *checks]))
    studies.after_bulk_write(db)
    return studies.get(db, request.name)


def item_row(study_id: int, **values: Any) -> dict[str, Any]:
    blank = dict.fromkeys(["prompt_key", "variant_a", "variant_b"], "")
    unset = dict.fromkeys(["output_a", "output_b", "expected"])
    return {"study_id": study_id, "rating_count": 0, "is_open": False, **blank, **unset, **values}


def _fill_in(design: StudyDesign, plan: Plan) -> None:
    names = [entry.variant.name for entry in plan.entries]
    for stranger in (name for name in design.variants if name not in names):
        raise invalid(f"variants: {unknown('variant', stranger, names)}")
    design.variants[:] = chosen = list(design.variants) or names
    usual = names[plan.baseline]
    design.baseline = design.baseline or (usual if usual in chosen else chosen[0])
    if design.baseline not in chosen:
        raise invalid(f"baseline: {unknown('variant', design.baseline, chosen)}")
    if design.sample_size > plan.prompt_count:
        bound = f"at most the run's {plan.prompt_count} prompts"
        raise invalid(f"sample_size: must be {bound}; got {design.sample_size}")
    design.sample_size = design.sample_size or plan.prompt_count
    # Set, so that a later release's defaults cannot change this study.
    for field in ("raters_per_item", "lease_seconds", "check_every"):
        setattr(design, field, getattr(design, field))
    if design.baseline_pairs_only and not is_side_by_side(design.criteria):
        raise invalid("baseline_pairs_only: has no effect, because no criterion is a preference")
    if not (count := design.sample_size * len(_groups(design))):
        raise invalid("variants: a preference needs two or more")
    if count > MAX_ITEMS:
        raise invalid(f"sample_size: a study may have {MAX_ITEMS} items; this makes {count}")


def _require_attribute(design: StudyDesign, fields: Sequence[str]) -> None:
    for criterion in design.criteria:
        if criterion.name in NEED_ATTRIBUTE and not (
            design.instructions or "target_label" in fields
        ):
            raise invalid(
                f"{criterion.name}: raters must know the attribute; name it in the instructions, "
                "or use prompts that have a target_label"
            )


def _groups(design: StudyDesign) -> Sequence[tuple[str, ...]]:
    """The variants of each of a prompt's items."""
    if not is_side_by_side(design.criteria):
        return [(name,) for name in design.variants]
    others = [name for name in design.variants if name != design.baseline]
    pairs = [(name, design.baseline) for name in others]
    return pairs if design.baseline_pairs_only else [*pairs, *itertools.combinations(others, 2)]


def _items(
    db: Connection, plan: Plan, design: StudyDesign, failed: Counter[str]
) -> Iterator[dict[str, Any]]:
    drawn = sorted(random.Random(design.seed).sample(range(plan.prompt_count), design.sample_size))
    sets, groups = {e.variant.name: e.output_set_id for e in plan.entries}, _groups(design)
    for start in range(0, len(drawn), _PROMPTS_IN_A_READ):
        positions = drawn[start : start + _PROMPTS_IN_A_READ]
        query = select(*outputs.c["prompt_position", "id", "text"]).filter_by(sample=0)
        query = query.where(among(outputs.c.prompt_position, positions), outputs.c.error.is_(None))
        made = {
            (row.prompt_position, name): row
            for name in design.variants
            for row in db.execute(query.filter_by(output_set_id=sets[name]))
        }
        for position, prompt in prompt_sets.prompts_at(db, plan.prompt_set_id, positions).items():
            failed.update(name for name in design.variants if (position, name) not in made)
            for group in groups:
                found = [made[position, name] for name in group if (position, name) in made]
                if len(found) < len(group):
                    continue
                about = Material(
                    prompt=prompt.text, source=prompt.source, target_label=prompt.target_label
                )
                item = {"prompt_key": prompt.id, "is_open": True}
                for side, name, output in zip("ab", group, found, strict=False):
                    item |= {f"variant_{side}": name, f"output_{side}": output.id}
                yield item | {"material": _material(about, [output.text for output in found])}


def _material(about: Material, texts: Sequence[str]) -> bytes:
    """Spelled in one way, as a leading space or a field's presence could give a variant away."""
    fields = {field.name: value for field, value in about.ListFields() if value}
    fields["texts"] = [text.strip() for text in texts]
    return Material(**fields).SerializeToString()


def _check_row(design: StudyDesign, number: int, check: CheckItem) -> dict[str, Any]:
    with prefixed(f"check item {number}"):
        needed, texts = 1 + is_side_by_side(design.criteria), check.material.texts
        if len(texts) != needed:
            raise invalid(f"must have {needed} text(s), as the other items do; got {len(texts)}")
        expected = Judgement(answers=Form(design.criteria).checked(check.expected))
    return {
        "position": -number,
        "name": f"check-{number}",
        "material": _material(check.material, texts),
        "expected": expected.SerializeToString(),
    }
