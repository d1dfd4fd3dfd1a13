"""A controller's file: safetensors, with the card and any model's own files as metadata.

Its tensors are `prefixes`, [labels, keys or values, layers, key heads, slots, head size]; or an
adapter's `LAYER.down` and `LAYER.up`; or a whole model's. A classifier adds `head.weight` and
`head.bias`, as does a summariser's tagger. PPLM's discriminator also has `head.votes`, [tokens,
labels], whose mean over a text is added to its logits. Layers of a controller's own are under
`inserts.`.
"""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from google.protobuf import json_format
from safetensors import SafetensorError, safe_open

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard

FORMAT = 1
PREFIXES, HEAD_WEIGHT, HEAD_BIAS = "prefixes", "head.weight", "head.bias"
HEAD_VOTES = "head.votes"
INSERTS, SUMMARIES = "inserts.", "summaries"
DOWN, UP = ".down", ".up"
MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)
_CARD = "steerline"


def metadata_of(card: ControllerCard, model_files: Mapping[str, str]) -> dict[str, str]:
    text = json_format.MessageToJson(
        card, preserving_proto_field_name=True, indent=None, sort_keys=True, ensure_ascii=False
    )
    return {"format": "pt", _CARD: text, **model_files}


def read_card(file: Path) -> ControllerCard:
    try:
        text = _metadata(file).get(_CARD)
        if text is None:
            raise invalid("the file is not a controller: it has no card. For PEFT, give the folder")
        card = json_format.Parse(text, ControllerCard(), ignore_unknown_fields=True)
    except (SafetensorError, json_format.ParseError) as error:
        raise invalid(f"the file is not a controller, or is damaged: {error}") from None
    if card.format != FORMAT:
        raise invalid(f"the controller has format {card.format}, and this release reads {FORMAT}")
    return card


def digest_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def as_model_folder(file: Path) -> Path:
    """A folder beside a whole model's file, from which transformers loads it."""
    folder = file.with_suffix(".model")
    if not (weights := folder / "model.safetensors").exists():
        folder.mkdir(exist_ok=True)
        metadata = _metadata(file)
        for name in metadata.keys() & MODEL_FILES:
            (folder / name).write_text(metadata[name], "utf-8")
        weights.symlink_to(file)
    return folder


@cache
def shipped() -> dict[str, Path]:
    """The controllers that come with the package, by name."""
    return {file.stem: file for file in sorted(Path(__file__).parent.glob("shipped/*.safetensors"))}


def _metadata(file: Path) -> dict[str, str]:
    with safe_open(file, "numpy") as opened:
        return opened.metadata() or {}
