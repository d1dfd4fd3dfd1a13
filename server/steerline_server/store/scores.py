"""What metrics measured: each output's statistics, a run's results, and the cache."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from steerline.v1.metrics_pb2 import Result
from steerline.v1.scorer_pb2 import Measurements
from steerline_server.store.bulk import insert_all
from steerline_server.store.lookup import insert_or
from steerline_server.store.runs import Plan
from steerline_server.store.schema import outputs, results, score_cache, scores


def add(
    db: Connection, plan: Plan, output_ids: Sequence[int], by_metric: Sequence[Measurements]
) -> None:
    rows = (
        {
            "run_id": plan.id,
            "metric_position": position,
            "output_id": output_id,
            "data": data,
            "reason": reason,
            "item_values": json.loads(values),
        }
        for position, found in enumerate(by_metric)
        for output_id, data, reason, values in zip(
            output_ids, found.data, found.reasons, found.scores, strict=True
        )
    )
    insert_all(db, scores, rows)


def of_output(plan: Plan, metric: int, column: ColumnElement[Any]) -> ColumnElement[Any]:
    """A column of the score of each output in a query.

    Not a join: PostgreSQL has no statistics on a new run, and would match every pair of rows.
    """
    key = scores.c.run_id == plan.id, scores.c.metric_position == metric
    return select(column).where(*key, scores.c.output_id == outputs.c.id).scalar_subquery()


def read_into(db: Connection, found: Measurements, plan: Plan, metric: int, variant: int) -> None:
    """Adds one metric's statistics of one variant, in the order of prompts and samples."""
    statistics = (of_output(plan, metric, column) for column in scores.c["data", "reason"])
    query = (
        select(outputs.c.prompt_position, outputs.c.error.is_not(None), *statistics)
        .where(outputs.c.output_set_id == plan.entries[variant].output_set_id)
        .order_by(outputs.c.prompt_position, outputs.c.sample)
    )
    for rows in db.execute(query.execution_options(yield_per=5000)).partitions():
        prompts, failed, data, reasons = zip(*rows, strict=True)
        found.MergeFrom(Measurements(prompts=prompts, failed=failed, data=data, reasons=reasons))


def add_results(
    db: Connection, plan: Plan, metric: int, variant: int, found: Sequence[Result]
) -> None:
    place = {"run_id": plan.id, "metric_position": metric, "variant_position": variant}
    rows = (
        place | {"score_position": position, "result": result.SerializeToString()}
        for position, result in enumerate(found)
    )
    insert_all(db, results, rows)


def compared(db: Connection, plan: Plan) -> set[tuple[int, int]]:
    """The positions of each metric and variant that have their results."""
    query = select(results.c.metric_position, results.c.variant_position)
    return {(metric, variant) for metric, variant in db.execute(query.filter_by(run_id=plan.id))}


def cached(db: Connection, keys: Collection[bytes]) -> dict[bytes, bytes]:
    query = select(score_cache.c.key, score_cache.c.data).where(score_cache.c.key.in_(keys))
    return {row.key: row.data for row in db.execute(query)}


def cache(db: Connection, entries: Mapping[bytes, bytes]) -> None:
    # In order, so that two writers of the same keys cannot each wait for the other.
    rows = [{"key": key, "data": data} for key, data in sorted(entries.items())]
    db.execute(insert_or(db, score_cache).on_conflict_do_nothing(), rows)
