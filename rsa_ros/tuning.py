"""Process-wide settings for faster frames. For our programs only: a library must not."""

import ctypes
import platform

import cv2

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def tune_process() -> None:
    cv2.setNumThreads(1)  # Its idle threads would spin on the network's cores.
    if platform.libc_ver()[0] == "glibc":
        # Keep freed frame buffers: fresh pages from the kernel cost milliseconds a frame.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 << 20)
