"""The stock model that a training starts from."""

import json
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import AutoConfig, AutoTokenizer
from transformers.pytorch_utils import Conv1D

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import BaseModel, ControllerCard
from steerline_evaluators.controllers.identity import tokenizer_digest, weights_digest
from steerline_evaluators.controllers.labels import is_classifier
from steerline_evaluators.controllers.reading import Encoder, loader_for
from steerline_evaluators.scorers.framing import Tokens
from steerline_workers.engine.model.loading import check_config, load_stock, refusing, revision_of

MOST_NEW_PARAMETERS = 200_000_000


class Base:
    """It adds its identity to the card."""

    def __init__(self, card: ControllerCard) -> None:
        training = card.training
        with refusing(training.model, "train"):
            self.tokenizer: Any = AutoTokenizer.from_pretrained(
                training.model, trust_remote_code=False
            )
            self.encoder = Encoder(self.tokenizer)
            if training.config:
                self.model = self._new_model(training.config)
            else:
                self.model = load_stock(training.model, classifies=is_classifier(card))
        config = self.model.config
        self.has_encoder: bool = config.is_encoder_decoder
        self.context: int = getattr(config, "max_position_embeddings", None) or 512
        found = BaseModel(name=training.model, encoder_decoder=self.has_encoder)
        found.tokenizer_digest = tokenizer_digest(self.tokenizer)
        if not training.config:
            found.revision = revision_of(training.model)
            found.weights_digest = weights_digest(self.model)
        card.base.CopyFrom(found)

    @property
    def decoder_start(self) -> int:
        return int(self.model.generation_config.decoder_start_token_id)

    def classified(self, text: Tokens) -> Tokens:
        return self.encoder.classified(text, self.model.config)

    def use_bfloat16(self) -> None:
        """Rounds the frozen layers once, which autocast would do again at every step."""
        head = self.model.get_output_embeddings()
        for layer in self.model.modules():
            is_linear = isinstance(layer, nn.Linear | Conv1D) and layer is not head
            if is_linear and not layer.weight.requires_grad:
                layer.bfloat16()
        if head is not None:
            fixed = None if head.weight.requires_grad else _centred(head.weight).bfloat16()
            head.register_buffer("fixed", fixed, persistent=False)
            head.forward = partial(_centred_logits, head)

    def _new_model(self, text: str) -> Any:
        try:
            settings = json.loads(text)
            kind = settings.pop("model_type")
        except (ValueError, KeyError, TypeError, AttributeError):
            raise invalid("config: must be a JSON object with a model_type") from None
        end, padding = self.encoder.end, self.tokenizer.pad_token_id
        ids = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": padding}
        ids |= {"vocab_size": len(self.tokenizer), "decoder_start_token_id": end}
        config = AutoConfig.for_model(kind, **settings | ids)
        check_config(config)
        make = partial(loader_for(config, classifies=False).from_config, trust_remote_code=False)
        with torch.device("meta"):
            if (size := make(config).num_parameters()) > MOST_NEW_PARAMETERS:
                raise invalid(f"config: may have {MOST_NEW_PARAMETERS} parameters, got {size}")
        return make(config, dtype=torch.float32).eval().requires_grad_(False)


def _centred_logits(head: Any, states: Tensor) -> Tensor:
    """GPT-2's logits lie near −100, where bfloat16 has steps of 0.5. These lie near 0."""
    return linear(states, _centred(head.weight) if head.fixed is None else head.fixed, head.bias)


def _centred(weight: Tensor) -> Tensor:
    return weight - weight.mean(0)
