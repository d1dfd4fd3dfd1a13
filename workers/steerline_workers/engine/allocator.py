"""Settings for glibc's allocator. Elsewhere they do nothing."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MIB = 1 << 20


def settle_after_loading() -> None:
    """Gives back what loading left behind, and from then on keeps a step's scratch memory.

    By default that goes back to the system after each step, and every page of it faults again.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)
        libc.mallopt(_M_MMAP_THRESHOLD, 16 * _MIB)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * _MIB)
