"""All that a method from outside the package imports, and the loading of such methods."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import Message

from steerline.catalogue import plugin_messages, traits_of, with_imports
from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import Finding
from steerline_evaluators.plugin_loading import classes_in, loading
from steerline_workers.engine.draws import draw
from steerline_workers.engine.edits import Edits
from steerline_workers.engine.ranking import top_k
from steerline_workers.engine.rows import Row
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.base import (
    Control,
    EditingControl,
    GradientControl,
    Group,
    GroupControl,
    Method,
    PonderingSearch,
    Search,
    Stage,
)
from steerline_workers.methods.registry import BUILT_IN
from steerline_workers.methods.trained import Remembering, Reranker

__all__ = [
    "Control",
    "EditingControl",
    "Edits",
    "Finding",
    "Group",
    "PonderingSearch",
    "Row",
    "Search",
    "Stage",
    "draw",
    "invalid",
    "message",
    "top_k",
    "upload",
]

_OURS = with_imports([methods_pb2.DESCRIPTOR])
_PREAMBLE = (
    'edition = "2023"; package steerline.v1.custom; '
    'import "buf/validate/validate.proto"; import "steerline/v1/methods.proto"; '
)
# The engine runs only one of a request's controls that do such a thing.
_EXCLUSIVE = {
    "move the hidden state": (GradientControl, Remembering),
    "rank the finished texts": (Reranker,),
}


def message(name: str, body: str) -> type[Message]:
    """Compiles the body of a protobuf message that holds a method's parameters."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, file = Path(scratch), f"steerline_custom_{name}.proto"
        (folder / file).write_text(f"{_PREAMBLE}message {name} {{{body}}}", "utf-8")
        (folder / "known").write_bytes(FileDescriptorSet(file=_OURS.values()).SerializeToString())
        command = [sys.executable, "-m", "grpc_tools.protoc", "--descriptor_set_in=known", "-I."]
        run = subprocess.run([*command, "-oout", file], cwd=folder, capture_output=True, text=True)
        if run.returncode:
            raise ValueError(" ".join(run.stderr.split()))
        compiled = FileDescriptorSet.FromString((folder / "out").read_bytes())
    return message_factory.GetMessageClass(plugin_messages(compiled)[0])


def load_methods(plugins: Sequence[str]) -> tuple[list[type[Method[Any]]], FileDescriptorSet]:
    """Every method, and the proto files that a gateway needs to know the plug-ins' parameters."""
    methods = list(BUILT_IN)
    for plugin in dict.fromkeys(plugins):
        with loading(plugin) as names:
            for method in _methods_in(names):
                _check(method, methods)
                methods.append(method)
    files = [method.params_type.DESCRIPTOR.file for method in methods[len(BUILT_IN) :]]
    theirs = [file for name, file in with_imports(files).items() if name not in _OURS]
    return methods, FileDescriptorSet(file=theirs)


def _methods_in(names: Mapping[str, Any]) -> list[type[Method[Any]]]:
    found = [each for each in classes_in(names, Method, "params_type") if each not in BUILT_IN]
    if not found:
        raise ValueError("it defines no Search or Control with a params_type")
    return found


def _check(method: type[Method[Any]], others: Sequence[type[Method[Any]]]) -> None:
    traits = traits_of(method.params_type)
    is_search = issubclass(method, Search)
    kind = methods_pb2.METHOD_KIND_SEARCH if is_search else methods_pb2.METHOD_KIND_CONTROL
    if not traits.name or traits.kind != kind:
        wanted = methods_pb2.MethodKind.Name(kind)
        raise ValueError(f"the traits of {method.__name__} need a name and kind: {wanted}")
    if any(traits_of(other.params_type).name == traits.name for other in others):
        raise ValueError(f"another method is named {traits.name}")
    for action, kinds in _EXCLUSIVE.items():
        if issubclass(method, kinds) and action not in traits.exclusive:
            raise ValueError(f'the traits of {method.__name__} need exclusive: "{action}"')
    if issubclass(method, Control) and not method.stage:
        adjusts = method.adjust is not Control.adjust or issubclass(
            method, EditingControl | GroupControl
        )
        if adjusts:
            raise ValueError(f"{method.__name__} adjusts scores, so it needs a stage")
