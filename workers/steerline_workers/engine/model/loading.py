"""Loads a model for the engine, or refuses it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
import transformers
from grpc import StatusCode
from torch import Tensor
from torch.nn.functional import pad
from transformers import AutoConfig, AutoTokenizer
from transformers.utils.hub import cached_file, extract_commit_hash

from steerline.errors import SteerlineError, invalid
from steerline.wording import first_line
from steerline_evaluators.controllers.files import as_model_folder, read_card
from steerline_evaluators.controllers.identity import tokenizer_digest, weights_digest
from steerline_evaluators.controllers.reading import loader_for
from steerline_workers.config import EngineConfig, Limits, Precision
from steerline_workers.engine.cpu.model import CpuModel
from steerline_workers.engine.model.attention import IMPLEMENTATION
from steerline_workers.engine.model.budget import cache_tokens
from steerline_workers.engine.model.cache import Cache
from steerline_workers.engine.model.calibration import Usual, calibrating
from steerline_workers.engine.model.families import ENCODER_DECODERS, DecoderOnly
from steerline_workers.engine.model.layers import speed_up
from steerline_workers.engine.model.linear import HALVED, PackedLinear, has_float16_weights
from steerline_workers.engine.model.model import Identity, Model
from steerline_workers.engine.model.trial import Difference, Trial
from steerline_workers.engine.model.vocabulary import Vocabulary
from steerline_workers.engine.ranking import BLOCK

logger = logging.getLogger(__name__)

# Under the promised 0.5%, as the trial only estimates it.
_MOST_CHANGED_TOKENS = 0.003
# Far above rounding, and far below what a wrong position or mask does to a trained model.
_MOST_LOGIT_ERROR = {"float32": 0.02, "float16": 0.5}
# In bfloat16 and int8, rounding moves the logits by a share of their spread.
_MOST_RELATIVE_ERROR = 0.25


def load_models(config: EngineConfig) -> list[Model]:
    transformers.logging.set_verbosity_error()
    device, trials = find_device(config.device), {}
    for name in dict.fromkeys(config.models):
        with refusing(name):
            model, trial = _load(name, config.precision, device)
        trials[model] = trial
    models, limits = list(trials), config.limits(on_gpu=device.type == "cuda")
    for model, tokens in zip(models, cache_tokens(models, config.cache_size, limits), strict=True):
        _open(model, trials[model], tokens, limits, compiles=config.compile)
    return models


def load_tuned(
    name: str, file: Path, config: EngineConfig, device: torch.device
) -> tuple[Model, Trial]:
    """The slow half of loading a controller that is a whole model. Any thread may run it."""
    with refusing(name):
        model, trial = _load(str(as_model_folder(file)), config.precision, device)
    model.name, model.tuned_from = name, read_card(file).base.name
    return model, trial


def open_tuned(model: Model, trial: Trial, config: EngineConfig) -> Model:
    limits = config.limits(on_gpu=model.device.type == "cuda")
    (tokens,) = cache_tokens([model], config.tuned_cache_size, limits)
    # Compiling would stall every stream for many seconds.
    _open(model, trial, tokens, limits, compiles=False)
    return model


def _open(model: Model, trial: Trial, tokens: int, limits: Limits, *, compiles: bool) -> None:
    with refusing(model.name):
        if tokens < trial.slots_needed:
            raise ValueError(f"its share of cache_size holds only {tokens} tokens")
        model.open(tokens, limits, compiles=compiles)
        if model.device.type == "cuda":
            # Again, now that it is compiled and recorded.
            _require_close(model.precision, trial.compare(model))


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise invalid(f"device: must be auto, cpu, cuda or cuda:N, got {name!r}")
    if name == "cpu":
        return torch.device(name)
    index, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        raise invalid(f"device: cannot use {name!r}: torch sees {count} GPUs")
    # Kernels and graphs go to the calling thread's current device.
    torch.cuda.set_device(index)
    # It plans anew for each length that an encoder meets, which takes far longer than attending.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Or float32 convolutions and recurrent layers would keep only ten bits.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda", index)


@contextmanager
def refusing(name: str, action: str = "serve") -> Iterator[None]:
    try:
        yield
    except SteerlineError:
        raise
    except Exception as error:
        logger.debug("Loading %s failed", name, exc_info=True)
        reason = first_line(error)
        if isinstance(error, torch.OutOfMemoryError):
            reason = "its weights and its share of cache_size do not fit in the GPU's free memory"
        message = f"cannot {action} the model {name!r}: {reason}"
        raise SteerlineError(StatusCode.FAILED_PRECONDITION, message) from error


def _load(name: str, wanted: Precision, device: torch.device) -> tuple[Model, Trial]:
    precision = _precision(wanted, device)
    model, trial = _build(name, precision, device)
    difference = trial.compare(model)
    if (wanted, precision) == ("auto", "float16") and not _is_faithful(difference):
        del model, trial
        return _load(name, "float32", device)
    _require_close(precision, difference)
    return model, trial


def _is_faithful(difference: Difference) -> bool:
    is_close = difference.largest <= _MOST_LOGIT_ERROR["float16"]
    return is_close and difference.changed <= _MOST_CHANGED_TOKENS


def _require_close(precision: str, difference: Difference) -> None:
    if precision in ("bfloat16", "int8"):
        is_close = difference.relative <= _MOST_RELATIVE_ERROR
    else:
        is_close = difference.largest <= _MOST_LOGIT_ERROR[precision]
    if not is_close:
        raise ValueError(f"in {precision}, the engine's logits are off by {difference.largest:.2g}")


def _precision(wanted: Precision, device: torch.device) -> str:
    has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    smaller = "bfloat16" if has_bfloat16 else "float16" if has_float16_weights(device) else None
    if wanted == "auto":
        return smaller or "float32"
    if ("float16" if wanted == "int8" else wanted) not in ("float32", smaller):
        needed = "a GPU from Ampere on" if wanted == "bfloat16" else "an x86 CPU"
        raise ValueError(f"{wanted} needs {needed}; use auto or float32")
    return wanted


def _build(name: str, precision: str, device: torch.device) -> tuple[Model, Trial]:
    stock = load_stock(name, torch.bfloat16 if precision == "bfloat16" else torch.float32)
    stock.to(device)
    family_type = ENCODER_DECODERS.get(stock.config.model_type, DecoderOnly)
    weight, bias = family_type.output_layer(stock)
    tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    vocabulary = Vocabulary(tokenizer, stock.generation_config, len(weight))
    with calibrating(stock) if precision == "int8" else nullcontext():
        trial = Trial(stock, vocabulary)

    identity = Identity(weights_digest(stock), tokenizer_digest(tokenizer))

    for path, module in stock.named_modules():
        module.path = path
        if hasattr(module, "config"):
            module.config._attn_implementation = IMPLEMENTATION
    family = family_type(stock)
    cache = Cache(trial.geometry(family.heads), trial.slots_needed, device)
    usual = getattr(stock.get_output_embeddings(), "usual", None)
    output_layer = _output_layer(weight, bias, vocabulary.size, trial.mean_state, precision, usual)
    if precision in HALVED and family_type is DecoderOnly:
        stock.get_input_embeddings().half()
    speed_up(family.body, precision)
    parts = stock.config.model_type, precision, device, vocabulary, family, output_layer, cache
    return model_type(device)(name, revision_of(name), identity, *parts), trial


def revision_of(name: str) -> str:
    """The commit of a hub model that has been loaded; empty for a folder."""
    return extract_commit_hash(cached_file(name, "config.json", local_files_only=True), None) or ""


def model_type(device: torch.device) -> type[Model]:
    if device.type == "cpu":
        return CpuModel
    from steerline_workers.engine.cuda.model import CudaModel

    return CudaModel


def load_stock(name: str, dtype: torch.dtype = torch.float32, *, classifies: bool = False) -> Any:
    """A model that the engine can run, or if it only `classifies`, any model's body."""
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise ValueError("there is no such folder")
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if not classifies:
        check_config(config)
    stock, report = loader_for(config, classifies=classifies).from_pretrained(
        name,
        dtype=dtype,
        attn_implementation="eager",
        use_safetensors=True,
        trust_remote_code=False,
        # On a GPU, these are code that transformers would fetch from the hub.
        use_kernels=False,
        output_loading_info=True,
    )
    if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
        raise ValueError(f"it is not a text generator: it has no {min(missing)}")
    if not classifies and not stock._can_set_attn_implementation():
        raise ValueError(f"the engine does not run {config.model_type}, whose attention is its own")
    return stock.eval().requires_grad_(False)


def check_config(config: Any) -> None:
    if obstacle := _obstacle(config):
        raise ValueError(f"the engine does not run {obstacle}")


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
    weight: Tensor,
    bias: Tensor | None,
    size: int,
    mean_state: Tensor,
    precision: str,
    usual: Usual | None,
) -> PackedLinear:
    weight = weight[:size]
    bias = (weight.new_zeros(size) if bias is None else bias[:size]).float()
    if precision == "float16":
        # A few hidden units are huge and nearly constant. Putting back what rounding takes from
        # an average state halves GPT-2's error, at no cost for each token.
        lost = [(part - part.half()) @ mean_state for part in weight.split(4096)]
        bias = bias + torch.cat(lost)
    spare = -size % BLOCK
    return PackedLinear(
        pad(weight, (0, 0, 0, spare)),
        pad(bias, (0, spare), value=-torch.inf),
        precision,
        usual,
    )
