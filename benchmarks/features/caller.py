"""A process that calls one feature from Python, so that its memory is a client's alone.

It prints a line when it is ready, starts at a line from its parent, and prints one when it is done.
"""

import json
import sys
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import Message

from benchmarks.features.features import FEATURES, Feature
from benchmarks.features.trial import Trial
from steerline import Client, Credentials
from steerline.calls import Sent, open_call
from steerline.v1.jobs_pb2 import Job


def through_client(feature: Feature, client: Client, trial: Trial) -> None:
    _wait(client, feature.python(client, trial))


def through_grpc(feature: Feature, client: Client, trial: Trial) -> Callable[[], object]:
    """Sends the messages that the client would, all made beforehand, on a bare channel."""
    feature.python(recorder := _Recorder(client.address), trial)
    channel = grpc.insecure_channel(client.address, [("grpc.max_receive_message_length", -1)])
    grpc.channel_ready_future(channel).result()
    metadata = Credentials.from_environment().metadata(client.address)

    def send(rpc: str, sent: Any, reply_type: type[Message]) -> None:
        reply = open_call(channel, rpc, reply_type)(sent, metadata=metadata)
        if not isinstance(reply, Message):
            *_, reply = reply
        if token := getattr(reply, "next_page_token", ""):
            sent.page_token = token
            send(rpc, sent, reply_type)
        _wait(client, getattr(reply, "job", reply))

    pool = ThreadPoolExecutor(feature.in_flight)
    return lambda: list(pool.map(lambda call: send(*call), recorder.calls))


class _Recorder(Client):
    """Keeps each call in place of making it, and answers with an empty message."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.calls: list[tuple[str, Sent, type[Message]]] = []

    def call(self, rpc: str, sent: Sent, reply_type: Any, timeout: object = None) -> Any:
        self.calls.append((rpc, sent if isinstance(sent, Message) else iter([*sent]), reply_type))
        return reply_type()

    def replies(self, *call: Any) -> Generator[Any, None, None]:
        yield self.call(*call)


def _wait(client: Client, result: object) -> None:
    if isinstance(result, Job):
        client.evaluator.wait_for_job(result.name)


def main(name: str, interface: str, address: str, trial: list[Any]) -> None:
    with Client(address, Credentials.from_environment()) as client:
        client.access.get_identity()
        given = FEATURES[name], client, Trial(*trial)
        work = through_grpc(*given) if interface == "grpc" else partial(through_client, *given)
        input("ready\n")
        work()
        input("done\n")


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
