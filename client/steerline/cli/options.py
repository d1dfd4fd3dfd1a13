"""What the commands share: their options, and how each runs its work."""

import contextlib
from collections.abc import Coroutine
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from steerline.cli.gateways import Gateway
    from steerline.tables import Table

Address = Annotated[
    str | None,
    Option(
        envvar="STEERLINE_ADDRESS",
        help="The gateway, as [grpcs://]HOST:PORT or unix:PATH. "
        "Without it, the command runs its own.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Models = Annotated[
    list[str] | None,
    Option("--model", help="A hub name or a folder. Repeats; the first is the default."),
]
Plugins = Annotated[
    list[str] | None, Option("--plugin", help="A Python file or module with more methods. Repeats.")
]
Precision = Annotated[str | None, Option(help="auto, bfloat16, float16, float32 or int8.")]
MetricPlugins = Annotated[
    list[str] | None,
    Option("--metric-plugin", help="A Python file or module with more metrics. Repeats."),
]
Methods = Annotated[
    list[str] | None,
    Option("--method", help="As name:key=value,key=value; see `steerline methods`. Repeats."),
]
Model = Annotated[
    str | None, Option(help="A served model; with no address, a hub name or a folder.")
]
MaxTokens = Annotated[int | None, Option(help="The most new tokens in a text.")]
MinTokens = Annotated[int | None, Option(help="The fewest tokens before the model may end.")]
Chat = Annotated[bool, Option("--chat", help="Send the prompt as a user's message.")]
System = Annotated[str | None, Option(help="A system message. Implies --chat.")]
File = Annotated[
    Path, Argument(help="A CSV, TSV, JSON Lines or xlsx file, or - for standard input.")
]
Columns = Annotated[
    list[str] | None,
    Option("--column", help="As text=summary, to read `text` from the file's `summary`. Repeats."),
]
Encoding = Annotated[str | None, Option(help="The file's encoding, such as cp1252 or gb18030.")]
Name = Annotated[str, Argument(show_default=False)]
Metrics = Annotated[
    list[str] | None,
    Option(
        "--metric",
        help="As name or name:key=value; see `steerline metrics`. Repeats. "
        "By default, all that need no model and suit the data.",
    ),
]


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv or .jsonl file, gzipped if .gz follows.")
]
Form = Annotated[
    Format | None, Option("--format", help="By default, as the file's name says, or jsonl.")
]
Replace = Annotated[bool, Option("--force", help="Replace the file if it exists.")]
Wait = Annotated[bool, Option(help="Wait for the job to end. Otherwise, print the job.")]


def find_gateway(address: str | None, **settings: object) -> "Gateway":
    from steerline.cli.gateways import Gateway

    return Gateway(address, **settings)


def open_table(path: Path, encoding: str | None, columns: list[str] | None) -> "Table":
    from steerline.tables import Table

    pairs = [column.partition("=") for column in columns or ()]
    names = {ours: theirs for ours, _, theirs in pairs if ours and theirs}
    if len(names) < len(pairs):
        raise typer.BadParameter("write each --column once, as text=summary")
    if str(path) == "-" or path.is_fifo():
        from steerline.cli.piping import read_pipe

        path, content = read_pipe(path)
        return Table(path, encoding, names, content)
    return Table(path, encoding, names)


def run(work: Coroutine[Any, Any, None], status_if_stopped: int = 130) -> None:
    """Runs a command's work. A signal cancels it, so that it ends all that it started."""
    import asyncio
    import signal

    from steerline.errors import SteerlineError

    async def until_signalled() -> None:
        task = asyncio.ensure_future(work)
        with contextlib.suppress(NotImplementedError):  # On Windows, asyncio.run handles Ctrl-C.
            for number in (signal.SIGINT, signal.SIGTERM):
                task.get_loop().add_signal_handler(number, task.cancel)
        await task

    try:
        asyncio.run(until_signalled())
    except asyncio.CancelledError:
        raise typer.Exit(status_if_stopped) from None
    except SteerlineError as error:
        raise typer.TyperException(error.message) from None


def require_server_unless(wait: bool, address: str | None) -> None:
    if not (wait or address):
        raise typer.BadParameter("--no-wait needs --address, since a server must do the work")
