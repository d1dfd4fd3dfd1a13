"""Controllers as dictionaries, for JSON and data frames."""

from google.protobuf.json_format import MessageToDict

from steerline.naming import full_name
from steerline.records import Record
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.training_pb2 import Training


def controller_record(controller: Controller) -> Record:
    card = controller.card
    return {
        "controller": full_name(controller),
        "name": controller.name,
        "version": controller.version,
        "kind": card.training.WhichOneof("kind") or "peft",
        "tune": Training.Tune.Name(card.training.tune).removeprefix("TUNE_").lower(),
        "base": card.base.name,
        "labels": list(card.labels),
        "methods": list(controller.methods),
        "validation": dict(sorted(card.validation.items())),
        "size_bytes": controller.size_bytes,
        "digest": controller.digest,
        "created": controller.create_time.ToJsonString() if controller.version else None,
        "card": MessageToDict(card, preserving_proto_field_name=True),
    }
