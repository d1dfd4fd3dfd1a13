"""Reads what a process tells its operator."""

import json
from http.client import HTTPConnection
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

METRICS = "--metrics-listen=127.0.0.1:0"


class Endpoint:
    """That of a process that was started with `METRICS`."""

    def __init__(self, process: psutil.Process, grpc_address: str = "") -> None:
        ports = {c.laddr.port for c in process.net_connections() if c.status == "LISTEN"}
        (self._port,) = (port for port in ports if not grpc_address.endswith(f":{port}"))

    def is_healthy(self) -> bool:
        return self._get("/health")[0] == 200

    def text(self) -> str:
        return self._get("/metrics")[1]

    def value(self, name: str, **labels: str) -> float:
        """The sum over the series that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.text())
            for sample in family.samples
            if sample.name == f"steerline_{name}" and labels.items() <= sample.labels.items()
        )

    def _get(self, path: str) -> tuple[int, str]:
        connection = HTTPConnection("127.0.0.1", self._port)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status, response.read().decode()


def records(log: Path, request_id: str) -> list[dict]:
    lines = (line for line in log.read_text().splitlines() if request_id in line)
    return [record for record in map(json.loads, lines) if record["request_id"] == request_id]
