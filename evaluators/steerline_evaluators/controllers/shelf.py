"""A folder of controllers' files, named by their digests. It only ever holds copies."""

import os
import re
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from grpc import StatusCode

from steerline.errors import SteerlineError, invalid
from steerline_evaluators.controllers.files import digest_of, shipped

_ABANDONED_SECONDS = 600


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
        if not offset:
            self._clear_abandoned()
        partial = file.with_suffix(f".{os.getpid()}.partial")
        partial.touch(0o600)
        # Another sender may finish first, and clear this one's parts.
        with suppress(FileNotFoundError):
            with partial.open("r+b") as stream:
                stream.seek(offset)
                stream.write(data)
            if last and digest_of(partial) == digest:
                partial.replace(file)
        if file.exists():
            self._clear_parts(digest)

    def remove(self, digest: str) -> None:
        file = self._folder / f"{digest}.safetensors"
        shutil.rmtree(file.with_suffix(".model"), ignore_errors=True)
        file.unlink(missing_ok=True)
        self._clear_parts(digest)

    def _clear_parts(self, digest: str) -> None:
        for partial in self._folder.glob(f"{digest}.*.partial"):
            partial.unlink(missing_ok=True)

    def _clear_abandoned(self) -> None:
        """By age, as a sender may be in another container. One that was only slow starts again."""
        for partial in self._folder.glob("*.partial"):
            with suppress(FileNotFoundError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()

    def _path(self, digest: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise invalid("a controller's digest must be a SHA-256")
        return shipped_by_digest().get(digest) or self._folder / f"{digest}.safetensors"


@cache
def shipped_by_digest() -> dict[str, Path]:
    return {digest_of(file): file for file in shipped().values()}
