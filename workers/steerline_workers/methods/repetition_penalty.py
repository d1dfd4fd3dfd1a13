"""The repetition penalty of CTRL (Keskar et al. 2019)."""

import torch
from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.edits import Edits
from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import EditingControl, Stage


class RepetitionPenalty(EditingControl[methods_pb2.RepetitionPenalty]):
    params_type = methods_pb2.RepetitionPenalty
    stage = Stage.ADD

    def prepare(self) -> None:
        self._prompt = set(self.request.prompt if self.params.include_prompt else ())

    def edit(self, row: Row, edits: Edits) -> None:
        edits.change(list(self._prompt.union(row.tokens)), _penalised, self.params.penalty)


def _penalised(scores: Tensor, penalty: Tensor) -> Tensor:
    # Dividing a negative score would raise it.
    return torch.where(scores > 0, scores / penalty, scores * penalty)
