"""Matches ratings that were made elsewhere to a study's items, and stores them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, func, select, update

from steerline.errors import invalid, prefixed
from steerline.rating import is_side_by_side
from steerline.v1.agreement_pb2 import RatingRow
from steerline.v1.rubrics_pb2 import (
    CRITERION_KIND_CATEGORY,
    CRITERION_KIND_PREFERENCE,
    CRITERION_KIND_SCALE,
    Answer,
    Criterion,
    Judgement,
    Material,
)
from steerline.v1.studies_pb2 import Study, StudyDesign
from steerline.wording import shown
from steerline_server.store import lookup, studies, study_schema, submissions
from steerline_server.store.bulk import insert_all
from steerline_server.store.lookup import Record
from steerline_server.store.schema import now
from steerline_server.store.study_making import item_row
from steerline_server.store.study_schema import RATED, assignments, study_items, study_raters
from steerline_server.studies.judgements import OTHER_SIDE, Form
from steerline_server.studies.rubrics import CHOICES
from steerline_server.studies.sheets import Column, Sheet, SheetReader

MAX_VARIANTS = 64


def add(db: Connection, name: str, simulated: bool, rows: Iterable[RatingRow]) -> Study:
    study = lookup.find(db, study_schema.studies, name) and studies.lock(db, name)
    if study and studies.design_of(study).simulated != simulated:
        kind, flag = ("real", "leave out") if simulated else ("simulated", "give")
        raise invalid(f"the study {name} holds {kind} ratings; use another, or {flag} --simulated")
    items = _items(db, study) if study else {}
    variants = {name: (item.variant_a, item.variant_b) for name, item in items.items()}
    reader = SheetReader(studies.rater_ids(db, study.id) if study else (), variants)
    reader.add(_match(items, rows) if study and study.run_id else rows)
    sheet = reader.sheet()
    if not study:
        paired = any(row.side or row.variant_b or row.text_b for row in rows)
        criteria = [_criterion(*named, paired) for named in sorted(sheet.columns.items())]
        study = studies.add(db, name, StudyDesign(criteria=criteria, simulated=simulated))
    if not study.run_id:
        _check_pairs(studies.design_of(study), sheet, rows)
        _add_items(db, study, variants, sheet, rows)
    _add_judgements(db, study, sheet)
    # First, or PostgreSQL would go through all of the study's ratings to count each item's.
    studies.after_bulk_write(db)
    _recount(db, study)
    return studies.get(db, name)


def _items(db: Connection, study: Record) -> dict[str, Record]:
    query = select(*study_items.c["name", "position", "prompt_key", "variant_a", "variant_b"])
    query = query.where(study_items.c.study_id == study.id, ~studies.IS_CHECK)
    return {item.name: item for item in db.execute(query.order_by(study_items.c.position))}


def _match(items: Mapping[str, Record], rows: Iterable[RatingRow]) -> Iterator[RatingRow]:
    """A prompt and variants outweigh an item's name, which may be the other tool's own."""
    by_content = {(i.prompt_key, i.variant_a, i.variant_b): i for i in items.values()}
    for row in rows:
        side, score = row.side.lower(), row.score
        if not (row.prompt_id and row.variant):
            item, sought = items.get(row.item), f"named {shown(row.item)}"
            if item and (
                row.variant not in ("", item.variant_a)
                or row.prompt_id not in ("", item.prompt_key)
            ):
                item, sought = None, f"{sought} that fits this row; give prompt_id and variant"
        else:
            sought = f"of {shown(row.variant)} for the prompt_id {shown(row.prompt_id)}"
            item = by_content.get((row.prompt_id, row.variant, row.variant_b))
            if not item and (item := by_content.get((row.prompt_id, row.variant_b, row.variant))):
                score = score if side else OTHER_SIDE.get(score.strip().lower(), score)
                side = OTHER_SIDE.get(side, side)
        if not item:
            raise invalid(f"line {row.line}: the study has no item {sought}")
        yield RatingRow(
            item=item.name,
            rater=row.rater,
            criterion=row.criterion,
            side=side,
            score=score,
            line=row.line,
        )


def _criterion(name: str, column: Column, paired: bool) -> Criterion:
    if paired and column.scores and all(s.value in CHOICES and not s.side for s in column.scores):
        return Criterion(name=name, kind=CRITERION_KIND_PREFERENCE)
    kind = CRITERION_KIND_SCALE if column.ordered else CRITERION_KIND_CATEGORY
    return Criterion(name=name, kind=kind)


def _check_pairs(design: StudyDesign, sheet: Sheet, rows: Iterable[RatingRow]) -> None:
    """Read as any other score, a verdict on two variants would go to the first one's credit."""
    pairs = {row.item for row in rows if row.variant_b}
    for name, column in sheet.columns.items():
        for score in column.scores:
            if not score.side and score.item in pairs and score.value not in CHOICES:
                raise invalid(
                    f"line {score.line}: {name} of a pair must be one of {', '.join(CHOICES)} "
                    f"(a tie is both), or have a side; got {shown(score.value)}"
                )
    if not is_side_by_side(design.criteria):
        for row in (row for row in rows if row.side and row.score):
            raise invalid(
                f"line {row.line}: side needs a preference among the criteria; without one, "
                "give each text its own item, and the two one prompt_id"
            )


def _add_items(
    db: Connection,
    study: Record,
    stored: Mapping[str, tuple[str, str]],
    sheet: Sheet,
    rows: Iterable[RatingRow],
) -> None:
    """An item's first row describes it. `stored` has the variants of the study's items."""
    variants, new = dict(stored), []
    for row in rows:
        if row.item not in variants:
            texts = [row.text, row.text_b][: 2 if row.text_b else bool(row.text)]
            values = {"position": len(variants), "name": row.item}
            values |= {"variant_a": row.variant, "variant_b": row.variant_b}
            material = Material(prompt=row.prompt or None, texts=texts).SerializeToString()
            prompt = sheet.prompts[row.item]
            new.append(item_row(study.id, prompt_key=prompt, material=material, **values))
            variants[row.item] = row.variant, row.variant_b
    insert_all(db, study_items, new)
    design = studies.design_of(study)
    design.variants[:] = sorted({name for pair in variants.values() for name in pair if name})
    if len(design.variants) > MAX_VARIANTS:
        raise invalid(f"variant: a study may have {MAX_VARIANTS}; got {len(design.variants)}")
    design.baseline = next(iter(design.variants), "")
    ours = update(study_schema.studies).filter_by(id=study.id)
    db.execute(ours.values(design=design.SerializeToString()))


def _add_judgements(db: Connection, study: Record, sheet: Sheet) -> None:
    form = Form(studies.design_of(study).criteria)
    given: dict[tuple[str, str], list[Answer]] = defaultdict(list)
    checked: dict[tuple[str, str, str], Answer] = {}
    for criterion, column in sheet.columns.items():
        for score in column.missing:
            given.setdefault((score.rater, score.item), [])
        for item, side, rater, value, line in column.scores:
            if (criterion, side, value) not in checked:
                with prefixed(f"line {line}"):
                    checked[criterion, side, value] = form.answer(criterion, side, value)
            given[rater, item].append(checked[criterion, side, value])

    known = studies.rater_ids(db, study.id)
    strangers = dict.fromkeys(rater for rater, _ in given if rater not in known)
    insert_all(
        db, study_raters, ({"study_id": study.id, "name": n, "invited": False} for n in strangers)
    )
    raters, items = studies.rater_ids(db, study.id), _items(db, study)
    stored = db.execute(select(assignments).filter_by(study_id=study.id))
    earlier = {(row.rater_id, row.item_position): row for row in stored}
    # A few judgements occur over and over, so each is encoded once.
    encoded: dict[tuple[int, ...], dict[str, Any]] = {}

    def new_rows() -> Iterator[dict[str, Any]]:
        for (rater, item), answers in given.items():
            if row := earlier.get(key := (raters[rater], items[item].position)):
                with prefixed(f"the rater {shown(rater)} on the item {shown(item)}"):
                    _merge(db, form, row, answers)
                continue
            if (alike := tuple(map(id, answers))) not in encoded:
                judgement = Judgement(answers=form.ordered(answers), skipped=not answers or None)
                encoded[alike] = submissions.columns(judgement, 1) | {"swapped": False}
            place = {"rater_id": key[0], "item_position": key[1], "study_id": study.id}
            yield place | encoded[alike]

    insert_all(db, assignments, new_rows())
    theirs = study_raters.c.id.in_({raters[rater] for rater, _ in given})
    db.execute(update(study_raters).where(theirs).values(submit_time=now()))


def _merge(db: Connection, form: Form, row: Record, answers: Sequence[Answer]) -> None:
    """An import adds to what a rater said, and never changes it."""
    stored = Judgement.FromString(row.judgement or b"")
    merged = {(answer.criterion, answer.side): answer for answer in stored.answers}
    for answer in answers:
        if (old := merged.setdefault((answer.criterion, answer.side), answer)) != answer:
            raise invalid(f"{old.criterion} is stored as {old.value}; got {shown(answer.value)}")
    if len(merged) > len(stored.answers):
        judgement = Judgement(answers=form.ordered(merged.values()), flag=stored.flag or None)
        submissions.replace(db, row, judgement)


def _recount(db: Connection, study: Record) -> None:
    ratings = select(func.count()).where(
        assignments.c.study_id == study.id,
        assignments.c.item_position == study_items.c.position,
        assignments.c.state == RATED,
    )
    wanted = studies.design_of(study).raters_per_item if study.run_id else 0
    ours = update(study_items).where(study_items.c.study_id == study.id, ~studies.IS_CHECK)
    db.execute(ours.values(rating_count=ratings.scalar_subquery()))
    db.execute(ours.values(is_open=study_items.c.rating_count < wanted))
