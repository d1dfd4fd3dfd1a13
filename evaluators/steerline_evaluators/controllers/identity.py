"""Tells whether two models are the same, whatever they are called and however they are loaded."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_SAMPLES = 64
_TENSOR_BYTES, _MOST_HEADER_BYTES = 4096, 100 << 20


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


def folder_digest(folder: Path) -> str:
    """From its settings and the start of each tensor, so that it is quick for any size of model."""
    parts: list[bytes] = []
    # Loading the model says what is wrong with a damaged folder.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        parts += (file.read_bytes() for file in sorted(folder.glob("*config.json")))
        parts += (part for file in sorted(folder.glob("*.safetensors")) for part in _starts(file))
    return _digest(b"".join(parts))[:12]


def _starts(file: Path) -> Iterator[bytes]:
    """By hand, since safetensors reads bfloat16 only through torch, which a gateway lacks."""
    with file.open("rb") as stream:
        header = stream.read(min(int.from_bytes(stream.read(8), "little"), _MOST_HEADER_BYTES))
        yield header
        for name, tensor in json.loads(header).items():
            if name != "__metadata__":
                stream.seek(8 + len(header) + tensor["data_offsets"][0])
                yield stream.read(_TENSOR_BYTES)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
