"""Controllers as dictionaries, for JSON, data frames and people."""

from google.protobuf.json_format import MessageToDict
from rich.filesize import decimal

from steerline.naming import full_name
from steerline.records import Record
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.training_pb2 import Training
from steerline.wording import enum_word

_MOST_LISTED_LABELS = 6


def controller_record(controller: Controller) -> Record:
    card = controller.card
    return {
        "controller": full_name(controller),
        "name": controller.name,
        "version": controller.version,
        "kind": card.training.WhichOneof("kind") or "peft",
        "tune": enum_word(Training.Tune, card.training.tune),
        "base": card.base.name,
        "labels": list(card.labels),
        "methods": list(controller.methods),
        "validation": dict(sorted(card.validation.items())),
        "size_bytes": controller.size_bytes,
        "digest": controller.digest,
        "created": controller.create_time.ToJsonString() if controller.version else None,
        "card": MessageToDict(card, preserving_proto_field_name=True),
    }


def labels_in_brief(controller: Controller) -> str:
    labels = controller.card.labels
    more = len(labels) - _MOST_LISTED_LABELS
    return ", ".join(labels[:_MOST_LISTED_LABELS]) + f" and {more} more" * (more > 0)


def controller_in_words(controller: Controller) -> Record:
    record, data = controller_record(controller), controller.card.data
    settings = record["card"]["training"]
    counts = f"{data.training_count} examples, {data.validation_count} held out"
    counts += f", {data.cut_count} cut at max_tokens" * bool(data.cut_count)
    return {
        **{key: record[key] for key in ("controller", "kind", "tune", "base", "methods")},
        "labels": ", ".join(record["labels"]),
        "settings": ", ".join(
            f"{key} {value}"
            for key, value in (settings.get(record["kind"], {}) | settings).items()
            if key not in ("model", "config", "tune", record["kind"])
        ),
        "data": f"{data.name or 'rows'}: {counts}" if data.training_count else "",
        "terms": data.terms,
        "validation": ", ".join(
            f"{key} {value:.4g}" for key, value in record["validation"].items()
        ),
        "command": controller.card.command,
        "size": decimal(controller.size_bytes),
        "digest": controller.digest,
        "created": record["created"],
    }
