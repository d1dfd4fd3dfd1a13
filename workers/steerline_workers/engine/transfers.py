"""Copies between the host and a device.

An ordinary copy waits for all the work that is queued on a GPU. These join the queue, so the host
can prepare one step while the device computes another.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike, NDArray
from torch import Tensor

# CUDA queues a copy of this size with its data, and pinning it would cost more than the copy.
_MOST_INLINE_BYTES = 1 << 16


def upload(values: ArrayLike, device: torch.device, dtype: DTypeLike = np.int64) -> Tensor:
    array = np.asarray(values, dtype)
    if device.type == "cpu":
        return torch.from_numpy(array)
    return staged(array).to(device, non_blocking=True)


def staged(array: NDArray[Any]) -> Tensor:
    """In memory from which a copy to a GPU does not wait."""
    tensor = torch.from_numpy(array)
    return tensor if array.nbytes <= _MOST_INLINE_BYTES else tensor.pin_memory()


class Fence:
    """A point in a device's queue."""

    def __init__(self, device: torch.device) -> None:
        self._event = torch.cuda.current_stream().record_event() if device.type == "cuda" else None

    def wait(self) -> None:
        if self._event:
            self._event.synchronize()


class Download:
    """Some tensors on their way to the host, in one copy. Looking one up waits for it."""

    def __init__(self, tensors: Sequence[Tensor], device: torch.device) -> None:
        self._starts: dict[int, int] = {}
        if tensors and device.type != "cpu":
            starts = accumulate((tensor.numel() for tensor in tensors), initial=0)
            self._starts = dict(zip(map(id, tensors), starts, strict=False))
            # Beside scores, token ids become float32, in which they are exact.
            joined = torch.cat([tensor.flatten() for tensor in tensors])
            self._joined = joined.to("cpu", non_blocking=True).numpy()
        self.fence = Fence(device)

    def __getitem__(self, tensor: Tensor) -> list[Any]:
        """Its values, flattened."""
        if tensor.is_cpu:
            return tensor.flatten().tolist()
        self.fence.wait()
        start = self._starts[id(tensor)]
        values = self._joined[start : start + tensor.numel()]
        listed: list[Any] = (values if tensor.is_floating_point() else values.astype(int)).tolist()
        return listed
