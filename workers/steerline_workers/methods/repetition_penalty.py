"""The repetition penalty of CTRL (Keskar et al. 2019)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import Control, Stage


class RepetitionPenalty(Control[methods_pb2.RepetitionPenalty]):
    params_type = methods_pb2.RepetitionPenalty
    stage = Stage.ADD

    def prepare(self) -> None:
        self._prompt = list(set(self.request.prompt)) if self.params.include_prompt else []

    def adjust(self, rows: Sequence[Row], scores: Tensor) -> None:
        tokens = [[*self._prompt, *row.tokens] for row in rows]
        seen = torch.tensor(tokens, dtype=torch.long, device=scores.device)
        old, penalty = scores.gather(1, seen), self.params.penalty
        # Dividing a negative score would raise it.
        scores.scatter_(1, seen, torch.where(old > 0, old / penalty, old * penalty))
