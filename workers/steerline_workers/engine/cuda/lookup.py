"""Products with the cache on a GPU, read where it lies."""

import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor

from steerline_workers.engine.model.cache import PADDING_SLOT, Pool
from steerline_workers.engine.model.lookup import Lookup

_PADDING = tl.constexpr(PADDING_SLOT)
_NUMBERS_AT_ONCE, _MOST_DIMS = 8192, 512


class KernelLookup(Lookup):
    def scores(self, pool: Pool, queries: Tensor, scale: float = 1.0) -> Tensor:
        return self._dots(pool, queries, scale, self._offsets.expand(self.shape))

    def dots(self, pool: Pool, queries: Tensor) -> Tensor:
        return self._dots(pool, queries, 1.0, None)

    def mix(self, pool: Pool, weights: Tensor) -> Tensor:
        count, heads, width = self.shape
        result, dims = weights.new_empty(count, heads, pool.size), triton.next_power_of_2(pool.size)
        _mix[count, heads](
            weights.contiguous(), result, pool.by_head, pool.by_head.stride(0), self._table, width,
            GROUP=heads // pool.heads, SIZE=pool.size, DIMS=dims, PLACES=_NUMBERS_AT_ONCE // dims,
        )  # fmt: skip
        return result

    def _dots(self, pool: Pool, queries: Tensor, scale: float, offsets: Tensor | None) -> Tensor:
        count, heads, width = self.shape
        dims = min(triton.next_power_of_2(pool.size), _MOST_DIMS)
        result, places = queries.new_empty(self.shape), _NUMBERS_AT_ONCE // dims
        strides = (0, 0, 0) if offsets is None else offsets.stride()
        _dots[count, heads, triton.cdiv(width, places)](
            queries.contiguous(), result, pool.by_head, pool.by_head.stride(0), self._table, width,
            heads // pool.heads, scale, offsets, *strides,
            SIZE=pool.size, DIMS=dims, PLACES=places,
        )  # fmt: skip
        return result


# Left to itself, Triton compiles again, mid-request, for a number that 16 happens to divide.
@triton.jit(do_not_specialize=["width", "group", "offsets_row", "offsets_head", "offsets_place"])
def _dots(
    queries: tensor, result: tensor, pool: tensor, pool_head: tl.int64, table: tensor, width: int,
    group: int, scale: float, offsets: tensor, offsets_row: int, offsets_head: int,
    offsets_place: int, SIZE: tl.constexpr, DIMS: tl.constexpr, PLACES: tl.constexpr,
) -> None:  # fmt: skip
    row, head = tl.program_id(0), tl.program_id(1).to(tl.int64)
    line = row * tl.num_programs(1) + head
    places = tl.program_id(2) * PLACES + tl.arange(0, PLACES)
    slots = tl.load(table + row * width + places, places < width, _PADDING).to(tl.int64)[:, None]
    products = tl.zeros((PLACES, DIMS), tl.float32)
    for begin in range(0, SIZE, DIMS):
        dims = begin + tl.arange(0, DIMS)[None, :]
        query = tl.load(queries + line * SIZE + dims, dims < SIZE, 0.0).to(tl.float32)
        at = head // group * pool_head + slots * SIZE + dims
        products += query * tl.load(pool + at, (slots != _PADDING) & (dims < SIZE), 0.0)
    dots = tl.sum(products, 1) * scale
    if offsets is not None:
        own = offsets + row * offsets_row + head * offsets_head
        dots += tl.load(own + places * offsets_place, places < width)
    tl.store(result + line * width + places, dots, places < width)


@triton.jit(do_not_specialize=["width"])
def _mix(
    weights: tensor, result: tensor, pool: tensor, pool_head: tl.int64, table: tensor, width: int,
    GROUP: tl.constexpr, SIZE: tl.constexpr, DIMS: tl.constexpr, PLACES: tl.constexpr,
) -> None:  # fmt: skip
    row, head = tl.program_id(0), tl.program_id(1).to(tl.int64)
    line, dims = row * tl.num_programs(1) + head, tl.arange(0, DIMS)
    products = tl.zeros((PLACES, DIMS), tl.float32)
    for begin in range(0, width, PLACES):
        places = begin + tl.arange(0, PLACES)[:, None]
        slots = tl.load(table + row * width + places, places < width, _PADDING).to(tl.int64)
        weight = tl.load(weights + line * width + places, places < width, 0.0).to(tl.float32)
        at = head // GROUP * pool_head + slots * SIZE + dims[None, :]
        products += weight * tl.load(pool + at, (slots != _PADDING) & (dims < SIZE)[None, :], 0.0)
    tl.store(result + line * SIZE + dims, tl.sum(products, 0), dims < SIZE)
