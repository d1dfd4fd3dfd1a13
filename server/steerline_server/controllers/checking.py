"""Checks a file that was made elsewhere. Its base is not looked at here."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from steerline.errors import invalid, prefixed
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import Training
from steerline.wording import shown
from steerline_evaluators.controllers import files
from steerline_evaluators.controllers.labels import has_topics, head_rows, is_classifier
from steerline_server.gateway.validation import check_message
from steerline_workers.guidance.keywords import LENGTHS
from steerline_workers.training.plan import KINDS, LORA, MOST_LABELS, PREFIX, kind_of

_MOST_CARD_BYTES = 128 << 10
_DTYPES = ("F16", "F32", "I64", "BOOL", "U8")
# With these, transformers would load code, kernels or weights from elsewhere.
_FOREIGN_SETTINGS = ("auto_map", "implementation", "quantization_config", "transformers_weights")


def checked_card(file: Path) -> ControllerCard:
    card = files.read_card(file)
    with prefixed("the card is damaged"):
        _check_card(card)
    with safe_open(file, "numpy") as opened:
        shapes = {name: opened.get_slice(name).get_shape() for name in opened.keys()}  # noqa: SIM118
        if card.training.tune == Training.TUNE_FULL:
            _check_model_files(opened.metadata())
        if not _has_its_tensors(card, shapes):
            raise invalid("the file lacks the tensors that its card describes")
        for name in shapes:
            if (dtype := opened.get_slice(name).get_dtype()) not in _DTYPES:
                raise invalid(f"the tensor {shown(name)} must be F16 or F32; got {dtype}")
            if not np.isfinite(opened.get_tensor(name)).all():
                raise invalid(f"the tensor {shown(name)} has values that are not finite")
    return card


def with_card(file: Path, card: ControllerCard) -> Path:
    """A copy beside the file."""
    with safe_open(file, "numpy") as opened:
        metadata = opened.metadata()
    model_files = {name: metadata[name] for name in files.MODEL_FILES if name in metadata}
    save_file(
        load_file(file), copy := file.with_suffix(".new"), files.metadata_of(card, model_files)
    )
    return copy


def _check_card(card: ControllerCard) -> None:
    if card.ByteSize() > _MOST_CARD_BYTES:
        raise invalid(f"it may have {_MOST_CARD_BYTES} bytes; got {card.ByteSize()}")
    kind, tune, count = kind_of(card.training), card.training.tune, len(card.labels)
    filled = ControllerCard.FromString(card.SerializeToString())
    if not kind:
        # It came from PEFT.
        filled.training.likelihood.SetInParent()
    check_message(filled)
    if not card.base.name or tune not in (KINDS[kind].tunes if kind else (PREFIX, LORA)):
        raise invalid("it must name its base, and a tune that suits its kind")
    if count > MOST_LABELS or len(set(map(str.casefold, filter(None, card.labels)))) < count:
        raise invalid(f"it may have {MOST_LABELS} labels, all different")
    counts = card.keyword_counts
    if kind == "ctrlsum" and (len(counts) != LENGTHS or min(counts) < 1):
        raise invalid(f"it must have {LENGTHS} keyword counts")
    if len(card.aspects) not in (0, count) or len(card.biases) not in (0, _conditions(card)):
        raise invalid("its aspects and biases must match its labels")


def _conditions(card: ControllerCard) -> int:
    return 2 if has_topics(card) else max(len(card.labels), 1)


def _has_its_tensors(card: ControllerCard, shapes: Mapping[str, Sequence[int]]) -> bool:
    if is_classifier(card):
        weight, bias = shapes.get(files.HEAD_WEIGHT, ()), shapes.get(files.HEAD_BIAS, ())
        if not (len(weight) == 2 and [weight[0]] == list(bias) == [head_rows(card)]):
            return False
        if list(shapes.get(files.HEAD_VOTES, (0, *bias))[1:]) != list(bias):
            return False
    kind = kind_of(card.training)
    if kind in ("ctrlsum", "gsum"):
        weight, bias = shapes.get(files.HEAD_WEIGHT, ()), shapes.get(files.HEAD_BIAS, ())
        retrieves = card.training.gsum.guidance == "summaries"
        if len(weight) != 2 or list(bias) != [1] or retrieves != (files.SUMMARIES in shapes):
            return False
    if kind in ("gsum", "cocon") and not any(name.startswith(files.INSERTS) for name in shapes):
        return False
    if card.training.tune == PREFIX:
        shape = shapes.get(files.PREFIXES, ())
        wanted = _conditions(card), 2, card.training.slots
        return len(shape) == 6 and (shape[0], shape[1], shape[4]) == wanted
    if card.training.tune == LORA:
        downs, ups = (
            {name.removesuffix(end): shape for name, shape in shapes.items() if name.endswith(end)}
            for end in (files.DOWN, files.UP)
        )
        ranks = {path: shape[:1] for path, shape in downs.items() if len(shape) == 2}
        return bool(ranks) and ranks == {path: shape[1:] for path, shape in ups.items()}
    return bool(shapes)


def _check_model_files(metadata: Mapping[str, str]) -> None:
    for name in ("config.json", "tokenizer_config.json", "tokenizer.json"):
        try:
            keys = [key for key, value in json.loads(metadata[name]).items() if value]
        except (KeyError, ValueError, AttributeError, RecursionError):
            raise invalid(f"the model's {name} is missing or damaged") from None
        for key in keys:
            if key.endswith((*_FOREIGN_SETTINGS, "_file", "_files")):
                raise invalid(f"the model's {name} may not set {shown(key)}")
