"""Reads texts on a stock model under prefixes and codes. Training and scoring both do."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    DynamicCache,
    EncoderDecoderCache,
)
from transformers.modeling_outputs import BaseModelOutput

from steerline_evaluators.scorers.framing import Tokens

# Room in a context for a label's code, and for special tokens.
SPARE_TOKENS = 24


def loader_for(config: Any, *, classifies: bool) -> Any:
    if classifies:
        return AutoModel
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


class Passage(NamedTuple):
    text: Tokens
    context: Sequence[int] = ()
    """What the decoder reads before the text. It is not scored."""
    source: Sequence[int] = ()
    """What an encoder reads."""

    def opened_by(self, code: Tokens) -> "Passage":
        if self.source:
            return self._replace(source=[*code, *self.source])
        return self._replace(context=[*code, *self.context])


class Reading(NamedTuple):
    """A place is scored if the token after it belongs to the text."""

    states: Tensor
    """The last layer's, [passages, places, size]."""
    scored: Tensor
    """[passages, places]."""
    logits: Tensor
    """[scored places, vocabulary]."""
    targets: Tensor

    @property
    def surprise(self) -> Tensor:
        """Each scored token's negative log-likelihood."""
        return cross_entropy(self.logits, self.targets, reduction="none")

    def means(self, values: Tensor) -> Tensor:
        """By passage, of a value for each scored token."""
        table = values.new_zeros(self.scored.shape).masked_scatter(self.scored, values)
        return table.sum(1) / self.scored.sum(1).clamp_min(1)


def read(
    model: Any,
    passages: Sequence[Passage],
    prefixes: Tensor | None = None,
    hidden: float = 0,
    encoded: Tensor | None = None,
) -> Reading:
    """`prefixes` has one for each passage. Attention cannot see a `hidden` share of the tokens.

    `encoded` stands in for the encoder's output.
    """
    tokens, present = padded([[*each.context, *each.text] for each in passages], model.device)
    starts = torch.tensor([len(each.context) for each in passages], device=model.device)
    scored = present & (torch.arange(tokens.shape[1], device=model.device) >= starts[:, None])
    scored = scored[:, 1:]

    cache: Any = None
    slots = 0 if prefixes is None else prefixes.shape[4]
    if prefixes is not None:
        cache = DynamicCache([tuple(layer.unbind(1)) for layer in prefixes.unbind(2)])
    seen = torch.ones(len(tokens), slots + scored.shape[1], dtype=torch.bool, device=model.device)
    if hidden:
        seen[:, slots:] = torch.rand(scored.shape) >= hidden
    inputs: dict[str, Any] = {"input_ids": tokens[:, :-1], "attention_mask": seen}
    if model.config.is_encoder_decoder:
        inputs = {f"decoder_{name}": value for name, value in inputs.items()}
        sources = padded([each.source for each in passages], model.device)
        inputs["input_ids"], inputs["attention_mask"] = sources
        inputs["encoder_outputs"] = None if encoded is None else BaseModelOutput(encoded)
        cache = None if cache is None else EncoderDecoderCache(cache, DynamicCache())

    states: list[Tensor] = []

    def keep_scored(_: Any, arguments: tuple[Tensor]) -> Tensor:
        states.append(arguments[0])
        return arguments[0][scored]

    with model.get_output_embeddings().register_forward_pre_hook(keep_scored):
        logits = model(**inputs, cache=cache, use_cache=cache is not None).logits
    return Reading(states[0], scored, logits.float(), tokens[:, 1:][scored])


def mean_states(model: Any, texts: Sequence[Tokens]) -> Tensor:
    """What a classifier's head reads. At unit length, as a first token's state is huge."""
    tokens, present = padded(texts, model.device)
    body = model.get_encoder() if model.config.is_encoder_decoder else model
    states = normalize(body(tokens, attention_mask=present).last_hidden_state.float(), dim=2)
    return mean_present(states, present)


def mean_rows(table: Tensor, texts: Sequence[Tokens]) -> Tensor:
    """For each text, the mean of its tokens' rows."""
    tokens, present = padded(texts, table.device)
    return mean_present(table[tokens], present)


def mean_present(vectors: Tensor, present: Tensor) -> Tensor:
    """Each padded line's mean, over the places that are its own."""
    return (vectors * present[..., None]).sum(1) / present.sum(1, keepdim=True)


def last_lines(source: str, count: int) -> str:
    """What a backward model guesses."""
    return "\n".join([line for line in source.strip().splitlines() if line.strip()][-count:])


def padded(lines: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """The lines as a table, and which of its places are theirs."""
    width = max(2, *map(len, lines))
    table = torch.tensor([[*line, *[-1] * (width - len(line))] for line in lines], device=device)
    return table.clamp_min(0), table >= 0


class Encoder:
    """Gives a text the tokens that the engine gives it as a prompt."""

    def __init__(self, tokenizer: Any) -> None:
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True
        example = self._backend.encode("a")
        place = example.special_tokens_mask.index(0)
        self.opening: Tokens = example.ids[:place]
        self.closing: Tokens = example.ids[place + example.special_tokens_mask.count(0) :]
        ends = tokenizer.eos_token_id, tokenizer.sep_token_id
        self.end: int | None = next((token for token in ends if token is not None), None)

    def plain(self, texts: Sequence[str]) -> list[Tokens]:
        # Some systems save an accent apart from its letter, which no model was trained on.
        composed = [unicodedata.normalize("NFC", text) for text in texts]
        return [each.ids for each in self._backend.encode_batch_fast(composed, False, False)]

    def placed(self, text: str) -> tuple[Tokens, list[tuple[int, int]]]:
        """A composed text's tokens, and where each lies in it."""
        encoding = self._backend.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def opened(self, tokens: Tokens) -> Tokens:
        return [*self.opening, *tokens]

    def closed(self, tokens: Tokens) -> Tokens:
        return [*self.opening, *tokens, *self.closing]

    def classified(self, tokens: Tokens, config: Any) -> Tokens:
        """A decoder's text is left open, as it is while PPLM steers it."""
        is_decoder = (
            not config.is_encoder_decoder and type(config) not in MODEL_FOR_MASKED_LM_MAPPING
        )
        return self.opened(tokens) if is_decoder else self.closed(tokens)
