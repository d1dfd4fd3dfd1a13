"""Controllers on stock models, and the formulas of DExperts and GeDi on whole distributions."""

import copy
import json
import math
from functools import cache
from typing import NamedTuple

import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file

from steerline_evaluators.controllers.files import as_model_folder
from tests.oracles.stock import Stock


class File:
    def __init__(self, path):
        self.path = path
        self.card = json.loads(safe_open(path, "pt").metadata()["steerline"])
        self.tune, self.labels = self.card["training"]["tune"], self.card.get("labels", [])
        self.has_topics = self.card["training"].get("gedi", {}).get("topics")
        self.tensors = {name: tensor.float() for name, tensor in load_file(path).items()}

    def classes(self, label, against):
        """The wanted class and its rivals, each as a label and whether it holds."""
        if self.has_topics and not against:
            return [(label, True), (label, False)]
        return [(each, True) for each in (label, *(against or sorted({*self.labels} - {label})))]

    def place(self, label, holds):
        return int(not holds) if self.has_topics else self.labels.index(label) if label else 0

    def merged_into(self, model):
        for path, layer in model.named_modules():
            if f"{path}.up" in self.tensors:
                delta = self.tensors[f"{path}.up"] @ self.tensors[f"{path}.down"]
                layer.weight += delta if isinstance(layer, torch.nn.Linear) else delta.T
        return model

    def bias(self, label, holds):
        return self.card["biases"][self.place(label, holds)] if "biases" in self.card else 0


file_at = cache(File)
_stock_at = cache(Stock)


@cache
def _merged(stock, file):
    merged = copy.copy(stock)
    merged.model = file.merged_into(copy.deepcopy(stock.model))
    return merged


class Setting(NamedTuple):
    stock: Stock
    prefixes: tuple = ()
    code: str = ""
    closing: tuple = ()

    def under(self, file, label="", holds=True):
        stock, prefixes, code, closing = self
        if file.tune == "TUNE_PREFIX":
            prefixes += (file.tensors["prefixes"][file.place(label, holds)],)
        elif file.tune == "TUNE_LORA":
            stock = _merged(stock, file)
        else:
            stock = _stock_at(str(as_model_folder(file.path)))
        if file.has_topics:
            code += f"{'' if prefixes else str(holds).lower()} {label}:\n"
        elif label and file.tune != "TUNE_PREFIX":
            code += f"{label}:\n"
        closing = (file.card["source_end"],) if "source_end" in file.card else closing
        return Setting(stock, prefixes, code, closing)

    def opening(self, prompt):
        code = self.stock.tokenizer.encode(self.code, add_special_tokens=False)
        return [*code, *prompt, *self.closing]

    def start(self, prompt):
        prefix = torch.cat(self.prefixes, 3) if self.prefixes else None
        return self.stock.start(prompt, self.opening(prompt), prefix)


class Guide:
    """Follows a text under one setting, and sums the log-probabilities of its tokens."""

    def __init__(self, setting, prompt, *, scores_prompt=False):
        self._texts = {(): setting.start(prompt)}
        self.prompt_log_prob, self.scored = 0, 0
        if scores_prompt and not setting.stock.has_encoder:
            start, tokens = self._texts[()], setting.opening(prompt)
            head = setting.stock.model.get_output_embeddings()
            self.scored = min(len(prompt), len(tokens) - 1)
            if self.scored:
                log_probs = head(torch.stack(start.states[-self.scored :])).log_softmax(1)
                targets = torch.tensor(tokens[-self.scored :])[:, None]
                self.prompt_log_prob = log_probs.gather(1, targets).sum()

    def at(self, tokens):
        if tokens not in self._texts:
            self._texts[tokens] = self.at(tokens[:-1]).extend(tokens[-1], 0)
        return self._texts[tokens]


def nucleus(params, note_margin):
    def cut(text, scores):
        if note_margin and params.top_p < 1:
            ordered = scores.sort(descending=True).values
            sums = ordered.softmax(0).cumsum(0)
            edge = int((sums < params.top_p).sum())
            note_margin(
                min((sums - params.top_p).abs().min(), -ordered[edge:][:2].diff().sum() / 2)
            )
        return transformers.TopPLogitsWarper(params.top_p)(None, scores[None])[0]

    return cut


def dexperts(params, file, stock, prompt, note_margin):
    """Its cut, its addition and its filter."""
    settings = [
        Setting(stock).under(file, *each) for each in file.classes(params.label, params.against)
    ]
    guides = [Guide(each, prompt) for each in settings + [Setting(stock)] * (len(settings) == 1)]

    def add(text, scores):
        expert, *others = (guide.at(text.tokens).logits for guide in guides)
        return (scores + params.alpha * (expert - torch.stack(others).mean(0))).log_softmax(0)

    return nucleus(params, note_margin), add, None


def gedi(params, file, stock, prompt, note_margin):
    classes = file.classes(params.label, params.against)
    guides = [Guide(Setting(stock).under(file, *c), prompt, scores_prompt=True) for c in classes]
    biases = torch.tensor([file.bias(*each) for each in classes], dtype=torch.double)
    biases[0] += params.bias

    def log_belief(text):
        totals = torch.stack([
            guide.prompt_log_prob + at.log_prob + at.logits.log_softmax(0).double()
            for guide in guides
            for at in [guide.at(text.tokens)]
        ])  # fmt: skip
        count = guides[0].scored + len(text.tokens) + 1
        return (file.card.get("scale", 1) * totals / count + biases[:, None]).log_softmax(0)[0]

    def add(text, scores):
        return (scores + params.omega * log_belief(text).float()).log_softmax(0)

    def sift(text, scores):
        beliefs, order = log_belief(text).exp().sort()
        sums = scores.softmax(0)[order].cumsum(0)
        removed = (sums < params.filter_p) & (beliefs < params.target)
        if note_margin and params.filter_p:
            edge = int(removed.sum())
            gaps = beliefs.logit()[max(edge - 1, 0) : edge + 2].diff()
            note_margin(min(*gaps, (sums - params.filter_p).abs().min()))
            note_margin((beliefs - params.target).abs().min())
        return scores.index_fill(0, order[removed], -math.inf)

    return nucleus(params, note_margin), add, sift
