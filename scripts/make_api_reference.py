"""Writes docs/api-reference.md from the protos' descriptors and comments."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet, MethodOptions

from scripts.protoc import FILES, ROOT, image
from steerline.catalogue import Catalogue
from steerline.parameters import describe_parameters, rules_in_words
from steerline.v1 import roles_pb2
from steerline.validate import validate_pb2

PAGE = ROOT / "docs/api-reference.md"
PACKAGE = "steerline.v1."
INTRODUCTION = """\
<!-- Generated from proto/ by scripts/make_api_reference.py. -->
# API reference

Every service of `steerline.v1`, and every message that they carry. [api.md](api.md) is the guide.
An RPC's role is the least [role](access.md#roles) that may call it. It is safe to retry if it is
marked as read-only or idempotent. Bounds apply to a field that is set.
"""
SAFETY = {MethodOptions.NO_SIDE_EFFECTS: "Read-only.", MethodOptions.IDEMPOTENT: "Idempotent."}
METHOD_NAMES = {params.DESCRIPTOR: name for name, params in Catalogue().types.items()}


def render() -> str:
    files = [import_module(f"{PACKAGE}{file.stem}_pb2").DESCRIPTOR for file in FILES]
    services = [service for file in files for service in file.services_by_name.values()]
    carried = dict.fromkeys(
        each
        for service in services
        for rpc in service.methods
        for message in (rpc.input_type, rpc.output_type)
        for each in reachable(message)
    )
    comments = read_comments()
    blocks = [INTRODUCTION, " · ".join(map(link, services)) + "\n"]
    for service in services:
        blocks += describe_service(service, comments)
    blocks.append("## Messages\n")
    for each in sorted(carried, key=short_name):
        describe = describe_enum if isinstance(each, EnumDescriptor) else describe_message
        blocks += [f"### {short_name(each)}\n", *describe(each, comments)]
    return "\n".join(block for block in blocks if block.strip())


def read_comments() -> dict[str, str]:
    """By full name. The stubs' descriptors have none."""
    comments = {}
    for file in FileDescriptorSet.FromString(image()).file:
        for location in file.source_code_info.location:
            if location.leading_comments and len(location.path) % 2 == 0:
                lines = location.leading_comments.splitlines()
                comments[name_at(file, location.path)] = " ".join(" ".join(lines).split())
    return comments


def name_at(file: Any, path: list[int]) -> str:
    """A location's path is pairs of a field's number and an index."""
    names, part = [file.package], file
    for number, index in zip(path[::2], path[1::2], strict=True):
        part = getattr(part, part.DESCRIPTOR.fields_by_number[number].name)
        if not hasattr(part, "add"):
            return ""
        part = part[index]
        names.append(getattr(part, "name", ""))
    return ".".join(names)


def reachable(start: Descriptor) -> list[Descriptor | EnumDescriptor]:
    """The messages and enums in a message, but for those of the method reference."""
    found = [start] if start.full_name.startswith(PACKAGE) else []
    for each in found:
        for field in map(value_of, getattr(each, "fields", ())):
            part = field.message_type or field.enum_type
            is_ours = part and part.full_name.startswith(PACKAGE)
            if is_ours and part not in found and part not in METHOD_NAMES:
                found.append(part)
    return found


def describe_service(service: Any, comments: dict[str, str]) -> list[str]:
    def row(rpc: Any) -> list[str]:
        options = rpc.GetOptions()
        role = roles_pb2.Role.Name(options.Extensions[roles_pb2.required_role])
        notes = comments.get(rpc.full_name), SAFETY.get(options.idempotency_level)
        return [
            f"`{rpc.name}`",
            "stream of " * rpc.client_streaming + link(rpc.input_type),
            "stream of " * rpc.server_streaming + link(rpc.output_type),
            role.removeprefix("ROLE_").lower(),
            " ".join(filter(None, notes)),
        ]

    rpcs = table(["RPC", "Request", "Reply", "Role", "Notes"], map(row, service.methods))
    return [f"## {service.name}\n", comments.get(service.full_name, "") + "\n", rpcs]


def describe_message(message: Any, comments: dict[str, str]) -> list[str]:
    about = " ".join([comments.get(message.full_name, ""), *choices(message, comments)]).strip()
    if not message.fields:
        return [f"{about} It has no fields.\n".lstrip()]
    parameters = describe_parameters(message._concrete_class)
    rows = (
        [
            f"`{field.name}`",
            type_of(field),
            each.default_value if field.has_default_value else "",
            rules_in_words(each),
            each.help or comments.get(field.full_name, ""),
        ]
        for field, each in zip(message.fields, parameters, strict=True)
    )
    return [about + "\n", table(["Field", "Type", "Default", "Allowed", "Meaning"], rows)]


def choices(message: Any, comments: dict[str, str]) -> Iterator[str]:
    def sentence(names: Iterable[str], required: bool) -> str:
        listed = ", ".join(f"`{name}`" for name in names)
        return f"It has {'exactly' if required else 'at most'} one of {listed}."

    for rule in message.GetOptions().Extensions[validate_pb2.message].oneof:
        yield sentence(rule.fields, rule.required)
    for oneof in message.oneofs:
        required = oneof.GetOptions().Extensions[validate_pb2.oneof].required
        yield sentence((field.name for field in oneof.fields), required)
        if comment := comments.get(oneof.full_name):
            yield comment


def describe_enum(enum: Any, comments: dict[str, str]) -> list[str]:
    rows = (
        [f"`{value.name}`", str(value.number), comments.get(f"{enum.full_name}.{value.name}", "")]
        for value in enum.values
    )
    return [comments.get(enum.full_name, "") + "\n", table(["Value", "Number", "Meaning"], rows)]


def value_of(field: FieldDescriptor) -> FieldDescriptor:
    """A map's values, or else the field itself."""
    entry = field.message_type
    return entry.fields_by_name["value"] if entry and entry.GetOptions().map_entry else field


def type_of(field: FieldDescriptor) -> str:
    if value_of(field) is not field:
        return "map from {} to {}".format(*map(type_of, field.message_type.fields))
    named = field.message_type or field.enum_type
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    return "list of " * field.is_repeated + (link(named) if named else scalar)


def short_name(part: Any) -> str:
    return part.full_name.removeprefix(PACKAGE)


def link(part: Any) -> str:
    name = short_name(part)
    if part in METHOD_NAMES:
        return f"[{name}](method-reference.md#{METHOD_NAMES[part]})"
    return name if name == part.full_name else f"[{name}](#{name.lower().replace('.', '')})"


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    """Without the columns that are empty."""
    columns = [column for column in zip(heads, *rows, strict=True) if any(column[1:])]
    lines = [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n"
        for row in zip(*columns, strict=True)
    ]
    lines.insert(1, "|---" * len(columns) + "|\n")
    return "".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
