"""A host's end of one session, on one of tritonclient's streams."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient

from steerline.v1.engine_pb2 import EngineCommand
from steerline_workers.hosts.triton import protocol
from steerline_workers.hosts.wire import frame

# Triton calls itself ready even after its stub has died, so only an inference shows its health.
PROBE_SECONDS = 0.5
SILENT_PROBES = 8


class SessionStream:
    def __init__(self, client: InferenceServerClient, token: str) -> None:
        self._name = secrets.token_hex()
        # None ends the stream.
        self._outbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._early: dict[int, bytes] = {}
        self._received = self._unanswered = 0
        self._responses = client.stream_infer(self._inferences(token))
        self._probing = asyncio.create_task(self._probe())

    def send(self, command: EngineCommand) -> None:
        self._outbox.put_nowait(frame(command))

    async def receive(self) -> bytes:
        """The engine's next message. Raises `ConnectionError` if there will be none."""
        while self._received not in self._early:
            data = await self._next_output()
            (number,) = protocol.NUMBER.unpack_from(data)
            self._early[number] = data[protocol.NUMBER.size :]
            self._unanswered = 0
        self._received += 1
        return self._early.pop(self._received - 1)

    def close(self) -> None:
        self._probing.cancel()
        self._responses.cancel()
        self._outbox.put_nowait(None)

    async def _inferences(self, token: str) -> AsyncIterator[dict[str, Any]]:
        yield self._inference(protocol.OPEN, token.encode())
        while True:
            # All that is waiting goes in one inference.
            frames = [await self._outbox.get()]
            frames += (self._outbox.get_nowait() for _ in range(self._outbox.qsize()))
            if None in frames:
                return
            yield self._inference(protocol.COMMANDS, b"".join(filter(None, frames)))

    def _inference(self, input_name: str, data: bytes) -> dict[str, Any]:
        tensor = InferInput(input_name, [len(data)], "UINT8")
        tensor.set_data_from_numpy(np.frombuffer(data, np.uint8))
        return {"model_name": protocol.MODEL, "request_id": self._name, "inputs": [tensor]}

    async def _probe(self) -> None:
        # Counted and not timed, so that a pause of our own process is not blamed on Triton.
        while self._unanswered < SILENT_PROBES:
            await asyncio.sleep(PROBE_SECONDS)
            self._unanswered += 1
            self.send(EngineCommand())
        self._responses.cancel()

    async def _next_output(self) -> bytes:
        try:
            result, error = await anext(self._responses)
        except grpc.RpcError as failure:
            raise ConnectionError(failure.details()) from None
        except StopAsyncIteration:
            raise ConnectionError("it ended the stream") from None
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ConnectionError("it is silent") from None
        if error:
            raise ConnectionError(error.message())
        data: bytes = result.get_response().raw_output_contents[0]
        return data
