"""CTRLsum, GSum and CoCon on stock models, from their formulas and a controller's tensors.

Only the picking of words from a text is the product's own, and is tested apart.
"""

import json
from contextlib import ExitStack
from dataclasses import dataclass, replace

import torch
from torch.nn.functional import gelu, linear

from steerline_workers.guidance import extracts, keywords
from steerline_workers.guidance.document import Document
from tests.oracles.stock import Text


def unit(states):
    return states / (states.square().mean(-1, keepdim=True) + 1e-6).sqrt()


class Layers:
    """The tensors under one name."""

    def __init__(self, file, name, heads):
        self._file, self._name, self._heads = file, name, heads

    def __getitem__(self, name):
        return self._file.tensors[f"inserts.{self._name}.{name}"]

    def part(self, name):
        return Layers(self._file, f"{self._name}.{name}", self._heads)

    def linear(self, name, states):
        return linear(states, self[f"{name}.weight"], self[f"{name}.bias"])

    def keys_and_values(self, states):
        return torch.stack([self.linear(name, states) for name in ("key", "value")])

    def attend(self, states, memory, biases=0):
        queries = self.linear("query", unit(states) * self["gain"])
        q, k, v = (
            each.unflatten(1, (self._heads, -1)).transpose(0, 1) for each in (queries, *memory)
        )
        weights = (q @ k.mT / q.shape[2] ** 0.5 + biases).softmax(2)
        return self.linear("output", (weights @ v).transpose(0, 1).flatten(1))

    def standard(self, states):
        return unit((states - self["mean"]) / self["spread"])

    def own_memory(self, states):
        return self.part("attention.remember").keys_and_values(self.standard(states))

    def block(self, states, memory, biases=0):
        attended = self.part("attention").attend(self.standard(states), memory, biases)
        states = states + self["spread"] * attended
        hidden = gelu(self.linear("wide", self.standard(states)))
        return states + self["spread"] * self.linear("narrow", hidden)


def after(module, change):
    """`change` gets and gives the states of the one text, [tokens, size]."""

    def hook(_module, _inputs, output):
        if isinstance(output, tuple):
            return change(output[0][0])[None], *output[1:]
        return change(output[0])[None]

    return module.register_forward_hook(hook)


def _chances(file, stock, text):
    encoding = stock.tokenizer(text, return_offsets_mapping=True)
    states = _encoded(stock, encoding["input_ids"])
    by_token = linear(unit(states), file.tensors["head.weight"], file.tensors["head.bias"])
    return Document(text).chances(encoding["offset_mapping"], by_token[:, 0].sigmoid().tolist())


def _encoded(stock, tokens):
    return stock.model.get_encoder()(torch.tensor([tokens])).last_hidden_state[0]


def ctrlsum(params, file, setting, prompt):
    setting, source = setting.under(file), prompt.replace("|", "/").replace("=>", "->")
    stock, lead = setting.stock, params.question and f"Q: {params.question} A:"
    if lead:
        groups = [[lead]]
    elif given := [*params.keywords] or [params.entity] * bool(params.entity):
        groups = keywords.arranged(given, Document(source))
    else:
        count = file.card["keyword_counts"][params.length - 1] if params.length else None
        groups = keywords.grouped(keywords.likeliest_keywords(_chances(file, stock, source), count))
    code = " " + " | ".join(map(" ".join, groups)) + " =>"
    text = setting._replace(code=setting.code + code).start(stock.encode(source))
    if not lead:
        return text
    first = stock.special.forced_bos_token_id
    for token in [first] * (first is not None) + stock.tokenizer.encode(
        lead, add_special_tokens=False
    ):
        text = text.extend(token, 0)
    return replace(text, tokens=(), log_prob=0.0)


@dataclass(frozen=True)
class Guided(Text):
    attentions: tuple = ()
    """For each decoder layer: what it follows, its tensors, and the guidance's keys and values."""

    def read(self, past):
        with ExitStack() as hooks:
            for module, own, memory in self.attentions:
                hooks.enter_context(after(module, lambda h, a=own, m=memory: h + a.attend(h, m)))
            return super().read(past)


def gsum(params, file, setting, prompt):
    setting, parts = setting.under(file), params.guidance
    stock, training = setting.stock, file.card["training"]["gsum"]
    kind, count = training.get("guidance", "keywords"), training["count"]
    if not parts and kind == "summaries":
        summaries = json.loads(bytes(file.tensors["summaries"].byte().tolist()))
        parts = extracts.Archive(summaries).nearest(prompt, count)
    elif not parts:
        parts = extracts.predicted(kind, Document(prompt), _chances(file, stock, prompt), count)

    decoder = stock.model.get_decoder()
    if is_t5 := hasattr(decoder, "block"):
        ends = [block.layer[0] for block in decoder.block]
    else:
        ends = [layer.self_attn_layer_norm for layer in decoder.layers]
    heads = decoder.config.num_heads if is_t5 else decoder.config.decoder_attention_heads

    def topped(name, states):
        top = Layers(file, name, heads)
        return top.block(states, top.own_memory(states))

    guidance = topped("guidance_top", _encoded(stock, stock.encode(" | ".join(parts) or ".")))
    text = setting.start(stock.encode(prompt))
    text.source.last_hidden_state = topped("source_top", text.source.last_hidden_state[0])[None]
    layers = [Layers(file, f"attentions.{index}", heads) for index in range(len(ends))]
    memories = [each.part("remember").keys_and_values(guidance) for each in layers]
    return Guided(**vars(text), attentions=tuple(zip(ends, layers, memories, strict=True)))


@dataclass(frozen=True)
class Conditioned(Text):
    below: object = None
    """The model's block that CoCon's follows."""
    block: Layers = None
    memory: object = None
    """The content's keys and values, then those of all but the last token."""
    biases: tuple = ()

    def read(self, past):
        longer = []

        def change(states):
            longer.append(memory := torch.cat((self.memory, self.block.own_memory(states)), 1))
            biases = [*self.biases, *[0] * (memory.shape[1] - len(self.biases))]
            return self.block.block(states, memory, torch.tensor(biases))

        with after(self.below, change):
            output = super().read(past)
        output["memory"] = longer[0]
        return output

    def extend(self, token, norms):
        return replace(super().extend(token, norms), memory=self.output["memory"])


def cocon(params, file, setting, prompt):
    stock, seen = setting.stock, []
    body, heads = stock.model.base_model, stock.model.config.num_attention_heads
    below = (getattr(body, "h", None) or body.layers)[file.card["training"]["cocon"]["after"] - 1]
    block, content = Layers(file, "block", heads), Layers(file, "content", heads)
    with after(below, lambda states: seen.append(states) or states):
        for phrase in params.content:
            body(torch.tensor([[file.card["content_start"], *stock.spell(phrase)]]))
        text = setting.start(stock.encode(prompt))
    count, strengths = len(params.content), [*params.strength] or [0]
    memories = [content.keys_and_values(block.standard(states[1:])) for states in seen[:count]]
    biases = [strengths[at % len(strengths)] for at, own in enumerate(memories) for _ in own[0]]
    memory = torch.cat([*memories, *map(block.own_memory, seen[count:])], 1)
    return Conditioned(**vars(text), below=below, block=block, memory=memory, biases=biases)
