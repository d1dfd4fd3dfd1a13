"""MAUVE (Pillutla et al. 2021)."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from steerline_evaluators.config import Kind
from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.metrics.base import NO_TOKENS, Direction, ModelMetric, Score, ScorerName
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Estimate, Floats, Integers, Sample
from steerline_evaluators.stats.pairs import PairEffects

FEWEST_PROMPTS = 500

# The authors' settings. Their first seed, 25, reaches k-means as 27.
_FIRST_SEED = 27
_TEXTS_PER_BUCKET, _MOST_BUCKETS = 10, 500
_KEPT_VARIANCE = 0.9
_SCALE = 5
_MIXTURES = np.linspace(1e-6, 1 - 1e-6, 25)


class Mauve(ModelMetric):
    """How close the outputs are, as a distribution, to the first references. It takes one output
    for each prompt, and needs 500 prompts."""

    name = "mauve"
    scores = (Score("mauve", Direction.HIGHER, 0, 1),)
    needs = ("references", "text")
    kind = Kind.LANGUAGE_MODEL
    depends_on_size = True
    # More would each bring another copy of the same reference.
    outputs_per_prompt = 1

    model: ScorerName = "gpt2-large"
    max_tokens: int = Field(
        200,
        ge=1,
        le=1024,
        description="An output and its reference are cut to this, or the shorter.",
    )
    seeds: int = Field(5, ge=2, le=25, description="How many clusterings to average.")

    def judged(self, item: Item) -> tuple[str, str]:
        return item.text, item.references[0]

    def measure(self, items: Sequence[Item], scorers: Scorers) -> Iterator[bytes | Undefined]:
        model = scorers.language_model(self.scorer)
        texts = model.encode([text for item in items for text in self.judged(item)])
        # Unequal lengths alone would tell the two sets apart.
        lengths = np.reshape([len(tokens) for tokens in texts], (-1, 2)).min(1)
        lengths = lengths.clip(max=min(self.max_tokens, model.context))
        cut = [tokens[:size] for tokens, size in zip(texts, lengths.repeat(2), strict=True) if size]
        states = iter(model.last_states(cut))
        for length in lengths:
            yield next(states).tobytes() + next(states).tobytes() if length else NO_TOKENS

    def estimate(self, sample: Sample) -> list[Estimate] | Undefined:
        if (count := len(sample.data)) < FEWEST_PROMPTS:
            return Undefined(f"mauve needs at least {FEWEST_PROMPTS} prompts; got {count}")
        points = _principal_parts(np.vstack(np.hsplit(sample.rows(np.float32), 2)))
        buckets = min(round(count / _TEXTS_PER_BUCKET), _MOST_BUCKETS)
        pairs, runs = PairEffects(count), []
        for seed in range(_FIRST_SEED, _FIRST_SEED + self.seeds):
            runs.append(_estimate(_cluster(points, buckets, seed).reshape(2, -1), buckets, pairs))
        values = [run.value for run in runs]
        return [
            Estimate(
                float(np.mean(values)),
                np.mean([run.left_out for run in runs], 0),
                missed_variance=np.var(values, ddof=1) / self.seeds,
                doubled_variance=pairs.variance() / self.seeds**2,
            )
        ]


def _principal_parts(features: Floats) -> NDArray[np.float32]:
    points = features / np.linalg.norm(features, axis=1, keepdims=True)
    points -= points.mean(0)
    variances, axes = np.linalg.eigh((points.T @ points).astype(np.float64))
    explained = variances[::-1].cumsum()
    kept = np.argmax(explained >= _KEPT_VARIANCE * explained[-1]) + 1
    return np.ascontiguousarray(points @ axes[:, ::-1][:, :kept], np.float32)


def _cluster(points: NDArray[np.float32], buckets: int, seed: int) -> Integers:
    import faiss

    means = faiss.Kmeans(
        points.shape[1], buckets, niter=500, nredo=5, seed=seed, min_points_per_centroid=1
    )
    means.train(points)
    return np.asarray(means.assign(points)[1], np.int64)


def _estimate(labels: Integers, buckets: int, pairs: PairEffects) -> Estimate:
    """From the outputs' and references' buckets, which stay put when a prompt is left out."""
    counts = np.array([np.bincount(side, minlength=buckets) for side in labels], np.float64)

    def without(ours: int, theirs: int) -> Floats:
        """The value with so many fewer outputs and references in each bucket in turn."""
        fewer = np.multiply.outer([ours, theirs], np.eye(buckets))
        return _area(*(counts[:, None] - fewer).clip(0))

    value = float(_area(*counts))
    alone = np.array([without(1, 0), without(0, 1)]) - value
    # Texts act together only where they share a bucket. Larger sets have too many such pairs.
    if labels.shape[1] <= _TEXTS_PER_BUCKET * _MOST_BUCKETS:
        together = np.array([without(2, 0), without(1, 1), without(0, 2)]) - value
        for bucket in range(buckets):
            sides, prompts = np.nonzero(labels == bucket)
            a, b = np.nonzero(prompts[:, None] < prompts)
            apart = alone[sides[a], bucket] + alone[sides[b], bucket]
            pairs.add(prompts[a], prompts[b], together[sides[a] + sides[b], bucket] - apart)
    return Estimate(value, value + alone[0, labels[0]] + alone[1, labels[1]])


def _area(ours: Floats, theirs: Floats) -> Floats:
    """The area under (exp(−c KL(Q‖R)), exp(−c KL(P‖R))) as R runs over mixtures of Q and P."""
    from scipy.special import rel_entr

    q, p = (counts / counts.sum(-1, keepdims=True) for counts in (ours, theirs))
    mixtures = (share * q + (1 - share) * p for share in _MIXTURES)
    divergences = [[rel_entr(q, r).sum(-1), rel_entr(p, r).sum(-1)] for r in mixtures]
    x, y = np.exp(-_SCALE * np.array(divergences)).swapaxes(0, 1)
    zero, one = np.zeros_like(x[:1]), np.ones_like(x[:1])
    area = np.trapezoid(np.concatenate([one, y, zero]), np.concatenate([zero, x, one]), axis=0)
    return np.asarray(area).clip(max=1)
