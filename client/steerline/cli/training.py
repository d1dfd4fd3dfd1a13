"""`steerline train`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from steerline.cli.bases import located
from steerline.cli.controllers import print_controller
from steerline.cli.following import see_through
from steerline.cli.gateways import Gateway
from steerline.client import AsyncClient
from steerline.errors import invalid
from steerline.v1.jobs_pb2 import Job

_LONGEST_CONFIG = 16384


async def train(gateway: Gateway, request: dict[str, Any], wait: bool, as_json: bool) -> None:
    if request["model"] and not gateway.address:
        request["model"] = located(request["model"])
        gateway = gateway.serving([request["model"]])
    if request["config"]:
        request["config"] = _read_config(request["config"])
    async with gateway.connect("evaluator") as client:
        job = await client.controllers.train(**request)
        await see_through(gateway, client, job, print_result, wait, as_json)


async def models_for(client: AsyncClient, job: Job) -> Sequence[str]:
    return (await client.controllers.get_training(job.name)).models


async def print_result(client: AsyncClient, job: Job, as_json: bool) -> None:
    print_controller(await client.controllers.wait_for_training(job.name), as_json)


def command_line(kind: str, options: Mapping[str, Any]) -> str:
    """For the card, which others may read, so it names no folder."""
    words = ["steerline", "train", kind]
    for option, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, Path) or (option == "model" and value and _is_folder(value)):
                value = Path(value).resolve().name if option == "model" else Path(value).name
            if value is not None:
                words += [f"--{option.replace('_', '-')}", str(value)]
    return shlex.join(words)


def _is_folder(model: str) -> bool:
    return model.startswith(("/", ".", "~")) or Path(model).is_dir()


def _read_config(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        content = file.read(_LONGEST_CONFIG + 1)
    if len(content) > _LONGEST_CONFIG:
        raise invalid(f"{path}: a config may have {_LONGEST_CONFIG} characters")
    return content
