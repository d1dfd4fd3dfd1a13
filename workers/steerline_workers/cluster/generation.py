"""Generation as a cluster's task: what a request needs, and what a worker's engine offers."""

import hashlib
from collections.abc import Iterable

from google.protobuf.message import Message

from steerline.catalogue import Catalogue, traits_of
from steerline.v1.generation_pb2 import PRIORITY_BATCH, GenerateRequest
from steerline.v1.methods_pb2 import DESCRIPTOR as BUILT_IN_FILE
from steerline_workers.cluster.roster import Need

LIVE, BATCH = "live", "batch"


def need_of(request: GenerateRequest, catalogue: Catalogue) -> Need:
    search, controls = catalogue.resolve(request.methods)
    kind = BATCH if request.priority == PRIORITY_BATCH else LIVE
    return Need(kind, abilities_for(map(type, (search, *controls))), request.model)


def abilities_for(methods: Iterable[type[Message]]) -> frozenset[str]:
    return frozenset(map(_ability, methods))


def _ability(params: type[Message]) -> str:
    name, file = traits_of(params).name, params.DESCRIPTOR.file
    if file is BUILT_IN_FILE:
        return f"method {name}"
    # Under another definition, a worker would misread a plug-in's parameters.
    return f"method {name} (version {hashlib.sha256(file.serialized_pb).hexdigest()[:6]})"
