"""Best of n by a classifier, after a filter on repetition (Dathathri et al. 2020)."""

from collections.abc import Generator, Sequence

from steerline.errors import unable
from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import Output
from steerline_evaluators.controllers.labels import label_index
from steerline_workers.methods.trained import Reranker

# What the classifier reads between two steps of the other requests.
_SLICE_TOKENS = 128


class Rerank(Reranker[methods_pb2.Rerank]):
    params_type = methods_pb2.Rerank

    def prepare(self) -> None:
        self._label = label_index(self.card, self.params.label)
        self._classifier = self.request.classifier(self.controller)

    @property
    def candidates(self) -> int:
        return self.params.candidates

    @property
    def is_ready(self) -> bool:
        return self._classifier.done()

    def rank(self, outputs: Sequence[Output]) -> Generator[None, None, list[Output]]:
        classifier, params = self._classifier.result(), self.params
        size = max(_SLICE_TOKENS // max(len(output.token_ids) for output in outputs), 1)
        for start in range(0, len(outputs), size):
            part = outputs[start : start + size]
            tables = classifier.probabilities([output.text for output in part])
            for output, by_window in zip(part, tables, strict=True):
                output.score = by_window[:, self._label].mean()
            yield
        kept = [output for output in outputs if output.score >= params.least_probability]
        if not kept:
            raise unable(
                f"rerank: no candidate is {params.label} with probability "
                f"{params.least_probability}; the best has {max(o.score for o in outputs):.3f}"
            )
        return sorted(
            kept, key=lambda o: (_distinct(o.token_ids) < params.least_distinct, -o.score)
        )


def _distinct(tokens: Sequence[int]) -> float:
    runs = [list(zip(*(tokens[at:] for at in range(n)), strict=False)) for n in (1, 2, 3)]
    return sum(len(set(each)) / len(each) if each else 1 for each in runs) / len(runs)
