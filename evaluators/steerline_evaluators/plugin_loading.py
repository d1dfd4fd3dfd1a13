"""Runs a plug-in, of methods or of metrics, and finds the classes that it defines."""

import importlib
import inspect
import runpy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from steerline.errors import unable


@contextmanager
def loading(plugin: str) -> Iterator[Mapping[str, Any]]:
    """Gives a file's or a module's names. Any error in the block is the plug-in's fault."""
    try:
        is_file = plugin.endswith(".py")
        yield runpy.run_path(plugin) if is_file else vars(importlib.import_module(plugin))
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise unable(f"cannot load the plug-in {plugin!r}: {cause}") from error


def classes_in(names: Mapping[str, Any], base: type, attribute: str) -> list[Any]:
    """The subclasses of `base` that set this attribute themselves."""
    classes = filter(inspect.isclass, names.values())
    return [each for each in classes if issubclass(each, base) and attribute in vars(each)]
