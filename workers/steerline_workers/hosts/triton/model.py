"""The decoupled Python-backend model that wraps the engine. Only Triton's stub can import it."""

import contextlib
import hmac
import itertools
import logging
import os
import signal
import socket
import threading
from typing import Any
from weakref import WeakValueDictionary

import torch
import triton_python_backend_utils as backend
from google.protobuf.message import Message
from torch.utils.dlpack import from_dlpack

from steerline.v1.engine_pb2 import EngineCommand, EngineGreeting, EngineReport, Failure
from steerline_workers.config import EngineConfig
from steerline_workers.hosts.engine_loop import serve
from steerline_workers.hosts.triton import protocol
from steerline_workers.hosts.triton.sessions import Switchboard
from steerline_workers.hosts.wire import bodies_in, frame

logger = logging.getLogger(__name__)

_FINAL = backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL
_WRONG_TOKEN = Failure(
    code="UNAUTHENTICATED",
    message=f"Triton refuses the token; give both sides the same {protocol.TOKEN_VARIABLE}",
)


class StreamSession:
    """Sends messages as responses to the newest inference of one host. Threads may share it."""

    def __init__(self, request: Any) -> None:
        self._sender = request.get_response_sender()
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def send(self, message: Message) -> None:
        with self._lock:
            self._respond(message, 0)

    def follow(self, request: Any) -> None:
        with self._lock:
            if not self._sender:
                return _turn_away(request)
            self._respond(EngineReport(), _FINAL)
            self._sender = request.get_response_sender()

    def is_gone(self) -> bool:
        with self._lock:
            return bool(self._sender.is_cancelled())

    def close(self, last: Message | None = None) -> None:
        with self._lock:
            self._respond(last or EngineReport(), _FINAL)
            self._sender = None

    def _respond(self, message: Message, flags: int) -> None:
        data = protocol.NUMBER.pack(next(self._numbers)) + message.SerializeToString()
        # Through torch: under numpy 2, some stubs silently corrupt a numpy array.
        tensor = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        output = backend.Tensor.from_dlpack(protocol.OUTPUT, tensor)
        self._sender.send(backend.InferenceResponse([output]), flags)


class TritonPythonModel:
    def initialize(self, _: object) -> None:
        config = EngineConfig.model_validate_json(os.getenv(protocol.CONFIG_VARIABLE, "{}"))
        self._token = os.getenv(protocol.TOKEN_VARIABLE, "").strip()
        self._switchboard = Switchboard()
        # The switchboard keeps each for as long as it is open.
        self._sessions: WeakValueDictionary[str, StreamSession] = WeakValueDictionary()
        self._lifeline = socket.socket(socket.AF_UNIX)
        if launcher := os.getenv(protocol.LIFELINE_VARIABLE):
            self._lifeline.connect(launcher)
        self._engine = threading.Thread(target=self._run_engine, args=[config], daemon=True)
        self._engine.start()
        greeting = self._switchboard.greeting.result()
        if launcher:
            with contextlib.suppress(ConnectionError):
                self._lifeline.sendall(frame(greeting))
            threading.Thread(target=self._stop_with_launcher, daemon=True).start()
        elif greeting.HasField("failure"):
            raise backend.TritonModelException(greeting.failure.message)

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            name = request.request_id()
            if session := self._sessions.get(name):
                for body in filter(None, bodies_in(_input(request, protocol.COMMANDS))):
                    self._switchboard.post(session, EngineCommand.FromString(body))
                session.follow(request)
            elif not (token := _input(request, protocol.OPEN)):
                _turn_away(request)
            elif self._admits(token):
                session = self._sessions[name] = StreamSession(request)
                self._switchboard.join(session)
            else:
                StreamSession(request).close(EngineGreeting(failure=_WRONG_TOKEN))

    def _admits(self, token: bytes) -> bool:
        return not self._token or hmac.compare_digest(token, f"Bearer {self._token}".encode())

    def _run_engine(self, config: EngineConfig) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                serve(self._switchboard, config)
        except BaseException:
            logger.exception("The engine failed")
            # With the stub alive, probes would go on being answered.
            os._exit(1)

    def _stop_with_launcher(self) -> None:
        triton = os.getppid()
        with contextlib.suppress(ConnectionError):
            self._lifeline.recv(1)
        self._switchboard.drain()
        self._engine.join()
        os.kill(triton, signal.SIGTERM)


def _input(request: Any, name: str) -> bytes:
    if (tensor := backend.get_input_tensor_by_name(request, name)) is None:
        return b""
    return from_dlpack(tensor.to_dlpack()).numpy().tobytes()


def _turn_away(request: Any) -> None:
    error = backend.TritonError("this inference belongs to no open session")
    request.get_response_sender().send(backend.InferenceResponse([], error), _FINAL)
