"""Text to tokens, and tokens back to text one at a time."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import cast

from jinja2 import TemplateError
from tokenizers import decoders
from transformers import GenerationConfig, PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import bytes_to_unicode

from steerline.errors import invalid

# Scripts and punctuation that are written without spaces: Han, kana and the full-width forms.
UNSPACED = "\u2e80-\u312f\u3190-\u9fff\uf900-\ufaff\ufe30-\ufe4f\uff00-\uffef\U00020000-\U0003ffff"
is_unspaced = re.compile(f"[{UNSPACED}]").match

_BYTE_OF = {char: byte for byte, char in bytes_to_unicode().items()}
# A noncharacter, which Unicode keeps for a program's own use.
_MARK = "\ufdd0"
# Words too short to tell yet whether the spaces before them will be cleaned up.
_SHORT_LAST_WORDS = re.compile(r"( [^ ]{0,2})+\Z")


class Vocabulary:
    """A tokenizer, with the bytes that each token adds to a text.

    A text is the join of its tokens' bytes. That makes streaming exact, lets beams fork their
    texts freely, and lets word rules see just what the caller will see.
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerFast, config: GenerationConfig, logit_count: int
    ) -> None:
        self._tokenizer = tokenizer
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self.size = min(logit_count, len(tokenizer))
        self.has_chat_template = tokenizer.chat_template is not None
        self.joins_unspaced = isinstance(self._backend.decoder, decoders.WordPiece)
        is_lossless = isinstance(self._backend.decoder, decoders.ByteLevel)
        self._unknown = None if is_lossless else cast(int | None, tokenizer.unk_token_id)
        added = self._backend.get_added_tokens_decoder().items()
        self._specials = {token: each.content for token, each in added if each.special}
        self.pieces = self._read_pieces()
        self._cleans_up = tokenizer.clean_up_tokenization_spaces and not is_lossless
        self._strips_first_space = not self._backend.decode(self.plain(" a")).startswith(" ")

        ends = _listed(config.eos_token_id) or _listed(tokenizer.eos_token_id)
        if self.joins_unspaced:
            # Chinese GPT-2s end on [SEP], while their configs keep the English model's id.
            ends += _listed(tokenizer.sep_token_id)
        self.ends = sorted({token for token in ends if token < self.size})
        self.decoder_start: int | None = config.decoder_start_token_id
        self.forced_first = _listed(config.forced_bos_token_id)
        self.forced_last = _listed(config.forced_eos_token_id)

    @cached_property
    def textless(self) -> list[int]:
        """The tokens that end a text, or add nothing to it."""
        return [token for token, piece in enumerate(self.pieces) if not piece] + self.ends

    def encode(self, text: str, *, closed: bool) -> list[int]:
        """A prompt's tokens. One that is to be continued is not `closed` by an end mark."""
        encoding = self._backend.encode(text)
        tokens: list[int] = encoding.ids
        if all(encoding.special_tokens_mask):
            return []
        return tokens[:-1] if encoding.special_tokens_mask[-1] and not closed else tokens

    def framed(self, tokens: Sequence[int], *, closed: bool) -> list[int]:
        """Plain tokens, of which there may be none, with the marks that `encode` would add."""
        example = self._backend.encode("a")
        start = example.special_tokens_mask.index(0)
        closing = example.ids[start + example.special_tokens_mask.count(0) :] if closed else []
        return [*example.ids[:start], *tokens, *closing]

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where each token of a closed prompt lies in it."""
        return self._backend.encode(text).offsets

    def unreadable_word(self, text: str, tokens: Sequence[int]) -> str | None:
        """The first letters or digits that the model would see only as its unknown token."""
        if self._unknown is None or self._unknown not in tokens:
            return None
        encoding = self._backend.encode(text, add_special_tokens=False)
        places = zip(encoding.ids, encoding.offsets, strict=True)
        lost = (text[start:end].strip() for token, (start, end) in places if token == self._unknown)
        mark = self._backend.id_to_token(self._unknown)
        return next((part for part in lost if part != mark and any(map(str.isalnum, part))), None)

    def encode_chat(self, messages: Sequence[tuple[str, str]]) -> list[int]:
        """A conversation's tokens. A role marker inside a message stays plain text."""
        names = sorted(self._specials.values(), key=len, reverse=True)
        special = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")
        masked = [
            {"role": role, "content": special.sub(lambda m: _MARK.join(m[0]), text)}
            for role, text in messages
        ]
        try:
            rendered = self._tokenizer.apply_chat_template(
                masked, tokenize=False, add_generation_prompt=True
            )
        except TemplateError as error:
            raise invalid(f"messages: the model's chat template refused them: {error}") from None
        text = cast(str, rendered)
        if _MARK not in text:
            return self._marked(text)
        tokens: list[int] = []
        for index, part in enumerate(special.split(text)):
            is_marker = index % 2
            tokens += self._marked(part) if is_marker else self.plain(part.replace(_MARK, ""))
        return tokens

    def spell(self, word: str) -> tuple[int, ...]:
        """The tokens of a word in running text: after a space, where its script uses them."""
        tokens = self.plain(word)
        if tokens and not is_unspaced(word) and not self.pieces[tokens[0]].startswith(b" "):
            tokens = self.plain(f" {word}")
        return tuple(tokens)

    def append(self, before: str, pending: bytes, tokens: Sequence[int]) -> tuple[str, bytes]:
        """The characters that the last token completes, and the bytes of one that is still open.

        `before` is the preceding character, or empty at the start of a text.
        """
        piece = self.pieces[tokens[-1]]
        if before:
            drops_space = self.joins_unspaced and bool(is_unspaced(before))
        else:
            drops_space = self._strips_first_space and not any(self.pieces[t] for t in tokens[:-1])
        if drops_space:
            piece = piece.removeprefix(b" ")
        data = pending + piece
        text, used = codecs.utf_8_decode(data, "replace", False)
        return text, data[used:]

    def prefixes(self, tokens: Sequence[int]) -> Iterator[tuple[str, bytes]]:
        """The text and the open bytes before each token, and after the last."""
        text, pending = "", b""
        yield text, pending
        for end in range(1, len(tokens) + 1):
            added, pending = self.append(text[-1:], pending, tokens[:end])
            text += added
            yield text, pending

    def decode(self, tokens: Sequence[int]) -> str:
        *_, (text, pending) = self.prefixes(tokens)
        return text + pending.decode(errors="replace")

    def clean_up(self, text: str, *, finished: bool) -> str:
        """Removes the spaces before punctuation, for a tokenizer that asks for it as T5's does.

        Of an unfinished text, it returns only the part that later tokens cannot change.
        """
        if not self._cleans_up:
            return text
        settled = text if finished else _SHORT_LAST_WORDS.sub("", text)
        return self._tokenizer.clean_up_tokenization(settled)

    def _marked(self, text: str) -> list[int]:
        """Tokens with no marks added."""
        return self._backend.encode(text, add_special_tokens=False).ids

    def plain(self, text: str) -> list[int]:
        """Tokens with no marks added, and none recognised in the text."""
        self._backend.encode_special_tokens = True
        try:
            tokens = self._marked(text)
        finally:
            self._backend.encode_special_tokens = False
        if self._unknown is None:
            return tokens
        # A unigram model, such as T5's, has the marks among its own pieces and still finds them.
        return [self._unknown if token in self._specials else token for token in tokens]

    def _read_pieces(self) -> list[bytes]:
        # After another token, a decoder shows the space that it would strip at the start.
        anchor = self.plain("a")[-1]
        skip = len(self._backend.decode([anchor]))
        texts = self._backend.decode_batch([[anchor, token] for token in range(self.size)])
        return [self._piece(token, text[skip:]) for token, text in enumerate(texts)]

    def _piece(self, token: int, text: str) -> bytes:
        if "\ufffd" in text:
            name = self._backend.id_to_token(token) or ""
            if re.fullmatch("<0x[0-9A-F]{2}>", name):
                return bytes.fromhex(name[3:5])
            if all(char in _BYTE_OF for char in name):
                return bytes(_BYTE_OF[char] for char in name)
        if self.joins_unspaced and is_unspaced(text.removeprefix(" ")):
            text = text.removeprefix(" ")
        return text.encode()


def _listed(tokens: int | list[int] | None) -> list[int]:
    return [] if tokens is None else [tokens] if isinstance(tokens, int) else list(tokens)
