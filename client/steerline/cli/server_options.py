"""The options that the commands which start a server share."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from steerline.cli.options import MetricPlugins, Models, Plugins, Precision

TlsCertificate = Annotated[Path | None, Option(help="The certificate chain, as PEM.")]
TlsKey = Annotated[Path | None, Option(help="Its private key, as PEM.")]
BehindTlsProxy = Annotated[
    bool | None, Option(help="A proxy ends TLS for other machines, so require keys.")
]
MetricsListen = Annotated[
    str | None, Option(help="HOST:PORT for Prometheus's /metrics, and /health, over HTTP.")
]
Broker = Annotated[
    str | None,
    Option(help="A cluster's Redis, as redis[s]://HOST:PORT. With a password, use the variable."),
]
JobRequests = Annotated[
    int | None, Option(help="The most generation requests that jobs have in flight.")
]
DefaultScorers = Annotated[
    str | None, Option(help="The scorer that each metric uses by default, as JSON.")
]

ENGINE = {
    "models": Models,
    "plugins": Plugins,
    "precision": Precision,
    "device": Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")],
    "threads": Annotated[int | None, Option(help="Threads for tensor work.")],
    "cache_size": Annotated[str | None, Option(help="The cache's budget, such as 2GiB.")],
    "reuse_share": Annotated[
        float | None, Option(help="The cache's share for prompts that may be used again.")
    ],
    "max_tuned_models": Annotated[
        int | None, Option(help="The most controllers that are whole models to keep loaded.")
    ],
    "tuned_cache_size": Annotated[
        str | None, Option(help="The cache of each of those, such as 512MiB.")
    ],
    "controller_cache": Annotated[
        Path | None, Option(help="A folder for copies of controllers' files.")
    ],
    "controller_cache_size": Annotated[
        str | None, Option(help="The most that those copies take, such as 8GiB.")
    ],
    "max_rows": Annotated[
        int | None, Option(help="The most samples, beams and candidates a model runs at once.")
    ],
    "max_waiting": Annotated[
        int | None, Option(help="The most requests of one priority that wait for a model.")
    ],
    "max_cost": Annotated[
        int | None, Option(help="The most rows × tokens × model passes in a request.")
    ],
    "prompt_chunk": Annotated[int | None, Option(help="The most prompt tokens in a step.")],
    "stream_interval": Annotated[
        float | None, Option(help="The least seconds between two messages of a stream.")
    ],
    "compile": Annotated[
        bool | None, Option(help="On a GPU, fuse each layer's operations. It slows the start.")
    ],
    "drain_seconds": Annotated[
        float | None, Option(help="How long running requests get to finish at shutdown.")
    ],
    "log_level": Annotated[str | None, Option(help="debug, info, warning or error.")],
    "log_format": Annotated[str | None, Option(help="json or text.")],
    "log_prompts": Annotated[
        bool | None, Option(help="Let logs hold prompts, and errors' messages, which quote them.")
    ],
}
SCORING = {
    "metric_plugins": MetricPlugins,
    "scorers": Annotated[str | None, Option(help="More models for metrics, as JSON.")],
    "scorer_device": Annotated[str | None, Option(help="The scorers' torch device, or auto.")],
    "scorer_batch_tokens": Annotated[
        int | None, Option(help="The most tokens in a scorer's batch.")
    ],
    "scorer_cache_size": Annotated[
        str | None, Option(help="Memory for what scorers have read, such as 512MiB.")
    ],
}


def taking(options: Mapping[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these options in place of its `**` parameter."""

    def extended(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = signature(command).parameters.values()
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        vars(command)["__signature__"] = Signature([*own, *added])
        command.__annotations__ |= options
        return command

    return extended


def given(context: typer.Context) -> dict[str, Any]:
    """A command's options. An empty list was not given, and must not hide its variable."""
    return {
        name: (list(value) or None) if isinstance(value, list | tuple) else value
        for name, value in context.params.items()
    }
