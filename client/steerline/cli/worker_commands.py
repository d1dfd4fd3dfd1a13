"""The arguments of `steerline worker` and `steerline workers`."""

from typing import Annotated

import typer
from typer import Option

from steerline.cli import server_options as shared
from steerline.cli.options import Json, MetricPlugins, Models, Plugins, Precision, find_gateway, run

app = typer.Typer()


@app.command()
def worker(
    context: typer.Context,
    broker: shared.Broker = None,
    models: Models = None,
    triton: Annotated[
        str | None,
        Option(help="[grpcs://]HOST:PORT of `steerline triton`, among whose models --model picks."),
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option("--method", help="Take only requests with this method, before others do. Repeats."),
    ] = None,
    skip_methods: Annotated[
        list[str] | None, Option("--skip-method", help="Take no request with this method. Repeats.")
    ] = None,
    only: Annotated[
        str | None, Option(help="Do one kind of work: generation, scoring or training.")
    ] = None,
    plugins: Plugins = None,
    precision: Precision = None,
    device: shared.Device = None,
    threads: shared.Threads = None,
    cache_size: shared.CacheSize = None,
    max_tuned_models: shared.MaxTunedModels = None,
    tuned_cache_size: shared.TunedCacheSize = None,
    controller_cache: shared.ControllerCache = None,
    max_rows: shared.MaxRows = None,
    max_waiting: shared.MaxWaiting = None,
    max_cost: shared.MaxCost = None,
    prompt_chunk: shared.PromptChunk = None,
    stream_interval: shared.StreamInterval = None,
    compile: shared.Compile = None,
    job_requests: shared.JobRequests = None,
    drain_seconds: shared.DrainSeconds = None,
    metrics_listen: shared.MetricsListen = None,
    log_level: shared.LogLevel = None,
    log_format: shared.LogFormat = None,
    log_prompts: shared.LogPrompts = None,
    metric_plugins: MetricPlugins = None,
    scorers: shared.Scorers = None,
    scorer_device: shared.ScorerDevice = None,
    scorer_batch_tokens: shared.ScorerBatchTokens = None,
    scorer_cache_size: shared.ScorerCacheSize = None,
) -> None:
    """Run a Celery worker that generates, scores and trains for every gateway on its broker.

    Each option can also be a variable, such as STEERLINE_BROKER or STEERLINE_MODELS.
    """
    from steerline.cli import gateways

    run(gateways.work(shared.given(context)), status_if_stopped=0)


@app.command()
def workers(
    address: Annotated[
        str, Option(envvar="STEERLINE_ADDRESS", help="The gateway, as [grpcs://]HOST:PORT.")
    ],
    as_json: Json = False,
) -> None:
    """List a gateway's workers, what each serves, and how much waits in their queues."""
    from steerline.cli import workers

    run(workers.print_workers(find_gateway(address), as_json=as_json))
