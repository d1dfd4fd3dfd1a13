"""`steerline train`."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steerline.cli.bases import located
from steerline.cli.controllers import print_controller
from steerline.cli.following import follow
from steerline.cli.gateways import Gateway
from steerline.cli.stored import print_record
from steerline.client import AsyncClient
from steerline.errors import invalid
from steerline.records import job_record
from steerline.v1.jobs_pb2 import Job

JOB_KIND = "training"

_MOST_CONFIG_BYTES = 16384


async def train(address: str | None, request: dict[str, Any], wait: bool, as_json: bool) -> None:
    gateway = Gateway(address)
    if request["model"] and not address:
        request["model"] = located(request["model"])
        gateway = gateway.serving([request["model"]])
    if request["config"]:
        request["config"] = _read_config(request["config"])
    async with gateway.connect("evaluator") as client:
        job = await client.controllers.train(**request)
        if not wait:
            return print_record(job_record(job), as_json)
        await follow(gateway, client.evaluator, job)
        await print_result(client, job, as_json)


async def resume(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        job = await client.evaluator.resume_job(name)
        await follow(gateway, client.evaluator, job)
        await print_result(client, job, as_json)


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
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_CONFIG_BYTES + 1)
    except OSError as error:
        raise invalid(f"{path}: {error.strerror}") from None
    if len(content) > _MOST_CONFIG_BYTES:
        raise invalid(f"{path}: a config may have {_MOST_CONFIG_BYTES} bytes")
    return content.decode("utf-8-sig", "replace")
