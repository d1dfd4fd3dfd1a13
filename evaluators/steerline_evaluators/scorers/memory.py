"""What the scorers have lately read, by content, within a budget of bytes."""

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache

# An allowance for the key, which holds the text, and for the objects around the numbers.
_OVERHEAD = 4096


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


_Input = TypeVar("_Input", bound=Hashable)
_Result = TypeVar("_Result", bound=_Sized)


class Memory:
    def __init__(self, size: int) -> None:
        self._results: LRUCache[Hashable, Any] = LRUCache(size, _size_of)

    def recall(
        self,
        compute: Callable[[list[_Input]], Iterable[_Result]],
        inputs: Sequence[_Input],
        keep: Container[_Input] | None = None,
    ) -> list[_Result]:
        """`compute(inputs)`, which is given only what it has not seen, and each input once."""
        found: dict[_Input, Any] = {each: self._results.get((compute, each)) for each in inputs}
        if new := [each for each, result in found.items() if result is None]:
            for each, result in zip(new, compute(new), strict=True):
                found[each] = result
                if (keep is None or each in keep) and _size_of(result) <= self._results.maxsize:
                    self._results[compute, each] = result
        return [found[each] for each in inputs]


def _size_of(result: _Sized) -> int:
    return result.nbytes + _OVERHEAD
