"""Writes a user's file so that it appears whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from steerline.errors import invalid


@contextmanager
def drafted(path: Path, *, replace: bool) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` if no error is raised."""
    if path.exists() and not (replace and path.is_file()):
        raise invalid(f"{path} exists; give {'--force, or ' * path.is_file()}another name")
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise invalid(f"{path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
