"""Turns a prefix or a LoRA adapter that PEFT saved into a controller, against its real base."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import torch
from peft.utils import TRANSFORMERS_MODELS_TO_PREFIX_TUNING_POSTPROCESS_MAPPING as OWN_LAYOUTS
from peft.utils.other import get_pattern_key
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.wording import shown
from steerline_evaluators.controllers.files import DOWN, PREFIXES, UP
from steerline_workers.training.base import Base
from steerline_workers.training.plan import LORA, PREFIX
from steerline_workers.training.weights import controller_file, first_prefixes

_MOST_SIZE = 256
_FACTOR = re.compile(r"base_model\.model\.(.+)\.lora_[AB]\.weight")
_PREFIX_TABLE = "prompt_embeddings"
# Any other option that is set may change what the weights mean, so it is refused.
_UNDERSTOOD = {
    *("peft_type", "peft_version", "task_type", "base_model_name_or_path", "revision"),
    *("auto_mapping", "inference_mode", "init_weights", "init_lora_weights", "eva_config"),
    *("r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern", "lora_dropout"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "bias"),
    *("fan_in_fan_out", "megatron_core", "qalora_group_size", "ensure_weight_tying"),
    *("num_virtual_tokens", "token_dim", "num_transformer_submodules", "num_attention_heads"),
    *("num_layers", "encoder_hidden_size", "prefix_projection"),
}
_CHOICES: dict[str, tuple[object, ...]] = {
    "peft_type": ("LORA", "PREFIX_TUNING"),
    "task_type": (None, "CAUSAL_LM", "SEQ_2_SEQ_LM"),
    "bias": (None, "none"),
    # The other ways to start also change the base's own weights.
    "init_lora_weights": (None, True, False, "gaussian", "eva", "orthogonal"),
}


def convert(card: ControllerCard, config_text: str, weights: bytes) -> bytes:
    """The controller's file. `card` names the base, and gets the rest."""
    config = json.loads(config_text)
    _check_options(config)
    try:
        tensors = {name: tensor.float() for name, tensor in load(weights).items()}
    except SafetensorError as error:
        raise invalid(f"the adapter's weights are not safetensors: {error}") from None
    base, training = Base(card), card.training
    try:
        if config["peft_type"] == "LORA":
            own = _adapter(base, config, tensors)
            size = training.rank = max(len(own[name]) for name in own if name.endswith(DOWN))
        else:
            size = training.slots = config["num_virtual_tokens"]
            own = {PREFIXES: _prefixes(base, config, tensors)}
    except (KeyError, TypeError, ValueError, RuntimeError, ArithmeticError, re.error) as error:
        raise invalid(f"the adapter's config and weights disagree: {error}") from None
    if size > _MOST_SIZE:
        raise invalid(f"an adapter may have a rank or a length of {_MOST_SIZE}; got {size}")
    if not all(tensor.isfinite().all() for tensor in own.values()):
        raise invalid("the adapter has weights that are not finite")
    training.tune = PREFIX if PREFIXES in own else LORA
    return controller_file(base, card, own)


def _check_options(config: Mapping[str, Any]) -> None:
    refused = [name for name, choices in _CHOICES.items() if config.get(name) not in choices]
    refused += [name for name, value in config.items() if value and name not in _UNDERSTOOD]
    for name in refused:
        raise invalid(f"an adapter with {name} = {shown(config.get(name))} cannot be imported")


def _adapter(
    base: Base, config: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    layers, own = dict(base.model.named_modules()), {}
    if not tensors:
        raise invalid("the adapter has no weights")
    for name in sorted(tensors):
        if not (match := _FACTOR.fullmatch(name)):
            raise invalid(f"only LoRA on linear layers can be imported, and it has {shown(name)}")
        layer = layers.get(path := match[1])
        if layer is None or not isinstance(layer, nn.Linear | Conv1D):
            raise _misfit(base, f"which has no linear layer {shown(path)}")
        if layer is base.model.get_output_embeddings():
            raise invalid(f"an adapter on the output layer, {path}, cannot be imported")
        down, up = (tensors[f"base_model.model.{path}.lora_{side}.weight"] for side in "AB")
        outputs, inputs = (layer.weight.T if isinstance(layer, Conv1D) else layer.weight).shape
        rank = _for_layer(config, "r", "rank_pattern", path)
        if (down.shape, up.shape) != ((rank, inputs), (outputs, rank)):
            raise _misfit(base, f"whose {path} has another shape")
        alpha = _for_layer(config, "lora_alpha", "alpha_pattern", path)
        scale = alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
        own |= {path + DOWN: down, path + UP: up * scale}
    return own


def _for_layer(config: Mapping[str, Any], option: str, exceptions: str, path: str) -> Any:
    patterns = config.get(exceptions) or {}
    return patterns.get(get_pattern_key(list(patterns), path), config[option])


def _prefixes(base: Base, config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Tensor:
    for name in tensors.keys() - {_PREFIX_TABLE}:
        raise invalid(f"only a prefix can be imported, and the adapter also has {shown(name)}")
    if base.model.config.model_type in OWN_LAYOUTS:
        raise invalid(f"PEFT's prefixes for {base.model.config.model_type} cannot be imported")
    slots, layers = config["num_virtual_tokens"], config["num_layers"]
    table = tensors[_PREFIX_TABLE].view(slots, layers, 2, config["num_attention_heads"], -1)
    if config.get("num_transformer_submodules") == 2:
        # PEFT repeats the table, and gives each layer two pairs, of which it drops the second.
        table = torch.cat([table, table], 1)[:, ::2]
    prefixes = table.permute(2, 1, 3, 0, 4)[None]
    if prefixes[..., :1, :].shape != first_prefixes(base, [""], 2)[..., :1, :].shape:
        raise _misfit(base, "whose layers or heads are of another size")
    return prefixes


def _misfit(base: Base, reason: str) -> Exception:
    return invalid(f"the adapter does not fit {base.model.name_or_path}, {reason}")
