"""Loads a model for the engine, or refuses it."""

import logging
from pathlib import Path
from typing import Any

import torch
import transformers
from grpc import StatusCode
from torch import Tensor
from torch.nn.functional import pad
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from steerline.errors import SteerlineError
from steerline_workers.config import Precision
from steerline_workers.engine.model.attention import IMPLEMENTATION
from steerline_workers.engine.model.cache import Cache
from steerline_workers.engine.model.families import ENCODER_DECODERS, DecoderOnly
from steerline_workers.engine.model.layers import speed_up
from steerline_workers.engine.model.linear import PackedLinear, has_float16_weights
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.trial import Trial
from steerline_workers.engine.model.vocabulary import Vocabulary
from steerline_workers.engine.ranking import BLOCK

logger = logging.getLogger(__name__)

# Under the promised 0.5%, as the trial only estimates it.
_MOST_CHANGED_TOKENS = 0.003
# Far above rounding, and far below what a wrong position or mask does to a trained model.
_MOST_LOGIT_ERROR = {"float32": 0.02, "float16": 0.5}


def load_model(name: str, precision: Precision, device: torch.device, cache_bytes: int) -> Model:
    transformers.logging.set_verbosity_error()
    try:
        if precision == "float16" and not has_float16_weights(device):
            raise ValueError("float16 weights need an x86 CPU; use float32")
        half = precision != "float32" and has_float16_weights(device)
        model, trial = _build(name, half, device, cache_bytes)
        error, changed = trial.compare(model)
        faithful = changed <= _MOST_CHANGED_TOKENS and error <= _MOST_LOGIT_ERROR["float16"]
        if half and precision == "auto" and not faithful:
            del model, trial
            return load_model(name, "float32", device, cache_bytes)
        if not error <= _MOST_LOGIT_ERROR[model.precision]:
            raise ValueError(f"in {model.precision}, the engine's logits are off by {error:.2g}")
    except SteerlineError:
        raise
    except Exception as error:
        logger.debug("Loading %s failed", name, exc_info=True)
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        message = f"cannot serve the model {name!r}: {reason}"
        raise SteerlineError(StatusCode.FAILED_PRECONDITION, message) from error
    return model


def _build(name: str, half: bool, device: torch.device, cache_bytes: int) -> tuple[Model, Trial]:
    stock = _load_stock(name).to(device)
    family_type = ENCODER_DECODERS.get(stock.config.model_type, DecoderOnly)
    weight, bias = family_type.output_layer(stock)
    tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    vocabulary = Vocabulary(tokenizer, stock.generation_config, len(weight))
    trial = Trial(stock, vocabulary)

    for module in stock.modules():
        if hasattr(module, "config"):
            module.config._attn_implementation = IMPLEMENTATION
    family = family_type(stock)
    cache = Cache(trial.geometry(family.heads), cache_bytes, device)
    if cache.capacity < trial.slots_needed:
        raise ValueError(f"its share of cache_size holds only {cache.capacity} tokens")
    output_layer = _output_layer(weight, bias, vocabulary.size, trial.mean_state, half)
    if half and family_type is DecoderOnly:
        stock.get_input_embeddings().half()
    speed_up(family.body, half=half)
    precision = "float16" if half else "float32"
    architecture = stock.config.model_type
    return Model(
        name, architecture, precision, device, vocabulary, family, output_layer, cache
    ), trial


def _load_stock(name: str) -> Any:
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise ValueError("there is no such folder")
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if obstacle := _obstacle(config):
        raise ValueError(f"the engine does not run {obstacle}")
    loader: Any = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    stock, report = loader.from_pretrained(
        name,
        dtype=torch.float32,
        attn_implementation="eager",
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise ValueError(f"it is not a text generator: it has no {min(report['missing_keys'])}")
    if not stock._can_set_attn_implementation():
        raise ValueError(f"the engine does not run {config.model_type}, whose attention is its own")
    return stock.eval().requires_grad_(False)


def _obstacle(config: Any) -> str | None:
    """What rules a model out, of the things that a short trial might not show."""
    settings = config.to_dict()
    window = settings.get("sliding_window") or 0
    if config.is_encoder_decoder and config.model_type not in ENCODER_DECODERS:
        return f"{config.model_type}; its encoder-decoders are {', '.join(ENCODER_DECODERS)}"
    if settings.keys() & {"state_size", "mamba_d_state", "lru_width", "attention_hidden_size"}:
        return "recurrent state"
    if odd := set(settings.get("layer_types") or ()) - {"full_attention"}:
        return f"layers of type {min(odd)}"
    if 0 < window < config.max_position_embeddings and not settings.get("layer_types"):
        return "sliding-window attention"
    if settings.get("alibi") or config.model_type in ("bloom", "mpt"):
        return "ALiBi attention"
    if settings.get("attn_logit_softcapping") or settings.get("final_logit_softcapping"):
        return "soft-capped logits"
    if (settings.get("rope_parameters") or {}).get("rope_type") == "longrope":
        return "LongRoPE, whose positions depend on the longest text in a batch"
    return None


def _output_layer(
    weight: Tensor, bias: Tensor | None, size: int, mean_state: Tensor, half: bool
) -> PackedLinear:
    weight = weight[:size]
    bias = weight.new_zeros(size) if bias is None else bias[:size]
    if half:
        # A few hidden units are huge and nearly constant. Putting back what rounding takes from
        # an average state halves GPT-2's error, at no cost for each token.
        lost = [(part - part.half()) @ mean_state for part in weight.split(4096)]
        bias = bias + torch.cat(lost)
    spare = -size % BLOCK
    return PackedLinear(
        pad(weight, (0, 0, 0, spare)), pad(bias, (0, spare), value=-torch.inf), half=half
    )
