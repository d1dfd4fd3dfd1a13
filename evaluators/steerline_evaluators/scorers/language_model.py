"""Reads texts with a causal language model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from steerline_evaluators.scorers.framing import Row, Tokens
from steerline_evaluators.scorers.layers import Linear
from steerline_evaluators.scorers.network import Network
from steerline_evaluators.stats.jackknife import Floats, Integers
from steerline_evaluators.text.sentences import may_lack_space

# The logits of a block stay in the processor's cache, where those of a vocabulary would not.
_CPU_BLOCK_WORDS, _GPU_BLOCK_WORDS = 1024, 16384


class Reading(NamedTuple):
    """What the model made of each token of a text."""

    tokens: Integers
    log_probs: Floats
    predictions: Integers
    """The likeliest token at each place."""
    cosine_sum: float
    """Over all ordered pairs of two of the text's last hidden states."""

    @property
    def nbytes(self) -> int:
        return 3 * self.tokens.nbytes


class _Window(NamedTuple):
    text: int
    row: Row
    first: int
    """The first token to score. Those before it are context."""
    place: int
    """Of that token, among the scored tokens of all texts."""


class LanguageModel(Network):
    loader = transformers.AutoModelForCausalLM

    @torch.inference_mode()
    def prepare(self) -> None:
        names = self.tokenizer
        starts = (names.bos_token_id, names.cls_token_id, names.eos_token_id)
        self._start: int = next((token for token in starts if token is not None), -1)
        head = self.model.get_output_embeddings()
        size = _CPU_BLOCK_WORDS if self.device.type == "cpu" else _GPU_BLOCK_WORDS
        self._blocks = {
            first: Linear(weight, None if head.bias is None else head.bias[first : first + size])
            for first, weight in zip(
                range(0, len(head.weight), size), head.weight.split(size), strict=True
            )
        }
        probe = torch.arange(4, device=self.device)[None]
        ours = head(self.model.base_model(probe).last_hidden_state)
        is_plain = torch.allclose(ours, self.model(probe).logits, atol=1e-3)
        if self._start < 0 or self.model.config.is_encoder_decoder or not is_plain:
            raise ValueError("it is not a decoder-only model with a start token and plain logits")

    @torch.inference_mode()
    def read(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        """Reads the second text of each pair, after the first, which may be empty."""
        return self.memory.recall(self._read, pairs)

    @torch.inference_mode()
    def last_states(self, texts: Sequence[Tokens]) -> list[NDArray[np.float32]]:
        """The hidden state of each text's last token. Each must fit the context."""
        return self.memory.recall(self._last_states, [tuple(tokens) for tokens in texts])

    @torch.inference_mode()
    def token_cosines(self, tokens: Tokens) -> NDArray[np.float32]:
        """The cosine between the last hidden states of each two tokens."""
        windows = list(self._windows(0, [self._start, *tokens], 1, 0))
        states = dict(self.states([window.row for window in windows]))
        units = normalize(torch.cat([states[i][each.first :] for i, each in enumerate(windows)]))
        return (units @ units.T).clamp(-1, 1).cpu().numpy()

    def _last_states(self, texts: list[tuple[int, ...]]) -> list[NDArray[np.float32]]:
        rows = [Row(list(tokens)) for tokens in texts]
        found = {index: states[-1].clone() for index, states in self.states(rows)}
        return [found[index].cpu().numpy() for index in range(len(rows))]

    def _read(self, pairs: list[tuple[str, str]]) -> Iterator[Reading]:
        # Tokenized as one, since a text may go on with the word or space that ends its prompt.
        whole = [prompt + self._gap(prompt, text) + text for prompt, text in pairs]
        encodings = self.backend.encode_batch(whole, add_special_tokens=False)
        windows: list[_Window] = []
        scored: Tokens = []
        edges = [0]
        for text, ((prompt, _), encoding) in enumerate(zip(pairs, encodings, strict=True)):
            given = sum(end <= len(prompt) for _, end in encoding.offsets) if prompt else 0
            windows += self._windows(text, [self._start, *encoding.ids], given + 1, len(scored))
            scored += encoding.ids[given:]
            edges.append(len(scored))
        tokens = np.array(scored, np.int64)
        log_probs, predictions, unit_sums = self._score(windows, tokens, len(pairs))
        for text, squared_sum in enumerate(unit_sums.square().sum(1).tolist()):
            part = slice(edges[text], edges[text + 1])
            columns = tokens[part].copy(), log_probs[part].copy(), predictions[part].copy()
            yield Reading(*columns, squared_sum - len(columns[0]))

    def _gap(self, prompt: str, text: str) -> str:
        """The space that a table may have trimmed: "cat" + "sat" needs one, "cat" + "s" not."""
        if not may_lack_space(prompt, text):
            return ""
        last, first = prompt.rsplit(maxsplit=1)[-1], text.split(maxsplit=1)[0]
        joined, apart = self.encode([f" {last}{first}", f" {last} {first}"])
        return "" if len(joined) < len(apart) else " "

    def _windows(self, text: int, tokens: Tokens, first: int, place: int) -> Iterator[_Window]:
        """Each token is scored once, and past the first window has half a context before it."""
        while first < len(tokens):
            end = min(max(self.context, first + self.context // 2), len(tokens))
            start = max(end - self.context, 0)
            yield _Window(text, Row(tokens[start:end]), first - start, place)
            first, place = end, place + end - first

    def _score(
        self, windows: list[_Window], tokens: Integers, texts: int
    ) -> tuple[Floats, Integers, Tensor]:
        targets = torch.from_numpy(tokens).to(self.device)
        log_probs, predictions = torch.empty_like(targets).float(), torch.empty_like(targets)
        unit_sums = log_probs.new_zeros(texts, self._blocks[0].weight.shape[1])
        for chosen, arguments in self.batches([window.row for window in windows]):
            # No mask: causal attention never sees the padding on the right.
            batch = self.model.base_model(arguments["input_ids"]).last_hidden_state
            before: list[Tensor] = []
            places: list[int] = []
            for (text, row, first, place), states in zip(
                map(windows.__getitem__, chosen), batch, strict=True
            ):
                before.append(states[first - 1 : len(row.tokens) - 1])
                places += range(place, place + len(row.tokens) - first)
                unit_sums[text] += normalize(states[first : len(row.tokens)]).sum(0)
            where = torch.tensor(places, device=self.device)
            log_probs[where], predictions[where] = self._predict(torch.cat(before), targets[where])
        return log_probs.cpu().double().numpy(), predictions.cpu().numpy(), unit_sums

    def _predict(self, states: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each target's log-probability, and the likeliest token."""
        chosen = states.new_zeros(len(states))
        best, likeliest = torch.full_like(chosen, -torch.inf), torch.zeros_like(targets)
        totals = []
        for first, block in self._blocks.items():
            logits = block(states)
            columns = (targets - first).clamp(0, logits.shape[1] - 1)
            chosen = logits.gather(1, columns[:, None])[:, 0].where(targets >= first, chosen)
            top = logits.amax(1)
            # argmax is slow, so it runs only where a block has a new best.
            better = (top > best).nonzero()[:, 0]
            likeliest[better], best[better] = first + logits[better].argmax(1), top[better]
            totals.append(logits.sub_(top[:, None]).exp_().sum(1).log_() + top)
        return chosen - torch.stack(totals).logsumexp(0), likeliest
