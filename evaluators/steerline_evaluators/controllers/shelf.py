"""A folder of controllers' files, named by their digests. It only ever holds copies."""

import math
import os
import re
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

from grpc import StatusCode

from steerline.errors import SteerlineError, invalid
from steerline_evaluators.config import ShelfConfig
from steerline_evaluators.controllers.files import digest_of, shipped

_DIGEST = re.compile("[0-9a-f]{64}")
_ABANDONED_SECONDS = 600
# Another process may be about to read a file that it has just found.
_IN_USE_SECONDS = 3600


class Missing(SteerlineError):
    """Whoever has the store is to supply these files, and then ask again."""

    def __init__(self, digests: Iterable[str]) -> None:
        super().__init__(StatusCode.UNAVAILABLE, "a controller's file has not arrived; retry")
        self.digests = sorted(set(digests))


class Shelf:
    """A file's time of change is that of its last use. `most_bytes` counts when one is added."""

    def __init__(self, folder: Path, most_bytes: float = math.inf) -> None:
        self._folder, self._most_bytes = folder.expanduser().absolute(), most_bytes

    @classmethod
    def of(cls, config: ShelfConfig) -> Self:
        return cls(config.controller_cache, config.controller_cache_size)

    def file(self, digest: str) -> Path:
        self.require([digest])
        return self._path(digest)

    def require(self, digests: Iterable[str]) -> None:
        if absent := [digest for digest in digests if not self._note_use(digest)]:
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
            self._trim()

    def remove(self, digest: str) -> None:
        file = self._folder / f"{digest}.safetensors"
        shutil.rmtree(file.with_suffix(".model"), ignore_errors=True)
        file.unlink(missing_ok=True)
        self._clear_parts(digest)

    def _note_use(self, digest: str) -> bool:
        """Whether the file is there."""
        if digest not in shipped_by_digest():
            try:
                os.utime(self._path(digest))
            except OSError:
                return False
        return True

    def _trim(self) -> None:
        held = []
        for file in self._folder.glob("*.safetensors"):
            # Another process may be trimming too.
            with suppress(FileNotFoundError):
                if _DIGEST.fullmatch(file.stem):
                    parts = file, *file.with_suffix(".model").glob("*")
                    size = sum(part.lstat().st_size for part in parts)
                    held.append((file.stat().st_mtime, size, file.stem))
        total = sum(size for _, size, _ in held)
        for used, size, digest in sorted(held):
            if total > self._most_bytes and time.time() - used > _IN_USE_SECONDS:
                self.remove(digest)
                total -= size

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
        if not _DIGEST.fullmatch(digest):
            raise invalid("a controller's digest must be a SHA-256")
        return shipped_by_digest().get(digest) or self._folder / f"{digest}.safetensors"


@cache
def shipped_by_digest() -> dict[str, Path]:
    return {digest_of(file): file for file in shipped().values()}
