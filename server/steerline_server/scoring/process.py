"""The scoring process. It answers its host over one socket, and ends when that closes."""

import contextlib
import socket
import sys

from steerline.v1.scorer_pb2 import ScorerTask
from steerline_evaluators.config import ScoringConfig
from steerline_server.scoring.work import Worker
from steerline_workers.hosts.wire import frame, read_body


def serve(host: socket.socket, worker: Worker) -> None:
    with host.makefile("rb") as incoming:
        while True:
            # A task can hold the statistics of a whole set, so no name keeps a copy alive.
            host.sendall(frame(worker.answer(ScorerTask.FromString(read_body(incoming)))))


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        config = ScoringConfig.model_validate_json(sys.argv[2])
        serve(socket.socket(fileno=int(sys.argv[1])), Worker(config))
