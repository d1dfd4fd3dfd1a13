"""Where a text may start and end. The engine adds this to a request; callers do not name it."""

from google.protobuf.empty_pb2 import Empty
from torch import Tensor

from steerline_workers.engine.edits import Edits
from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import EditingControl, Stage


class Ends(EditingControl[Empty]):
    """`min_tokens`, and the first and last tokens that a model such as BART insists on."""

    stage = Stage.WORD_RULE
    reads_text = False

    def edit(self, row: Row, edits: Edits) -> None:
        request, step = self.request, len(row.tokens)
        vocabulary = request.vocabulary
        if step < request.min_tokens:
            edits.forbid(vocabulary.ends)
        forced = request.forced_first if step == 0 else []
        if step == request.max_tokens - 1:
            forced = vocabulary.forced_last or forced
        if forced:
            edits.forbid_all()
            edits.change(forced, _replaced, 0)


def _replaced(scores: Tensor, amount: Tensor) -> Tensor:
    return amount
