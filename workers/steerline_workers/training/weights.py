"""The weights that a training changes, and their form in a controller's file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load, save
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from steerline.errors import unable
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import Training
from steerline_evaluators.controllers.files import DOWN, FORMAT, MODEL_FILES, UP, metadata_of
from steerline_workers.training.base import Base

_FILLER = "Here is a short passage that someone wrote. "

DIVERGED = "training diverged, and its weights are not saved; lower learning_rate"


def unfreeze(base: Base, training: Training) -> None:
    model = base.model
    if training.tune == Training.TUNE_FULL:
        model.requires_grad_(True)
    elif training.tune == Training.TUNE_LORA:
        config = LoraConfig(
            r=training.rank,
            lora_alpha=2 * training.rank,
            target_modules="all-linear",
            fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in model.modules()),
        )
        inject_adapter_in_model(config, model)


@torch.no_grad()
def first_prefixes(base: Base, names: Sequence[str], slots: int) -> Tensor:
    """The keys and values of a real phrase for each name. Random ones train badly."""
    phrases = [_FILLER * slots + f"The following text is {name}:\n" for name in names]
    opening = [base.decoder_start] if base.has_encoder else base.encoder.opening
    lines = [
        (opening + each[len(opening) - slots :])[:slots] for each in base.encoder.plain(phrases)
    ]
    tokens = torch.tensor(lines)
    inputs = {"decoder_input_ids": tokens} if base.has_encoder else {}
    cache = base.model(tokens, **inputs, use_cache=True).cache
    layers = getattr(cache, "self_attention_cache", cache).layers
    return torch.stack([torch.stack((each.keys, each.values), 1) for each in layers], 2)


def controller_file(base: Base, card: ControllerCard, own: Mapping[str, Tensor]) -> bytes:
    """With the base's changed weights beside a learner's `own`. It leaves the base unusable."""
    tensors, files = _whole_model(base) if card.training.tune == Training.TUNE_FULL else ({}, {})
    tensors |= {name: tensor.half() for name, tensor in _adapter(base).items()}
    tensors |= own
    require_finite(tensors.values())
    card.format = FORMAT
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return save(stored, metadata_of(card, files))


def require_finite(tensors: Iterable[Tensor]) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise unable(DIVERGED)


def _adapter(base: Base) -> dict[str, Tensor]:
    tensors: dict[str, Any] = {}
    for path, layer in base.model.named_modules():
        if isinstance(layer, LoraLayer):
            tensors[path + DOWN] = layer.lora_A["default"].weight
            tensors[path + UP] = layer.lora_B["default"].weight * layer.scaling["default"]
    return tensors


def _whole_model(base: Base) -> tuple[dict[str, Tensor], dict[str, str]]:
    with TemporaryDirectory() as scratch:
        base.model.half().save_pretrained(scratch)
        base.tokenizer.save_pretrained(scratch)
        paths = {path.name: path for path in Path(scratch).iterdir()}
        files = {name: paths[name].read_text("utf-8") for name in MODEL_FILES if name in paths}
        return load(paths["model.safetensors"].read_bytes()), files
