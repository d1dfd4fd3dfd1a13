"""Real text for the benchmarks: the passages shipped here, or a column of the user's table."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from steerline.errors import SteerlineError
from steerline.tables import Table


def add_data_options(parser: ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, help="a JSON Lines or CSV file, gzipped or not")
    parser.add_argument("--field", default="text", help="the field of --data to read (text)")


def read_passages(options: Namespace) -> list[str]:
    if not options.data:
        blocks = Path(__file__).with_name("passages.txt").read_text("utf-8").split("\n\n")
        return [" ".join(block.split()) for block in blocks if not block.startswith("#")]
    field = options.field.lower()
    try:
        return [row.text(field).strip() for row in Table(options.data).rows([field])]
    except SteerlineError as error:
        raise SystemExit(str(error)) from None


def excerpt(passages: Sequence[str], start: int, tokens: int, tokenizer: Any) -> str:
    """That many tokens from the start of a passage, running on into the next ones if need be."""
    text = ""
    for index in count(start):
        text += passages[index % len(passages)] + "\n\n"
        spans = tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).offsets
        if len(spans) > tokens:
            break
    return text[: spans[tokens - 1][1]]
