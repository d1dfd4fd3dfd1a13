"""Tells whether two models are the same, whatever they are called and however they are loaded."""

import hashlib
import json
from typing import Any

_SAMPLES = 64


def weights_digest(model: Any) -> str:
    """From a few numbers of each tensor, rounded so that every precision gives the same."""
    samples = []
    for name, parameter in model.base_model.named_parameters():
        # These differ with the class that loads a checkpoint.
        if not name.startswith(("pooler.", "lm_head.")):
            flat = parameter.detach().flatten()
            picked = flat[:: len(flat) // _SAMPLES + 1]
            samples.append(picked.bfloat16().float().cpu().numpy().tobytes())
    return _digest(b"".join(sorted(samples)))


def tokenizer_digest(tokenizer: Any) -> str:
    return _digest(json.dumps(tokenizer.get_vocab(), sort_keys=True).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
