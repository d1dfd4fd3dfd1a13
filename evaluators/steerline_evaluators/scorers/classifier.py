"""Gives a text's probability of each label."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers

from steerline_evaluators.scorers.framing import Row, windows
from steerline_evaluators.scorers.network import Network
from steerline_evaluators.stats.jackknife import Floats


class Classifier(Network):
    loader = transformers.AutoModelForSequenceClassification

    def prepare(self) -> None:
        config = self.model.config
        self.labels = [config.id2label[index].lower() for index in range(config.num_labels)]
        self.is_exclusive = (
            config.num_labels > 1 and config.problem_type != "multi_label_classification"
        )

    def probabilities(self, texts: Sequence[str]) -> list[Floats]:
        """For each text, a table by window and label."""
        return self.memory.recall(self._classify, texts)

    def _classify(self, texts: list[str]) -> list[Floats]:
        room = self.context - self.frame.size
        encoded = self.encode([text.strip() for text in texts])
        tables = self.logits([list(map(self.frame, windows(tokens, room))) for tokens in encoded])
        return [self.normalized(table) for table in tables]

    def normalized(self, logits: Floats) -> Floats:
        table = torch.from_numpy(logits)
        return (table.softmax(1) if self.is_exclusive else table.sigmoid()).numpy()

    @torch.inference_mode()
    def logits(self, groups: Sequence[Sequence[Row]]) -> list[Floats]:
        """A table for each group of rows. All groups share their batches."""
        rows = [row for group in groups for row in group]
        logits = torch.empty(len(rows), len(self.labels), device=self.device)
        for chosen, arguments in self.batches(rows):
            logits[chosen] = self.model(**arguments).logits
        ends = np.cumsum([len(group) for group in groups])
        return np.split(logits.cpu().numpy().astype(np.float64), ends[:-1])
