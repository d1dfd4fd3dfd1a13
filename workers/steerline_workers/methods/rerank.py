"""Best of n by a classifier, after a filter on repetition (Dathathri et al. 2020)."""

from collections.abc import Generator, Sequence

from steerline.errors import unable
from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import Output
from steerline_workers.methods.trained import Judging, Reranker


class Rerank(Judging[methods_pb2.Rerank], Reranker[methods_pb2.Rerank]):
    params_type = methods_pb2.Rerank

    def rank(self, outputs: Sequence[Output]) -> Generator[None, None, list[Output]]:
        params, longest = self.params, max(len(output.token_ids) for output in outputs)
        scores = yield from self.probabilities([output.text for output in outputs], longest)
        for output, score in zip(outputs, scores, strict=True):
            output.score = score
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
