"""A stock transformers model in float32, and a text in progress on it."""

import codecs
import copy
import re
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import transformers
from tokenizers.decoders import WordPiece
from transformers.convert_slow_tokenizer import bytes_to_unicode

CHINESE = "\u3000-\u9fff\uff00-\uffef"
BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}


class Stock:
    def __init__(self, name):
        config = transformers.AutoConfig.from_pretrained(name)
        self.has_encoder = config.is_encoder_decoder
        loader = "AutoModelForSeq2SeqLM" if self.has_encoder else "AutoModelForCausalLM"
        self.model = getattr(transformers, loader).from_pretrained(name, dtype=torch.float32)
        self.model.eval().requires_grad_(False)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.is_bert = isinstance(self.tokenizer.backend_tokenizer.decoder, WordPiece)
        # A checkpoint's own taste in decoding is dropped, and only its special tokens are kept.
        settings = self.model.generation_config.to_diff_dict()
        self.special = self.model.generation_config = transformers.GenerationConfig(
            **{key: value for key, value in settings.items() if key.endswith("_token_id")}
        )
        self.end = self.special.eos_token_id

    def encode(self, prompt):
        tokens = self.tokenizer.encode(prompt)
        # [SEP] would say that the text is over.
        return tokens[:-1] if self.is_bert else tokens

    def spell(self, word):
        spaced = word if re.match(f"[{CHINESE}]", word) else f" {word}"
        return tuple(self.tokenizer.encode(spaced, add_special_tokens=False))

    def bytes_of(self, token):
        """Exact for a token that holds part of a character."""
        text = self.tokenizer.backend_tokenizer.decode([token])
        name = self.tokenizer.convert_ids_to_tokens(token)
        return bytes(BYTE_OF[each] for each in name) if "\ufffd" in text else text.encode()

    def unfinished(self, tokens):
        """The bytes of a last character that the tokens only begin."""
        data = b"".join(map(self.bytes_of, tokens))
        return data[codecs.utf_8_decode(data, "replace", False)[1] :]

    def shown(self, prompt, tokens):
        """As `decode`, without such a character."""
        cut = self.unfinished(tokens).decode(errors="replace")
        return self.decode(prompt, tokens).removesuffix(cut)

    def decode(self, prompt, tokens):
        """What `tokens` add to the prompt's text."""
        decode = self.tokenizer.backend_tokenizer.decode
        if not self.is_bert:
            return self.tokenizer.decode(list(tokens), skip_special_tokens=True)
        before, whole = (
            re.sub(f"(?<=[{CHINESE}]) | (?=[{CHINESE}])", "", decode(ids))
            for ids in (prompt, [*prompt, *tokens])
        )
        return whole[len(before) :] if prompt else whole.removeprefix("##")

    def start(self, prompt, opening=None, prefix=None):
        """The model reads the `opening`, which is the prompt with what controllers add."""
        ids, past = torch.tensor([opening or prompt]), None
        if prefix is not None:
            past = transformers.DynamicCache([tuple(each[:, None]) for each in prefix.unbind(1)])
        if self.has_encoder:
            source = self.model.get_encoder()(ids)
            if past:
                past = transformers.EncoderDecoderCache(past, transformers.DynamicCache())
            return Text(self, prompt, self.special.decoder_start_token_id, past, source=source)
        if ids.numel() == 1:
            return Text(self, prompt, int(ids), past)
        read = self.model.base_model(ids[:, :-1], cache=past, use_cache=True)
        return Text(self, prompt, int(ids[0, -1]), read.cache, tuple(read.last_hidden_state[0]))


@dataclass(frozen=True)
class Text:
    """Extending a text leaves it as it was."""

    stock: Stock
    prompt: list
    last: int
    past: object = None
    """The cache of all but the last token."""
    states: tuple = ()
    """The last layer's output for all but the last token."""
    source: object = None
    tokens: tuple = ()
    log_prob: float = 0.0
    norms: object = 0.0
    """PPLM's running maximum for each layer."""

    def read(self, past):
        """The model's output for the last token. It adds that token to `past`."""
        ids, stock = torch.tensor([[self.last]]), self.stock
        inputs = {"input_ids": ids}
        if stock.has_encoder:
            inputs = {"decoder_input_ids": ids, "encoder_outputs": self.source}
        return stock.model(**inputs, cache=past, use_cache=True, output_hidden_states=True)

    @cached_property
    def output(self):
        return self.read(fork(self.past))

    @property
    def logits(self):
        return self.output.logits[0, -1]

    @property
    def state(self):
        key = "decoder_hidden_states" if self.stock.has_encoder else "hidden_states"
        return self.output[key][-1][0, -1]

    def extend(self, token, norms):
        return replace(
            self,
            last=token,
            past=self.output.cache,
            states=(*self.states, self.state),
            tokens=(*self.tokens, token),
            log_prob=self.log_prob + float(self.logits.log_softmax(0)[token]),
            norms=norms,
        )


def own_layers(cache):
    """The layers of the decoder's self-attention cache."""
    return getattr(cache, "self_attention_cache", cache).layers


def fork(cache):
    """A cache that grows apart from this one. Tensors are shared, as none changes in place."""
    forked = copy.copy(cache)
    if hasattr(cache, "self_attention_cache"):
        forked.self_attention_cache = fork(cache.self_attention_cache)
    elif cache is not None:
        forked.layers = [copy.copy(layer) for layer in cache.layers]
    return forked
