"""The methods that a server knows, as protobuf messages: the built-in ones and its plug-ins'."""

from collections.abc import Iterable
from typing import Any, cast

from google.protobuf import message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline.v1.methods_pb2 import METHOD_KIND_SEARCH, Method, MethodTraits, Sample

_CASES = {
    field.message_type.full_name: field
    for field in Method.DESCRIPTOR.fields
    if field.message_type and field.name != "custom"
}


def traits_of(params: Message | type[Message]) -> MethodTraits:
    return _traits(cast(Descriptor, params.DESCRIPTOR))


def _traits(descriptor: Descriptor) -> MethodTraits:
    return descriptor.GetOptions().Extensions[methods_pb2.traits]


def _default_rank(traits: MethodTraits) -> tuple[bool, bool, bool, str]:
    """Whose default search wins, in whatever order a request lists its controls."""
    # A control that is made for a beam may write nonsense when sampled.
    samples = traits.default_search.HasField("sample")
    return not traits.needs_default_search, not traits.outputs_limited_by, samples, traits.name


def pack(params: Message) -> Method:
    """Wraps a method's parameters for a request."""
    method = Method()
    if case := _CASES.get(params.DESCRIPTOR.full_name):
        getattr(method, case.name).CopyFrom(params)
    else:
        # The same bytes each time, for the digest behind an idempotency key.
        method.custom.Pack(params, deterministic=True)
    return method


def with_imports(files: Iterable[Any]) -> dict[str, FileDescriptorProto]:
    """Proto files and all that they import, by name, each after its imports."""
    found: dict[str, FileDescriptorProto] = {}
    for file in files:
        found |= with_imports(file.dependencies)
        found[file.name] = FileDescriptorProto.FromString(file.serialized_pb)
    return found


def plugin_pool(plugin_files: FileDescriptorSet, *others: Any) -> DescriptorPool:
    """A pool of their own, as two servers may have different plug-ins of one name."""
    pool = DescriptorPool()
    for file in (*with_imports([methods_pb2.DESCRIPTOR, *others]).values(), *plugin_files.file):
        pool.Add(file)
    return pool


def plugin_messages(plugin_files: FileDescriptorSet) -> list[Descriptor]:
    pool = plugin_pool(plugin_files)
    files = [pool.FindFileByName(file.name) for file in plugin_files.file]
    return [message for file in files for message in file.message_types_by_name.values()]


class Catalogue:
    """Maps method names to the messages that hold their parameters."""

    def __init__(self, plugin_files: FileDescriptorSet | None = None) -> None:
        self.plugin_files = plugin_files or FileDescriptorSet()
        descriptors = [cast(Descriptor, case.message_type) for case in _CASES.values()]
        if self.plugin_files.file:
            descriptors += [d for d in plugin_messages(self.plugin_files) if _traits(d).name]
        self.types: dict[str, type[Message]] = {
            _traits(d).name: message_factory.GetMessageClass(d) for d in descriptors
        }

    def unpack(self, method: Method) -> Message:
        """The parameters inside a request's method."""
        case = method.WhichOneof("method")
        if case is None:
            raise invalid("methods: an entry names no method")
        if case != "custom":
            return cast(Message, getattr(method, case))
        for name, params_type in self.types.items():
            if params_type.DESCRIPTOR.full_name == method.custom.TypeName():
                try:
                    return params_type.FromString(method.custom.value)
                except DecodeError:
                    raise invalid(f"methods: the parameters of {name} cannot be decoded") from None
        raise invalid(f"methods: this server has no method {method.custom.TypeName()[:200]!r}")

    def resolve(self, methods: Iterable[Method]) -> tuple[Message, list[Message]]:
        """A request's search, with the default filled in, and its controls."""
        searches: list[Message] = []
        controls: list[Message] = []
        for params in map(self.unpack, methods):
            is_search = traits_of(params).kind == METHOD_KIND_SEARCH
            (searches if is_search else controls).append(params)
        if len(searches) > 1:
            first, second = (traits_of(search).name for search in searches[:2])
            raise invalid(f"methods: {first} and {second} are both searches, and a request has one")
        searches += [
            self.unpack(traits.default_search)
            for traits in sorted(map(traits_of, controls), key=_default_rank)
            if traits.HasField("default_search")
        ]
        search = searches[0] if searches else Sample()
        _check_pairs(traits_of(search), sorted(map(traits_of, controls), key=lambda t: t.name))
        return search, controls


def _check_pairs(search: MethodTraits, controls: Iterable[MethodTraits]) -> None:
    doers: dict[str, str] = {}
    for control in controls:
        name, needed = control.name, control.default_search.WhichOneof("method")
        if control.needs_default_search and search.name != needed:
            raise invalid(f"methods: {name} works only with {needed}; got {search.name}")
        if search.works_only_with and name not in search.works_only_with:
            raise invalid(f"methods: {search.name} does not work with {name}")
        for action in control.exclusive:
            if doers.setdefault(action, name) != name:
                raise invalid(f"methods: {doers[action]} and {name} both {action}; use one")
