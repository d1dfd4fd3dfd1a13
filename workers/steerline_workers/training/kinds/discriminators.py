"""Trains Learning to Write's discriminators, and their weights (Holtzman et al. 2018)."""

import random
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize, softplus

from steerline.errors import invalid
from steerline_evaluators.controllers.reading import Passage, read
from steerline_evaluators.scorers.framing import Tokens
from steerline_workers.engine.model.discriminators import KINDS, Discriminators
from steerline_workers.training.data import Course, Lesson
from steerline_workers.training.kinds.learner import Batch, Learner
from steerline_workers.training.kinds.tuning import continued

_VECTOR_SIZE, _WRITTEN_AT_ONCE, _LEAST_TOKENS = 128, 48, 3
# A weight has far further to go than the other parameters, at the same learning rate.
_WEIGHT_PACE = 10
_SENTENCE_END = re.compile(r"[.!?。！？\n]\W*\Z")
# What a beam finds, and what else it could reach.
_WAYS = {"do_sample": False}, {"do_sample": True, "top_k": 4, "top_p": 1.0, "temperature": 1.0}


class _Contest(NamedTuple):
    """A prompt's real continuation, then the model's own."""

    prompt: Sequence[int]
    texts: list[Tokens]
    log_probs: list[list[float]]


class L2w(Learner):
    def prepare(self, course: Course) -> None:
        self._passages = _split(course.lessons)
        if len(self._passages) < 4:
            raise invalid(f"l2w needs 4 texts of {_LEAST_TOKENS} tokens or more to learn from")
        tokenizer = self.base.tokenizer
        table = self.model.get_input_embeddings().weight[: len(tokenizer)]
        pieces = tokenizer.backend_tokenizer.decode_batch([[each] for each in range(len(table))])
        closes = [bool(_SENTENCE_END.search(piece)) for piece in pieces]
        self.discriminators = Discriminators(_word_vectors(table), torch.tensor(closes))
        self.pace = nn.Parameter(torch.zeros(len(KINDS)))
        self._closes = closes

    def loss(self, batch: Batch) -> Tensor:
        for_scorers, for_weights = self._contests
        passages = _split(batch) or self._passages[:1]
        contests = random.choices(for_scorers, k=len(batch))
        with torch.autocast(self.model.device.type, enabled=False):
            real, fake = self._odds(passages, contests)
            # Ranking leaves the odds' level free, and a log-sigmoid depends on it.
            losses = [
                (softplus(bad - good) + softplus(-good) + softplus(bad)).mean()
                for good, bad in zip(real, fake, strict=True)
            ]
            return sum(losses, self._gap(random.choices(for_weights, k=len(batch))))

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        if not (passages := _split(batch)):
            return {}
        with torch.autocast(self.model.device.type, enabled=False):
            pairs = zip(KINDS, *self._odds(passages, self._contests[1]), strict=True)
        weights = {f"{name}_weight": w[None] for name, w in zip(KINDS, self._weights, strict=True)}
        return {f"{name}_accuracy": good > bad for name, good, bad in pairs} | weights

    def export(self) -> dict[str, Tensor]:
        self.discriminators.weights = self._weights
        tensors = dict(self.discriminators.state_dict())
        return tensors | {"vectors": tensors["vectors"].half()}

    @property
    def _weights(self) -> Tensor:
        self.pace.data.clamp_(min=0)
        return _WEIGHT_PACE * self.pace

    def _odds(
        self, passages: Sequence[Passage], contests: Sequence[_Contest]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each discriminator's for real texts and for its own kind of bad ones, cut anywhere."""
        prompts = [_prompt(each) for each in passages]
        real = [_cut(each.text) for each in passages]
        strangers = [random.choice(self._passages).text[: len(text)] for text in real]
        restated = [self._restated(*pair) for pair in zip(prompts, real, strict=True)]
        good, unrelated, entailed = (
            self.discriminators(prompts, each) for each in (real, strangers, restated)
        )
        prompts, real = [each.prompt for each in contests], [_cut(c.texts[0]) for c in contests]
        written = [
            random.choice(c.texts[1:])[: len(t)] for c, t in zip(contests, real, strict=True)
        ]
        human, machine = (self.discriminators(prompts, each) for each in (real, written))
        pairs = (human, machine), (good, entailed), (good, unrelated), (human, machine)
        return [a[:, at] for at, (a, _) in enumerate(pairs)], [
            b[:, at] for at, (_, b) in enumerate(pairs)
        ]

    def _restated(self, prompt: Sequence[int], text: Tokens) -> Tokens:
        """The text, and then an earlier sentence again with some of it left out or changed."""
        sentences: list[Tokens] = [[]]
        for token in (*prompt, *text):
            sentences[-1].append(token)
            if self._closes[token]:
                sentences.append([])
        (said,) = random.choices(sentences, [len(each) for each in sentences])
        again = [
            t if random.random() < 0.9 else random.choice(text)
            for t in said
            if random.random() < 0.85
        ]
        return [*text, self._closes.index(True) if any(self._closes) else text[-1], *again]

    def _gap(self, contests: Sequence[_Contest]) -> Tensor:
        """(f(real) − f(the model's best))² for each token, which teaches only the weights."""
        lengths = [len(_cut(each.texts[0])) for each in contests]
        cases = list(zip(contests, lengths, strict=True))
        with torch.no_grad():
            prompts = [each.prompt for each in contests for _ in each.texts]
            texts = [text[:length] for each, length in cases for text in each.texts]
            terms = logsigmoid(self.discriminators(prompts, texts)).view(len(cases), -1, len(KINDS))
        log_probs = terms.new_tensor([[sum(p[:n]) for p in each.log_probs] for each, n in cases])
        scores = log_probs + terms @ self._weights
        return ((scores[:, 0] - scores[:, 1:].amax(1)) / terms.new_tensor(lengths)).square().mean()

    @cached_property
    @torch.no_grad()
    def _contests(self) -> tuple[list[_Contest], list[_Contest]]:
        """For the discriminators, and apart from those, for the weights. The same on every run."""
        seed = self.card.training.seed
        contests: list[_Contest] = []
        chosen = random.Random(seed).sample(
            self._passages, min(self.params.samples, len(self._passages))
        )
        chosen.sort(key=lambda each: len(each.text))
        device = self.model.device
        with torch.random.fork_rng([] if device.type == "cpu" else [device]):
            torch.manual_seed(seed)
            for start in range(0, len(chosen), _WRITTEN_AT_ONCE):
                real = chosen[start : start + _WRITTEN_AT_ONCE]
                written = [continued(self.model, real, len(real[-1].text), **way) for way in _WAYS]
                contests += map(self._contest, zip(real, *written, strict=True))
        return [each for at, each in enumerate(contests) if at % 4], contests[::4]

    def _contest(self, passages: Sequence[Passage]) -> _Contest:
        length = len(passages[0].text)
        passages = [each._replace(text=each.text[:length]) for each in passages]
        log_probs = -read(self.model, passages).surprise.view(len(passages), length)
        return _Contest(_prompt(passages[0]), [each.text for each in passages], log_probs.tolist())


def _split(lessons: Sequence[Lesson]) -> list[Passage]:
    """A text with no source is the continuation of its own first quarter."""
    passages = [each.passage for each in lessons if len(each.passage.text) >= _LEAST_TOKENS]
    return [
        each if each.context else Passage(each.text[cut:], each.text[:cut])
        for each in passages
        for cut in [len(each.text) // 4 + 1]
    ]


def _prompt(passage: Passage) -> Sequence[int]:
    return passage.source or passage.context


def _cut(text: Tokens) -> Tokens:
    return text[: random.randint(min(2, len(text)), len(text))]


def _word_vectors(table: Tensor) -> Tensor:
    """The embeddings' main directions, evened out so that unrelated tokens have no cosine."""
    centred = table - table.mean(0)
    variances, directions = torch.linalg.eigh(centred.T @ centred)
    scaled = directions * variances.clamp_min(1e-6 * variances[-1]).rsqrt()
    return normalize(centred @ scaled[:, -_VECTOR_SIZE:]).half().float()
