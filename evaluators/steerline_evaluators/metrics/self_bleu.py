"""Self-BLEU (Zhu et al. 2018), from one sorted pass over the n-grams and not from all pairs."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.metrics.base import Direction, Metric, Score
from steerline_evaluators.metrics.bleu import bleu
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Estimate, Floats, Integers, Sample
from steerline_evaluators.stats.pairs import PairEffects
from steerline_evaluators.text.corpus import Corpus, pack
from steerline_evaluators.text.ngrams import repeat_numbers, run_starts, runs_of
from steerline_evaluators.text.scripts import needs_spaces
from steerline_evaluators.text.words import bleu_words

_ORDERS = 4
_BLOCK_TEXTS = 1000


class SelfBleu(Metric):
    """Mean sentence BLEU of each output against all the others. It rises as a set grows."""

    name = "self_bleu"
    scores = (Score("self_bleu", Direction.LOWER, 0, 100),)
    needs = ("text",)
    depends_on_size = True

    def measure(self, items: Sequence[Item], scorers: Scorers) -> Iterable[bytes]:
        return (pack(bleu_words(item.text, needs_spaces(item.text))) for item in items)

    @np.errstate(all="ignore")
    def estimate(self, sample: Sample) -> list[Estimate] | Undefined:
        if len(sample.data) < 2:
            return Undefined("self_bleu needs at least 2 outputs")
        corpus, prompts = Corpus(sample.data), sample.prompt_count
        totals = corpus.totals(_ORDERS).astype(np.float64)
        closest = _closest_other(corpus.lengths)
        matches, debts = _matches(corpus, sample)
        del corpus
        scores = bleu(matches, totals, closest)

        # Leaving a prompt out takes away its own scores, and the matches that it alone supplied.
        gone, pairs = np.bincount(sample.prompts, scores), PairEffects(prompts)
        edges = np.arange(_BLOCK_TEXTS, len(scores), _BLOCK_TEXTS) * prompts * _ORDERS
        for block in np.split(debts, debts.searchsorted(edges)):
            is_new_pair = run_starts(block // _ORDERS)
            texts, lenders = np.divmod(block[is_new_pair] // _ORDERS, prompts)
            left = matches[:, texts]
            np.subtract.at(left, (block % _ORDERS, is_new_pair.cumsum() - 1), 1)
            losses = scores[texts] - bleu(left, totals[:, texts], closest[texts])
            gone += np.bincount(lenders, losses, prompts)
            pairs.add(sample.prompts[texts], lenders, losses)
        del debts, block

        left_out = (scores.sum() - gone) / (len(scores) - np.bincount(sample.prompts))
        doubled = pairs.variance() / len(scores) ** 2
        return [Estimate(float(scores.mean()), left_out, doubled_variance=doubled)]


def _matches(corpus: Corpus, sample: Sample) -> tuple[Floats, Integers]:
    """Clipped matches by order and text, and the debts: matches that one other prompt supplies.

    A debt is the number (text × prompts + lender) × orders + order. They come sorted.
    """
    matches = np.zeros((_ORDERS, len(sample.data)))
    debts = array("q")
    for order, keys, texts in corpus.ngrams(_ORDERS):
        # A text's second "the" is matched only by another text's second "the".
        keys = keys + repeat_numbers(run_starts(keys, texts))
        ranking = keys.argsort(kind="stable")
        keys, texts = keys[ranking], texts[ranking]
        starts, sizes = runs_of(run_starts(keys))
        matches[order] += np.bincount(texts[np.repeat(sizes > 1, sizes)], None, len(sample.data))

        prompts = sample.prompts[texts]
        shares, share_sizes = runs_of(run_starts(keys, prompts))
        starts, sizes = runs_of(run_starts(keys[shares]))
        two = starts[sizes == 2]
        for ours, theirs in ((two, two + 1), (two + 1, two)):
            pairs = texts[shares[ours]] * sample.prompt_count + prompts[shares[theirs]]
            debts.frombytes((pairs[share_sizes[ours] == 1] * _ORDERS + order).tobytes())
    joined = np.frombuffer(debts, np.int64)
    joined.sort()
    return matches, joined


def _closest_other(lengths: Integers) -> Floats:
    """For each text, the nearest length among the others; the shorter of two equally near."""
    ranked = np.concatenate([[-np.inf], np.sort(lengths), [np.inf]])
    own = ranked.searchsorted(lengths)
    below, above = ranked[own - 1], ranked[own + 1]
    return np.where(lengths - below <= above - lengths, below, above)
