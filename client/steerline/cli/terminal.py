"""Prints text from models, files and servers, none of which may drive the terminal."""

import json
import re
import sys

# Control characters but tab and newline, and the marks that break or reorder a line.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    """Spells unsafe characters as JSON does, so that it leaves the meaning of JSON unchanged."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_text(text: str, end: str = "\n") -> None:
    print(escaped(text), end=end, flush=True)


def print_json(value: object) -> None:
    print_text(json.dumps(value, ensure_ascii=False))


def print_note(text: str) -> None:
    """One line on standard error."""
    print(escaped(" ".join(text.splitlines())), file=sys.stderr, flush=True)
