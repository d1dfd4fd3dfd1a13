"""Makes a search that has one text write another, for a reranker to choose from."""

from collections.abc import Sequence

import torch
from google.protobuf.wrappers_pb2 import Int32Value
from torch import Tensor

from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import Control, Stage


class Opening(Control[Int32Value]):
    """Begins the text with the token of this rank, or with the last one that is allowed."""

    stage = Stage.WORD_RULE
    reads_text = False

    def adjust(self, rows: Sequence[Row], scores: Tensor) -> None:
        if len(rows[0].tokens) == bool(self.request.forced_first):
            best, tokens = scores.topk(self.params.value + 1)
            last = (best.isfinite().sum(1, keepdim=True) - 1).clamp_min(0)
            scores.fill_(-torch.inf).scatter_(1, tokens.gather(1, last), best.gather(1, last))
