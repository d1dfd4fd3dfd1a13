"""Stop strings."""

from collections.abc import Iterator

from steerline.v1 import methods_pb2
from steerline_workers.methods.base import Control


class Stop(Control[methods_pb2.Stop]):
    params_type = methods_pb2.Stop

    def prepare(self) -> None:
        self._strings = list(self.params.strings)
        self._starts = {text[:end] for text in self._strings for end in range(1, len(text))}
        self._longest = max(map(len, self._strings))

    def stops(self, text: str, checked: int) -> Iterator[int]:
        for string in self._strings:
            place = text.find(string, max(checked - len(string) + 1, 0))
            while place >= 0:
                yield place
                place = text.find(string, place + 1)

    def unsettled(self, text: str) -> int:
        sizes = range(min(self._longest, len(text)), 0, -1)
        return next((size for size in sizes if text[-size:] in self._starts), 0)
