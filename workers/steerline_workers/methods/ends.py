"""Where a text may start and end. The engine adds this to a request; callers do not name it."""

from collections.abc import Sequence

import torch
from google.protobuf.empty_pb2 import Empty
from torch import Tensor

from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import Control, Stage


class Ends(Control[Empty]):
    """`min_tokens`, and the first and last tokens that a model such as BART insists on."""

    stage = Stage.WORD_RULE

    def adjust(self, rows: Sequence[Row], scores: Tensor) -> None:
        request, step = self.request, len(rows[0].tokens)
        vocabulary = request.vocabulary
        if step < request.min_tokens:
            for token in vocabulary.ends:
                scores[:, token] = -torch.inf
        forced = vocabulary.forced_first if step == 0 else []
        if step == request.max_tokens - 1:
            forced = vocabulary.forced_last or forced
        if forced:
            scores.fill_(-torch.inf)
            scores[:, forced] = 0
