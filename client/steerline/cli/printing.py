"""Prints records the same way in every command: as JSON, or as a table for people."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from steerline.cli.terminal import print_json, print_note, print_table, print_text
from steerline.records import Record
from steerline.wording import counted

T = TypeVar("T")

_TIMES = ("created", "updated", "revoked", "phase_started", "ended")


def print_record(record: Record, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print_table([(key, text) for key in record if (text := _in_words(key, record[key]))])


def print_records(found: Sequence[Record], as_json: bool) -> None:
    if as_json:
        print_json(found)
    elif found:
        cells = [{key: _in_words(key, value) for key, value in each.items()} for each in found]
        keys = dict.fromkeys(key for row in cells for key in row)
        header = [key for key in keys if any(row.get(key) for row in cells)]
        print_table([header, *([row.get(key, "") for key in header] for row in cells)])


def print_listed(found: Sequence[Record], what: str, first_step: str, as_json: bool) -> None:
    """`first_step` is the command that makes one."""
    print_records(found, as_json)
    if not (found or as_json):
        print_note(f"There are no {what} yet; see `steerline {first_step} --help`.")


def print_with_parts(record: Record, key: str, parts: Sequence[Record], as_json: bool) -> None:
    """For people, the parts are a second table."""
    print_record(record | {key: parts} if as_json else record, as_json)
    if parts and not as_json:
        print_text("")
        print_records(parts, as_json)


def print_deleted(what: str, name: str, as_json: bool) -> None:
    if as_json:
        print_json({"deleted": name})
    else:
        print_text(f"Deleted the {what} {name}.")


def print_messages(messages: Iterable[Message]) -> None:
    print_json([MessageToDict(message, preserving_proto_field_name=True) for message in messages])


async def limited(items: AsyncGenerator[T, None], limit: int, noun: str) -> AsyncGenerator[T, None]:
    """The first few, or with a limit of 0, all. It says so if there are more."""
    shown = 0
    async with aclosing(items):
        async for item in items:
            if shown == limit > 0:
                print_note(f"This stops after {counted(limit, noun)}; --limit 0 shows all.")
                break
            shown += 1
            yield item


def steps_in_words(steps: Iterable[Record]) -> str:
    return ", ".join(
        f"{step['name']} {step['done']}/{step['total']}"
        + (f" ({step['failed']} failed)" if step["failed"] else "")
        for step in steps
        if step["total"]
    )


def _in_words(key: str, value: Any) -> str:
    if key == "steps":
        return steps_in_words(value)
    if value and key in _TIMES:
        return "" if value.startswith("1970") else f"{value[:10]} {value[11:16]} UTC"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " ".join(value) if isinstance(value, list) else "" if value is None else str(value)
