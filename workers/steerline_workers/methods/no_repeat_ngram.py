"""Forbids a run of tokens that has appeared before."""

from collections.abc import Sequence

import torch
from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import Control, Stage


class NoRepeatNgram(Control[methods_pb2.NoRepeatNgram]):
    params_type = methods_pb2.NoRepeatNgram
    stage = Stage.FILTER

    def prepare(self) -> None:
        prompt = self.request.prompt if self.params.include_prompt else []
        self._prompt = torch.tensor([prompt], dtype=torch.long, device=self.request.device)

    def adjust(self, rows: Sequence[Row], scores: Tensor) -> None:
        written = self._prompt.new_tensor([row.tokens for row in rows])
        tokens = torch.cat((self._prompt.expand(len(rows), -1), written), 1)
        size, length = self.params.size, tokens.shape[1]
        if length >= size:
            runs = tokens.unfold(1, size, 1)
            repeats = (runs[..., :-1] == tokens[:, None, length - size + 1 :]).all(2)
            scores.scatter_add_(1, runs[..., -1], torch.where(repeats, -torch.inf, 0.0))
