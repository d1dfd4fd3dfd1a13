"""A folder of controllers' files, named by their digests. It only ever holds copies."""

import os
import re
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from grpc import StatusCode

from steerline.errors import SteerlineError, invalid
from steerline_evaluators.controllers.files import digest_of, shipped


class Missing(SteerlineError):
    """Whoever has the store is to supply these files, and then ask again."""

    def __init__(self, digests: Iterable[str]) -> None:
        super().__init__(StatusCode.UNAVAILABLE, "a controller's file has not arrived; retry")
        self.digests = sorted(set(digests))


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser().absolute()

    def file(self, digest: str) -> Path:
        self.require([digest])
        return self._path(digest)

    def require(self, digests: Iterable[str]) -> None:
        if absent := [digest for digest in digests if not self._path(digest).exists()]:
            raise Missing(absent)

    def add_part(self, digest: str, offset: int, data: bytes, *, last: bool) -> None:
        """Several senders may send one file at once. It appears only when it is whole."""
        if (file := self._path(digest)).exists():
            return
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        partial = file.with_suffix(f".{os.getpid()}.partial")
        partial.touch(0o600)
        with partial.open("r+b") as stream:
            stream.seek(offset)
            stream.write(data)
        if last and digest_of(partial) == digest:
            partial.replace(file)

    def remove(self, digest: str) -> None:
        file = self._folder / f"{digest}.safetensors"
        shutil.rmtree(file.with_suffix(".model"), ignore_errors=True)
        file.unlink(missing_ok=True)

    def _path(self, digest: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise invalid("a controller's digest must be a SHA-256")
        return shipped_by_digest().get(digest) or self._folder / f"{digest}.safetensors"


@cache
def shipped_by_digest() -> dict[str, Path]:
    return {digest_of(file): file for file in shipped().values()}
