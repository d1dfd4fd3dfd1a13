"""The commands' arguments. Each imports its work when it runs, so that `--help` starts fast."""

import contextlib
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Controllable text generation.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Address = Annotated[
    str | None,
    Option(
        envvar="STEERLINE_ADDRESS",
        help="The gateway, as HOST:PORT or unix:PATH. Without it, the command runs its own.",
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
Precision = Annotated[str | None, Option(help="auto, bfloat16, float16 or float32.")]


@app.command()
def serve(
    context: typer.Context,
    listen: Annotated[
        str | None, Option(help="A loopback HOST:PORT (127.0.0.1:50051), or unix:PATH.")
    ] = None,
    models: Models = None,
    plugins: Plugins = None,
    precision: Precision = None,
    device: Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")] = None,
    threads: Annotated[int | None, Option(help="Threads for tensor work.")] = None,
    cache_size: Annotated[str | None, Option(help="The cache's budget, such as 2GiB.")] = None,
    max_rows: Annotated[
        int | None, Option(help="The most samples, beams and candidates a model runs at once.")
    ] = None,
    max_waiting: Annotated[
        int | None, Option(help="The most requests of one priority that wait for a model.")
    ] = None,
    max_cost: Annotated[
        int | None, Option(help="The most rows × tokens × model passes in a request.")
    ] = None,
    prompt_chunk: Annotated[int | None, Option(help="The most prompt tokens in a step.")] = None,
    stream_interval: Annotated[
        float | None, Option(help="The least seconds between two messages of a stream.")
    ] = None,
    compile: Annotated[
        bool | None, Option(help="On a GPU, fuse each layer's operations. It slows the start.")
    ] = None,
    drain_seconds: Annotated[
        float | None, Option(help="How long running requests get to finish at shutdown.")
    ] = None,
) -> None:
    """Run a gateway and its engine.

    Each option can also be a variable, such as STEERLINE_MAX_ROWS or STEERLINE_MODELS.
    """
    from steerline.cli import gateways

    # An empty list is an option that was not given, and must not hide its variable.
    settings = context.params | {"models": models or None, "plugins": plugins or None}
    _run(gateways.serve(settings), status_if_stopped=0)


@app.command()
def generate(
    prompt: Annotated[str | None, Argument(help="The text to continue.")] = None,
    table: Annotated[
        Path | None,
        Option("--input", help="A CSV, TSV, JSON Lines or xlsx file with a prompt column."),
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option("--method", help="As name:key=value,key=value; see `steerline methods`. Repeats."),
    ] = None,
    model: Annotated[
        str | None, Option(help="A served model; with no address, a hub name or a folder.")
    ] = None,
    max_tokens: Annotated[int | None, Option(help="The most new tokens in a text.")] = None,
    min_tokens: Annotated[
        int | None, Option(help="The fewest tokens before the model may end.")
    ] = None,
    n: Annotated[int | None, Option("--n", "-n", help="How many texts for a prompt.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Fixes the random draws.")] = None,
    chat: Annotated[bool, Option("--chat", help="Send the prompt as a user's message.")] = False,
    system: Annotated[str | None, Option(help="A system message. Implies --chat.")] = None,
    timeout: Annotated[
        float | None, Option(min=0, max=10**6, help="Seconds for each request.")
    ] = None,
    concurrency: Annotated[int, Option(min=1, help="Requests in flight for --input.")] = 32,
    as_json: Json = False,
    address: Address = None,
    plugins: Plugins = None,
    precision: Precision = None,
) -> None:
    """Write text for a prompt, or for each row of a table."""
    from steerline.cli import gateways, generation

    own_models = [model] if model and not address else None
    job = generation.Job(
        gateways.Gateway(address, models=own_models, plugins=plugins, precision=precision),
        {
            "methods": methods,
            "model": model if address else None,
            "max_tokens": max_tokens,
            "min_tokens": min_tokens,
            "n": n,
            "seed": seed,
        },
        chat=chat,
        system=system,
        timeout=timeout,
    )
    if prompt is not None and table is None:
        _run(generation.generate_one(job, prompt, as_json=as_json))
    elif table is not None and prompt is None:
        _run(generation.generate_table(job, table, concurrency))
    else:
        raise typer.BadParameter("give either a prompt or --input FILE")


@app.command()
def methods(
    name: Annotated[str | None, Argument(help="Describe this method alone.")] = None,
    as_json: Json = False,
    address: Address = None,
    plugins: Plugins = None,
) -> None:
    """List the methods, with their parameters, ranges and defaults."""
    from steerline.cli import gateways, listings

    _run(listings.print_methods(gateways.Gateway(address, plugins=plugins), name, as_json=as_json))


@app.command()
def models(as_json: Json = False, address: Address = None, models: Models = None) -> None:
    """List the served models and what they are doing."""
    from steerline.cli import gateways, listings

    _run(listings.print_models(gateways.Gateway(address, models=models), as_json=as_json))


def _run(work: Coroutine[Any, Any, None], status_if_stopped: int = 130) -> None:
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
