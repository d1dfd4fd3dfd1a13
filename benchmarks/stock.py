"""Loads an untouched model. It also runs under transformers 4.46."""

from typing import Any

import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM


def has_encoder(name: str) -> bool:
    return AutoConfig.from_pretrained(name).is_encoder_decoder


def load_stock(name: str, dtype: str = "float32") -> Any:
    """Both versions choose sdpa attention wherever the model has it."""
    transformers.logging.set_verbosity_error()
    loader = AutoModelForSeq2SeqLM if has_encoder(name) else AutoModelForCausalLM
    # Version 4 loads float32 unasked, and version 5 whatever the checkpoint holds.
    precision = {} if transformers.__version__.startswith("4.") else {"dtype": dtype}
    return loader.from_pretrained(name, **precision).eval().requires_grad_(False)
