"""Summarisers that are steered by extracts of the source: CTRLsum and GSum.

Each also learns a tagger, one layer on its own encoder, which picks the extracts for a request that
brings none.
"""

import json
import unicodedata
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from steerline.errors import invalid
from steerline_evaluators.controllers.files import HEAD_BIAS, HEAD_WEIGHT, SUMMARIES
from steerline_evaluators.controllers.reading import Passage, Reading, padded, read
from steerline_evaluators.scorers.framing import Tokens
from steerline_workers.engine.model.inserts import (
    Attend,
    Attention,
    GuidanceLayers,
    blocks_of,
    followed,
    self_attention_ends,
    tag_logits,
)
from steerline_workers.guidance import extracts, keywords
from steerline_workers.guidance.document import Document, Span, Word
from steerline_workers.training.data import Course, Lesson
from steerline_workers.training.kinds.learner import Batch, Learner
from steerline_workers.training.plan import kind_of

_MOST_SAMPLED, _CALIBRATING, _MOST_ARCHIVED = 1000, 8, 10_000
# About one word in twenty is wanted.
_FIRST_LOG_ODDS = -3.0
# CTRLsum's tagger reads a source without its keywords, which takes another pass of the encoder.
_TAGGED_ONE_IN = 4


class _Case(NamedTuple):
    passage: Passage
    source: Document
    spans: list[Span]
    """Of the source's tokens."""
    reference: Document


class _Summariser(Learner):
    def prepare(self, course: Course) -> None:
        if not self.base.has_encoder:
            training = self.card.training
            raise invalid(f"{kind_of(training)} needs BART or T5, and got {training.model}")
        self.head = nn.Linear(self.model.config.hidden_size, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.constant_(self.head.bias, _FIRST_LOG_ODDS)

    def export(self) -> dict[str, Tensor]:
        return {HEAD_WEIGHT: self.head.weight, HEAD_BIAS: self.head.bias}

    def _case(self, lesson: Lesson, source: str) -> _Case:
        """Extracts come only from the part of a source that the model reads."""
        encoder, most = self.base.encoder, self.card.training.max_tokens
        source = unicodedata.normalize("NFC", source)
        tokens, spans = encoder.placed(source)
        tokens, spans = tokens[:most], spans[:most]
        edges = [(0, 0)] * len(encoder.opening), [(0, 0)] * len(encoder.closing)
        return _Case(
            lesson.passage._replace(source=encoder.closed(tokens)),
            Document(source[: spans[-1][1]]),
            [*edges[0], *spans, *edges[1]],
            Document(unicodedata.normalize("NFC", lesson.example.text)),
        )

    def _encode(self, lines: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        tokens, present = padded(lines, self.model.device)
        return self.model.get_encoder()(tokens, attention_mask=present).last_hidden_state, present

    def _tagging(
        self, states: Tensor, cases: Sequence[_Case], wanted: Sequence[Collection[Word]]
    ) -> Tensor:
        """The tagger's loss on each token of a word."""
        marks = [
            [int(word in own) if word else -1 for word in case.source.words_of(case.spans)]
            for case, own in zip(cases, wanted, strict=True)
        ]
        targets, counted = padded(marks, states.device)
        logits = tag_logits(states, self.head.weight, self.head.bias)[counted]
        return binary_cross_entropy_with_logits(logits, targets[counted].float(), reduction="none")


class Ctrlsum(_Summariser):
    """He et al. 2020."""

    def prepare(self, course: Course) -> None:
        super().prepare(course)
        step = -(-len(course.lessons) // _MOST_SAMPLED)
        _, found = self._studied(course.lessons[::step])
        self.card.keyword_counts[:] = keywords.counts_by_length(map(len, found))

    def loss(self, batch: Batch) -> Tensor:
        cases, found = self._studied(batch)
        kept = [keywords.thinned(own) if self.params.dropout else own for own in found]
        few = slice(None, None, _TAGGED_ONE_IN)
        return _total(self._read(cases, kept).surprise, self._tag(cases[few], found[few]))

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        cases, found = self._studied(batch)
        return {"surprise": self._read(cases, found).surprise, "tagging": self._tag(cases, found)}

    def _studied(self, batch: Batch) -> tuple[list[_Case], list[dict[Word, int]]]:
        cases = [self._case(each, keywords.escaped(each.example.source)) for each in batch]
        most = self.params.sentences
        return cases, [keywords.shared_keywords(c.source, c.reference, most) for c in cases]

    def _read(self, cases: Sequence[_Case], kept: Sequence[Collection[Word]]) -> Reading:
        encoder, context = self.base.encoder, self.base.context
        codes = encoder.plain([keywords.code_of(keywords.grouped(own)) for own in kept])
        passages = [case.passage.opened_by(code) for case, code in zip(cases, codes, strict=True)]
        return read(self.model, [each._replace(source=each.source[:context]) for each in passages])

    def _tag(self, cases: Sequence[_Case], found: Sequence[Collection[Word]]) -> Tensor:
        return self._tagging(self._encode([case.passage.source for case in cases])[0], cases, found)


class Gsum(_Summariser):
    """Dou et al. 2021."""

    def prepare(self, course: Course) -> None:
        super().prepare(course)
        self.params.count = self.params.count or (6 if self.params.guidance == "keywords" else 3)
        blocks, size = blocks_of(self.model.get_decoder()), self.model.config.hidden_size
        config = self.model.config
        heads = getattr(config, "decoder_attention_heads", config.num_attention_heads)
        width = getattr(config, "d_kv", size // heads) * heads
        self.inserts = GuidanceLayers(size, heads, width, len(blocks))
        with torch.no_grad():
            states, present = self._encode(
                [e.passage.source for e in course.lessons[:_CALIBRATING]]
            )
            for top in (self.inserts.source_top, self.inserts.guidance_top):
                top.calibrate(states[present])
            for attention, block in zip(self.inserts.attentions, blocks, strict=True):
                _start_as_cross_attention(attention, block, width // heads)
        self._archive = None
        if self.params.guidance == "summaries":
            texts = dict.fromkeys(each.example.text for each in course.lessons)
            self._archive = extracts.Archive(list(texts)[:_MOST_ARCHIVED])

    def loss(self, batch: Batch) -> Tensor:
        return _total(*self.measure(batch).values())

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        cases = [self._case(each, each.example.source) for each in batch]
        guidance, marked = zip(*map(self._oracle, cases), strict=True)
        sources, present = self._encode([case.passage.source for case in cases])
        reading = self.read([case.passage for case in cases], sources, present, guidance)
        figures = {"surprise": reading.surprise}
        return figures | (
            {} if self._archive else {"tagging": self._tagging(sources, cases, marked)}
        )

    def read(
        self,
        passages: Sequence[Passage],
        sources: Tensor,
        present: Tensor,
        guidance: Sequence[Tokens],
    ) -> Reading:
        inserts = self.inserts
        states, is_guidance = self._encode(guidance)
        seen = is_guidance[:, None, None]
        states = inserts.guidance_top.encode(states, seen)
        changes = [
            partial(_attended, each, partial(each.remember(states).attend, seen))
            for each in inserts.attentions
        ]
        encoded = inserts.source_top.encode(sources, present[:, None, None])
        with followed(
            list(zip(self_attention_ends(self.model.get_decoder()), changes, strict=True))
        ):
            return read(self.model, passages, encoded=encoded)

    def export(self) -> dict[str, Tensor]:
        tensors = super().export() | self.inserts.export()
        if self._archive:
            content = json.dumps(self._archive.summaries, ensure_ascii=False).encode()
            tensors[SUMMARIES] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
        return tensors

    def _oracle(self, case: _Case) -> tuple[Tokens, list[Word]]:
        kind, count, encoder = self.params.guidance, self.params.count, self.base.encoder
        marked: list[Word] = []
        if self._archive:
            parts = self._archive.nearest(case.reference.text, count)
        else:
            parts, marked = extracts.oracle(kind, case.source, case.reference, count)
        (tokens,) = encoder.plain([extracts.joined(parts)])
        return encoder.closed(tokens[: self.card.training.max_tokens]), marked


def _attended(attention: Attention, attend: Attend, states: Tensor) -> Tensor:
    added: Tensor = attention(states, attend)
    return states + added


def _start_as_cross_attention(attention: Attention, block: Any, head_size: int) -> None:
    """At half its strength. A new layer would need far more data to learn how to copy a word."""
    if hasattr(block, "encoder_attn"):
        stock, scale = block.encoder_attn, 1.0
        layers = stock.q_proj, stock.k_proj, stock.v_proj, stock.out_proj
        attention.gain.fill_(block.self_attn_layer_norm.weight.square().mean().sqrt())
    else:
        # T5 does not scale its scores.
        stock, scale = block.layer[1].EncDecAttention, head_size**0.5
        layers = stock.q, stock.k, stock.v, stock.o
        attention.gain.copy_(block.layer[1].layer_norm.weight)
    own = attention.query, attention.remember.key, attention.remember.value, attention.output
    for ours, theirs, factor in zip(own, layers, (scale, 1, 1, 0.5), strict=True):
        ours.weight.copy_(factor * theirs.weight)
        ours.bias[:] = 0 if theirs.bias is None else factor * theirs.bias


def _total(*losses: Tensor) -> Tensor:
    return torch.stack([each.sum() / max(len(each), 1) for each in losses]).sum()
