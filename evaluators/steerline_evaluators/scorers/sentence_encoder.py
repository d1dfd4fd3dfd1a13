"""Embeds a whole text as one vector."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from steerline_evaluators.scorers.framing import windows
from steerline_evaluators.scorers.network import Network


class SentenceEncoder(Network):
    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> Tensor:
        """A vector of unit length for each text. A long text's windows count by their lengths."""
        return torch.stack(self.memory.recall(self._embed, texts))

    def cosines(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        vectors = self.embed([text for pair in pairs for text in pair])
        return (vectors[::2] * vectors[1::2]).sum(1).clamp(-1, 1).tolist()

    def _embed(self, texts: list[str]) -> list[Tensor]:
        owners, rows = [], []
        for owner, tokens in enumerate(self.encode([text.strip() for text in texts])):
            for window in windows(tokens, self.context - self.frame.size):
                owners.append(owner)
                rows.append(self.frame(window))
        sums = torch.zeros(len(texts), self.model.config.hidden_size, device=self.device)
        for index, states in self.states(rows):
            sums[owners[index]] += (
                states[0] * len(states) if self.spec.first_token else states.sum(0)
            )
        return [normalize(vector, dim=0) for vector in sums]
