"""A trained controller as a classifier: by its head, or by the text's likelihood for each label."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import cross_entropy, linear
from transformers import AutoConfig
from transformers.pytorch_utils import Conv1D

from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import Training
from steerline_evaluators.config import ScorerModel
from steerline_evaluators.controllers import files
from steerline_evaluators.controllers.conditioned import Conditioned
from steerline_evaluators.controllers.identity import weights_digest
from steerline_evaluators.controllers.labels import is_classifier, siblings
from steerline_evaluators.controllers.reading import (
    SPARE_TOKENS,
    Encoder,
    Passage,
    loader_for,
    mean_rows,
    mean_states,
)
from steerline_evaluators.scorers.classifier import Classifier
from steerline_evaluators.scorers.framing import Row, Tokens, windows
from steerline_evaluators.scorers.network import load_pretrained
from steerline_evaluators.stats.jackknife import Floats


class ControllerClassifier(Classifier):
    """Its spec's path is the controller's file."""

    def load(self) -> tuple[Any, Any]:
        self._card, model, tokenizer, self._tensors = load_controller(self.spec)
        return model, tokenizer

    def prepare(self) -> None:
        card = self._card
        self.labels, self.is_exclusive = [each.lower() for each in card.labels], not card.aspects
        self._tensors = {name: each.to(self.device) for name, each in self._tensors.items()}
        self._encoder = Encoder(self.tokenizer)
        prefixes = self._tensors.get(files.PREFIXES)
        self._conditioned = Conditioned(self.model, self._encoder, card, prefixes)

    @torch.inference_mode()
    def _classify(self, texts: list[str]) -> list[Floats]:
        room = self.context - self._card.training.slots - SPARE_TOKENS
        # An empty text still needs a token to be read.
        encoded = self._encoder.plain([text.strip() or "." for text in texts])
        groups = [windows(tokens, room) for tokens in encoded]
        rows = [Row(window) for group in groups for window in group]
        logits = torch.empty(len(rows), len(self.labels), device=self.device)
        for chosen, _ in self.batches(rows):
            logits[chosen] = self._log_odds([rows[index] for index in chosen])
        totals = [
            logits[:, [at, *siblings(self._card, at)]].logsumexp(1)
            for at in range(len(self.labels))
        ]
        table = (logits - torch.stack(totals, 1)).double().exp().cpu().numpy()
        return np.split(table, np.cumsum([len(group) for group in groups])[:-1])

    def surprise(self, texts: Sequence[Tokens], labels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """−log p of each text's label by a head, and its gradients to its rows of the `tables`."""
        seen: list[Tensor] = []
        with self._embed.register_forward_hook(lambda *call: seen.append(call[2].requires_grad_())):
            logits = self._log_odds([Row(tokens) for tokens in texts])
        losses = cross_entropy(logits, labels, reduction="none")
        to_embeddings, to_logits = torch.autograd.grad(losses.sum(), (seen[0], logits))
        gradients = [to_embeddings[:, len(self._encoder.opening) :]]
        if files.HEAD_VOTES in self._tensors:
            counts = [[[len(self._encoder.classified(each, self.model.config))]] for each in texts]
            to_votes = to_logits[:, None] / logits.new_tensor(counts)
            gradients.append(to_votes.expand(-1, gradients[0].shape[1], -1))
        return losses.detach(), gradients

    @cached_property
    def tables(self) -> list[Tensor]:
        """What a head reads for each token: its embedding, and any votes."""
        # BART scales what it takes from its table.
        weight, scale = self._embed.weight, getattr(self._embed, "embed_scale", 1)
        votes = self._tensors.get(files.HEAD_VOTES)
        return [weight if scale == 1 else weight * scale, *([] if votes is None else [votes])]

    @property
    def _embed(self) -> Any:
        model = self.model
        return (
            model.get_encoder() if model.config.is_encoder_decoder else model
        ).get_input_embeddings()

    def _log_odds(self, rows: Sequence[Row]) -> Tensor:
        encoder = self._encoder
        if not is_classifier(self._card):
            return self._conditioned.log_odds([Passage(encoder.opened(r.tokens)) for r in rows])
        texts = [encoder.classified(row.tokens, self.model.config) for row in rows]
        head = self._tensors[files.HEAD_WEIGHT], self._tensors[files.HEAD_BIAS]
        logits = linear(mean_states(self.model, texts), *head)
        votes = self._tensors.get(files.HEAD_VOTES)
        return logits if votes is None else logits + mean_rows(votes, texts)


def load_controller(spec: ScorerModel) -> tuple[ControllerCard, Any, Any, dict[str, Tensor]]:
    """The card, the model under any adapter, its tokenizer, and the file's other tensors."""
    file = Path(spec.path)
    card = files.read_card(file)
    is_whole = card.training.tune == Training.TUNE_FULL
    path = str(files.as_model_folder(file)) if is_whole else card.base.name
    config = AutoConfig.from_pretrained(path, trust_remote_code=False)
    loader = loader_for(config, classifies=is_classifier(card))
    source = spec.model_copy(update={"path": path, "revision": None})
    model, tokenizer = load_pretrained(loader, source)
    tensors = {}
    if not is_whole:
        if weights_digest(model) != card.base.weights_digest:
            raise ValueError(f"{path} no longer has the weights that it was trained on")
        tensors = {name: each.float() for name, each in load_file(file).items()}
        _merge_adapter(model, tensors)
    return card, model, tokenizer, tensors


def _merge_adapter(model: Any, tensors: dict[str, Tensor]) -> None:
    for path in [name.removesuffix(files.UP) for name in tensors if name.endswith(files.UP)]:
        layer = model.get_submodule(path)
        delta = tensors.pop(path + files.UP) @ tensors.pop(path + files.DOWN)
        layer.weight.data = layer.weight + (delta.T if isinstance(layer, Conv1D) else delta)
