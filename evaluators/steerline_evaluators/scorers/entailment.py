"""Judges whether a premise entails a hypothesis, with a natural language inference model."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from steerline_evaluators.scorers.classifier import Classifier
from steerline_evaluators.scorers.framing import Frame, windows
from steerline_evaluators.stats.jackknife import Floats

Pair = tuple[str, str]


class Entailment(Classifier):
    def prepare(self) -> None:
        super().prepare()
        found = [index for index, label in enumerate(self.labels) if label.startswith("entail")]
        if not found:
            raise ValueError(f"it has no label for entailment, only {', '.join(self.labels)}")
        self._entailed = found[0]
        self._pair_frame = Frame(self.backend, 2)

    def support(self, pairs: Sequence[Pair]) -> list[float]:
        """The probability that each premise entails its hypothesis, where it does so best."""
        return [
            float(softmax(logits, 2)[..., self._entailed].max(1).mean())
            for logits in self.memory.recall(self._infer, pairs)
        ]

    def choose(self, texts: Sequence[str], hypotheses: Sequence[str]) -> Floats:
        """Zero-shot classification (Yin et al. 2019): each text's odds among the hypotheses."""
        pairs = [(text, hypothesis) for text in texts for hypothesis in hypotheses]
        means = [
            each[..., self._entailed].mean() for each in self.memory.recall(self._infer, pairs)
        ]
        return softmax(np.reshape(means, (len(texts), -1)), 1)

    def _infer(self, pairs: list[Pair]) -> list[Floats]:
        """Logits, by window of the hypothesis, window of the premise, and label."""
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        tokens = dict(zip(texts, self.encode([text.strip() for text in texts]), strict=True))
        room = self.context - self._pair_frame.size
        groups, shapes = [], []
        for premise, hypothesis in pairs:
            claims = windows(tokens[hypothesis], max(room // 2, room - len(tokens[premise])))
            left = room - max(map(len, claims))
            # They overlap, so that the evidence for a claim is seldom cut in two.
            passages = windows(tokens[premise], left, overlap=left // 4)
            groups.append([self._pair_frame(text, claim) for claim in claims for text in passages])
            shapes.append((len(claims), len(passages), -1))
        tables = zip(self.logits(groups), shapes, strict=True)
        return [logits.reshape(shape) for logits, shape in tables]
