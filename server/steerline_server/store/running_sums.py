"""Keeps a phase's sums over users up to date, so that no analysis reads events or users.

A sum of squares cannot be moved without its user's totals, and a late event moves every later
day's. So each user has a history, and a batch adds the difference that it makes to theirs.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from sqlalchemy import Connection, select

from steerline_evaluators.stats import user_sums
from steerline_evaluators.stats.user_sums import ARM, USER, Cells, Place, Sums, Tally
from steerline_server.store.bulk import is_one_of, write_rows
from steerline_server.store.experiment_schema import experiment_sums, user_histories

# A stored format: the columns of `Cells` after the user.
STORED_CELL = np.dtype(
    [("arm", "i1"), ("segment", "i1"), ("day", "<u2")]
    + [(count, "<u4") for count in ("impressions", "clicks", "fallbacks", "empties")]
)


def add(db: Connection, phase_id: int, user_ids: Sequence[str], added: Cells) -> None:
    """The users of `added` are positions in `user_ids`. The experiment must be locked."""
    ours = user_histories.c.phase_id == phase_id, is_one_of(db, user_histories.c.user_id, user_ids)
    query = select(user_histories.c.user_id, user_histories.c.cells).where(*ours)
    stored: dict[str, bytes] = dict(db.execute(query).all())
    before = _unpack([stored.get(user_id, b"") for user_id in user_ids])
    after = _pack(user_sums.merged(np.concatenate([before, added])))
    histories = [(phase_id, *pair) for pair in zip(user_ids, after, strict=True)]
    write_rows(db, user_histories, histories, if_present="replace")
    changes = user_sums.tally_change(before, added).items()
    rows = [(phase_id, *place, *sums) for place, sums in changes]
    write_rows(db, experiment_sums, rows, if_present="add")


def read(db: Connection, phase_id: int) -> Tally:
    columns = (experiment_sums.c[name] for name in (*Place._fields, *Sums._fields))
    rows, width = db.execute(select(*columns).filter_by(phase_id=phase_id)), len(Place._fields)
    return {Place(*row[:width]): Sums(*row[width:]) for row in rows if any(row[width:])}


def _unpack(histories: Sequence[bytes]) -> Cells:
    counts = structured_to_unstructured(np.frombuffer(b"".join(histories), STORED_CELL), np.int64)
    lengths = [len(history) // STORED_CELL.itemsize for history in histories]
    return np.column_stack([np.repeat(np.arange(len(histories)), lengths), counts])


def _pack(cells: Cells) -> list[bytes]:
    """`cells` are in the order of their users."""
    data = unstructured_to_structured(cells[:, ARM:], STORED_CELL).tobytes()
    ends = (np.cumsum(np.bincount(cells[:, USER])) * STORED_CELL.itemsize).tolist()
    return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]
