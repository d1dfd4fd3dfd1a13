"""Settings for glibc's allocator. Elsewhere they do nothing."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MIB = 1 << 20
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def give_back_free_memory() -> None:
    """Packing weights leaves hundreds of megabytes of holes in the heap."""
    if _glibc:
        _glibc.malloc_trim(0)


def keep_scratch_memory() -> None:
    """By default it goes back to the system after each step, and every page faults again."""
    if _glibc:
        _glibc.mallopt(_M_MMAP_THRESHOLD, 16 * _MIB)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 32 * _MIB)
