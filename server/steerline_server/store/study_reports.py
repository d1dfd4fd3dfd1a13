"""Reads a study's items with their ratings, and all that its statistics need."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Text, cast, select

from steerline.errors import invalid
from steerline.rating import questions
from steerline.v1.rubrics_pb2 import CRITERION_KIND_SCALE, Judgement, Material
from steerline.v1.studies_pb2 import ListStudyItemsRequest, Rating, StudyDesign, StudyItem
from steerline.wording import unknown
from steerline_server.store import lookup, runs, studies, study_schema
from steerline_server.store.lookup import Page, Record
from steerline_server.store.schema import scores
from steerline_server.store.study_schema import (
    LEASED,
    assignments,
    replaced_judgements,
    study_items,
)
from steerline_server.studies.sheets import Column, Score, Sheet

_OUTPUTS_IN_A_READ = 5000


class Item(NamedTuple):
    position: int
    name: str
    prompt_key: str
    variant_a: str
    variant_b: str
    output_a: int | None
    output_b: int | None


class Findings(NamedTuple):
    design: StudyDesign
    failed: Mapping[str, int]
    items: Sequence[Item]
    sheet: Sheet
    metrics: Mapping[str, Mapping[int, float]]
    """Each automatic score, by output."""


def findings(
    db: Connection, name: str, without: Collection[str], *, with_metrics: bool
) -> Findings:
    """The latest judgements, without those of check items."""
    study = lookup.require(db, study_schema.studies, name)
    design = studies.design_of(study)
    columns = {c.name: Column(c.kind == CRITERION_KIND_SCALE) for c in design.criteria}
    asked = [(criterion.name, side) for criterion, side in questions(design.criteria)]
    raters = _rater_names(db, study)
    for stranger in set(without).difference(raters.values()):
        raise invalid(f"without_raters: {unknown('rater', stranger, list(raters.values()))}")
    left_out = [number for number, rater in raters.items() if rater in without]
    counts = (
        assignments.c.study_id == study.id,
        assignments.c.item_position >= 0,
        assignments.c.rater_id.not_in(left_out),
        assignments.c.state != LEASED,
    )
    judged = select(*assignments.c["item_position", "rater_id", "judgement"]).where(*counts)
    judgements = db.execute(judged).all()
    query = select(*study_items.c[Item._fields]).filter_by(study_id=study.id)
    query = query.where(study_items.c.position.in_(select(judged.subquery().c.item_position)))
    items = {row[0]: Item._make(row) for row in db.execute(query).all()}
    # A few judgements occur over and over, so each is decoded once.
    decoded: dict[bytes, list[tuple[list[Score], str, str]]] = {}
    for position, rater_id, stored in judgements:
        if stored not in decoded:
            given = {(a.criterion, a.side): a.value for a in Judgement.FromString(stored).answers}
            decoded[stored] = [
                (columns[c].scores if value else columns[c].missing, side, value)
                for c, side in asked
                for value in [given.get((c, side), "")]
            ]
        item, rater = items[position].name, raters[rater_id]
        for found, side, value in decoded[stored]:
            found.append(Score(item, side, rater, value))
    rated = sorted(items.values())
    sheet = Sheet(columns, {item.name: item.prompt_key for item in rated})
    outputs = {output for item in rated for output in (item.output_a, item.output_b) if output}
    metrics = _metrics(db, design.run, sorted(outputs)) if with_metrics and outputs else {}
    return Findings(design, study.failed_counts, rated, sheet, metrics)


def page_of_items(
    db: Connection, request: ListStudyItemsRequest, page: Page
) -> tuple[list[StudyItem], int | None]:
    """Check items come first. A page's start is counted from the first of them."""
    study = lookup.require(db, study_schema.studies, request.study)
    position = study_items.c.position
    query = select(study_items).filter_by(study_id=study.id)
    query = query.where(position >= (page.start or 0) - study.check_count)
    if request.names:
        query = query.where(study_items.c.name.in_(list(request.names)))
    if request.flagged_only:
        flags = select(assignments.c.item_position).filter_by(study_id=study.id, flagged=True)
        query = query.where(position.in_(flags))
    rows = db.execute(query.order_by(position).limit(page.size + 1)).all()
    items = {row.position: _to_message(row) for row in rows[: page.size]}
    for at, rating in _ratings(db, study, list(items), request.history):
        items[at].ratings.append(rating)
    following = rows[-1].position + study.check_count if len(rows) > page.size else None
    return list(items.values()), following


def _rater_names(db: Connection, study: Record) -> dict[int, str]:
    return {number: name for name, number in studies.rater_ids(db, study.id).items()}


def _metrics(db: Connection, run: str, outputs: Sequence[int]) -> dict[str, dict[int, float]]:
    plan = runs.plan(db, run)
    found: dict[str, dict[int, float]] = defaultdict(dict)
    # As text, since one call decodes thousands of objects much sooner than a call for each.
    query = select(scores.c.output_id, cast(scores.c.item_values, Text)).filter_by(run_id=plan.id)
    for position, metric in enumerate(plan.metrics):
        for start in range(0, len(outputs), _OUTPUTS_IN_A_READ):
            ours = scores.c.output_id.in_(outputs[start : start + _OUTPUTS_IN_A_READ])
            rows = db.execute(query.filter_by(metric_position=position).where(ours)).all()
            objects = json.loads(f"[{','.join(text for _, text in rows)}]")
            for (output, _), values in zip(rows, objects, strict=True):
                for name, value in values.items():
                    found[name + metric.suffix][output] = value
    return found


def _ratings(
    db: Connection, study: Record, positions: Sequence[int], history: bool
) -> list[tuple[int, Rating]]:
    raters = _rater_names(db, study)
    query = select(assignments).where(assignments.c.state != LEASED).filter_by(study_id=study.id)
    rows = db.execute(query.where(assignments.c.item_position.in_(positions))).all()
    found = []
    for row in sorted(rows, key=lambda row: raters[row.rater_id]):
        earlier: Sequence[Record] = ()
        if history and row.revision > 1:
            key = {"rater_id": row.rater_id, "item_position": row.item_position}
            replaced = select(replaced_judgements).filter_by(**key)
            earlier = db.execute(replaced.order_by(replaced_judgements.c.revision)).all()
        for version in (*earlier, row):
            rating = Rating(
                rater=raters[row.rater_id],
                judgement=Judgement.FromString(version.judgement),
                revision=version.revision,
                replaced=version is not row,
                swapped=row.swapped,
                seconds=row.seconds,
                create_time=version.submit_time,
            )
            found.append((row.item_position, rating))
    return found


def _to_message(row: Record) -> StudyItem:
    return StudyItem(
        name=row.name,
        prompt_id=row.prompt_key,
        material=Material.FromString(row.material),
        variants=[row.variant_a, row.variant_b][: 2 if row.variant_b else bool(row.variant_a)],
        expected=Judgement.FromString(row.expected or b"").answers,
    )
