"""Maximum mutual information (Li et al. 2016): the anti-language-model rule, and reranking."""

from collections.abc import Generator, Hashable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import Output
from steerline_evaluators.controllers.reading import last_lines
from steerline_workers.engine.model.whole import Text, WholePass, in_passes
from steerline_workers.engine.tracks import Guide, Track, View
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.base import Control, Group, GroupControl, Stage
from steerline_workers.methods.nucleus import Nucleus
from steerline_workers.methods.template import Template
from steerline_workers.methods.trained import Reranker, slice_tokens

_PLAUSIBLE = methods_pb2.Sample(top_p=0.9)


class Mmi(GroupControl[methods_pb2.Mmi]):
    """log p(token | prompt) − λ·log p(token | empty prompt), for the first γ tokens."""

    params_type = methods_pb2.Mmi
    stage = Stage.ADD

    def prepare(self) -> None:
        request, own = self.request, self.request.view
        view = View(own.model, own.prefixes, own.adapters, own.code, own.source_end)
        self._guide = Guide(view, self._empty_prompt())
        self._guide.owns_source = True
        self._guide.horizon = self.params.first_tokens + len(request.vocabulary.forced_first)
        request.guides.append(self._guide)

    @property
    def parts(self) -> Sequence[Control[Any]]:
        """It lifts the rarest tokens most, and together they would win most draws."""
        return [Nucleus(_PLAUSIBLE, self.request), self] if self.request.is_sampled else [self]

    @property
    def batch_key(self) -> Hashable:
        return self._guide.model

    @classmethod
    def adjust_group(cls, group: Group[Self], scores: Tensor) -> Tensor:
        model = group.methods[0]._guide.model
        size, ends = model.vocabulary.size, model.vocabulary.ends
        early = [
            (span, method)
            for span in group.spans
            for method in [group.methods[span.start]]
            if len(group.rows[span.start].tokens) < method._guide.horizon
        ]
        if early:
            states = torch.cat([method._guide.states for _, method in early])
            generic = model.output_layer(states)[:, :size].log_softmax(1)
            lines = upload(
                [n for span, _ in early for n in range(span.start, span.stop)], model.device
            )
            weights = group.column(lambda method: -method.params.weight)[lines]
            scores[:, :size].index_add_(0, lines, generic.mul_(weights))
        if any(method.params.length_bonus for method in group.methods):
            bonus = group.column(lambda method: method.params.length_bonus)
            scores += bonus
            for end in ends:
                scores[:, end] -= bonus[:, 0]
        return scores

    def _empty_prompt(self) -> list[int]:
        request, vocabulary = self.request, self.request.vocabulary
        if request.is_chat:
            return vocabulary.encode_chat([("user", "")])
        closed = request.view.model.has_encoder
        templates = [each for each in request.controls if isinstance(each, Template)]
        tokens = vocabulary.encode(templates[0].rewrite("") if templates else "", closed=closed)
        tokens = tokens or vocabulary.framed([], closed=closed)
        if tokens or request.view.source_end is not None:
            return tokens
        if not vocabulary.ends:
            raise invalid(f"mmi: {request.view.model.name} has no mark with which to open a text")
        # An end mark is what comes before a text in such a model's training.
        return vocabulary.ends[:1]


class MmiRerank(Reranker[methods_pb2.MmiRerank]):
    """(1 − λ)·log p(text | prompt) + λ·log p(prompt | text) + γ·length."""

    params_type = methods_pb2.MmiRerank

    def prepare(self) -> None:
        # It reads texts and not tokens, so its vocabulary may be any.
        self._view = self.controller.alone()
        model, training = self._view.model, self.card.training
        source = model.vocabulary.plain(last_lines(self.request.text, training.backward.lines))
        if not source:
            raise invalid(f"the prompt holds nothing that {self.controller.name} can read")
        # Cut as it was in training.
        is_whole, source = len(source) <= training.max_tokens, source[: training.max_tokens]
        if model.has_encoder:
            self._guessed = model.vocabulary.framed(source, closed=is_whole)
        else:
            self._guessed = source + [self.card.source_end] * is_whole
        model.require_embedded(self._guessed)

    def rank(self, outputs: Sequence[Output]) -> Generator[None, None, list[Output]]:
        params, tracks = self.params, {each.text: self._track(each.text) for each in outputs}
        backward: dict[str, float] = {}
        size = slice_tokens(self.request.device)
        for texts in in_passes(list(tracks), lambda text: self._text(tracks[text]), size):
            log_probs = yield from self._log_probs([tracks[text] for text in texts])
            backward.update(zip(texts, log_probs, strict=True))
            yield
        for output in outputs:
            shares = {
                "text given prompt": (1 - params.weight) * output.log_prob,
                "prompt given text": params.weight * backward[output.text],
                "length": params.length_bonus * len(output.token_ids),
            }
            output.score = sum(shares.values())
            del output.findings[:]
            for name, share in shares.items():
                if share:
                    output.findings.add(name=name, value=share)
        return sorted(outputs, key=lambda output: -output.score)

    def _track(self, text: str) -> Track:
        model, most = self._view.model, self.card.training.max_tokens
        tokens = model.vocabulary.plain(text.strip())
        kept = tokens[:most] if model.has_encoder else tokens[-most:]
        return Track(self._view, model.vocabulary.framed(kept, closed=model.has_encoder))

    def _text(self, track: Track) -> Text:
        return Text([*track.opening, *self._guessed[:-1]], adapters=self._view.adapters)

    def _log_probs(self, tracks: Sequence[Track]) -> Generator[None, None, list[float]]:
        model, count = self._view.model, len(self._guessed)
        encoded: list[Tensor] = []
        if model.has_encoder:
            # An encoder takes only a length from the slots.
            sources = [t.feed(t.source_tokens, np.empty_like(t.source_tokens)) for t in tracks]
            encoded = yield from model.encode(sources)
        with torch.inference_mode():
            whole = WholePass(model, [self._text(track) for track in tracks], encoded)
            states = torch.cat([each[-count:] for each in whole.states().split(whole.lengths)])
            targets = upload(self._guessed * len(tracks), model.device)[:, None]
            picked = model.output_layer(states).log_softmax(1).gather(1, targets)
        totals: list[float] = picked.view(len(tracks), -1).sum(1).tolist()
        return totals
