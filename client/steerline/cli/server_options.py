"""The options that the commands which start a server share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

TlsCertificate = Annotated[Path | None, Option(help="The certificate chain, as PEM.")]
TlsKey = Annotated[Path | None, Option(help="Its private key, as PEM.")]
BehindTlsProxy = Annotated[
    bool | None, Option(help="A proxy ends TLS for other machines, so require keys.")
]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]
Threads = Annotated[int | None, Option(help="Threads for tensor work.")]
CacheSize = Annotated[str | None, Option(help="The cache's budget, such as 2GiB.")]
MaxTunedModels = Annotated[
    int | None, Option(help="The most controllers that are whole models to keep loaded.")
]
TunedCacheSize = Annotated[str | None, Option(help="The cache of each of those, such as 512MiB.")]
ControllerCache = Annotated[Path | None, Option(help="A folder for copies of controllers' files.")]
MaxRows = Annotated[
    int | None, Option(help="The most samples, beams and candidates a model runs at once.")
]
MaxWaiting = Annotated[
    int | None, Option(help="The most requests of one priority that wait for a model.")
]
MaxCost = Annotated[int | None, Option(help="The most rows × tokens × model passes in a request.")]
PromptChunk = Annotated[int | None, Option(help="The most prompt tokens in a step.")]
StreamInterval = Annotated[
    float | None, Option(help="The least seconds between two messages of a stream.")
]
Compile = Annotated[
    bool | None, Option(help="On a GPU, fuse each layer's operations. It slows the start.")
]
DrainSeconds = Annotated[
    float | None, Option(help="How long running requests get to finish at shutdown.")
]
MetricsListen = Annotated[
    str | None, Option(help="HOST:PORT for Prometheus's /metrics, and /health, over HTTP.")
]
LogLevel = Annotated[str | None, Option(help="debug, info, warning or error.")]
LogFormat = Annotated[str | None, Option(help="json or text.")]
LogPrompts = Annotated[
    bool | None, Option(help="Let logs hold prompts, and errors' messages, which quote them.")
]
Broker = Annotated[
    str | None,
    Option(help="A cluster's Redis, as redis[s]://HOST:PORT. With a password, use the variable."),
]
JobRequests = Annotated[
    int | None, Option(help="The most generation requests that jobs have in flight.")
]
Scorers = Annotated[str | None, Option(help="More models for metrics, as JSON.")]
DefaultScorers = Annotated[
    str | None, Option(help="The scorer that each metric uses by default, as JSON.")
]
ScorerDevice = Annotated[str | None, Option(help="The scorers' torch device, or auto.")]
ScorerBatchTokens = Annotated[int | None, Option(help="The most tokens in a scorer's batch.")]
ScorerCacheSize = Annotated[
    str | None, Option(help="Memory for what scorers have read, such as 512MiB.")
]


def given(context: typer.Context) -> dict[str, Any]:
    """A command's options. An empty list was not given, and must not hide its variable."""
    return {
        name: (list(value) or None) if isinstance(value, list | tuple) else value
        for name, value in context.params.items()
    }
