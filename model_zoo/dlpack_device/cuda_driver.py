"""Device memory through the CUDA driver's C API, since the official images have no framework.

Runs inside the server. The names and types are those of the CUDA toolkit's cuda.h.
"""

from __future__ import annotations

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any

LEGACY_STREAM = 1
_NON_BLOCKING = 1
_IPC_HANDLE_SIZE = 64


class Device:
    """Works in the device's primary context, which the server and the frameworks use too."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._context = c_void_p()
        device = ctypes.c_int()
        self._checked("cuInit", 0)
        self._checked("cuDeviceGet", byref(device), ordinal)
        self._checked("cuDevicePrimaryCtxRetain", byref(self._context), device)

    def allocate(self, content: bytes) -> int:
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(len(content)))
        self.write(address.value, content)
        return address.value

    def free(self, address: int) -> None:
        self._call("cuMemFree_v2", c_uint64(address))

    def write(self, address: int, content: bytes) -> None:
        self._call("cuMemcpyHtoD_v2", c_uint64(address), content, c_size_t(len(content)))
        # A copy from pageable memory may return before it has arrived.
        self._call("cuStreamSynchronize", c_void_p(LEGACY_STREAM))

    def read(self, address: int, size: int) -> bytes:
        content = ctypes.create_string_buffer(size)
        self._call("cuMemcpyDtoH_v2", content, c_uint64(address), c_size_t(size))
        return content.raw

    def ipc_handle(self, address: int) -> bytes:
        handle = ctypes.create_string_buffer(_IPC_HANDLE_SIZE)
        self._call("cuIpcGetMemHandle", handle, c_uint64(address))
        return handle.raw

    def copy_late(self, target: int, source: int, size: int, delay_s: float, waiter: int) -> None:
        """Copy after a delay on a stream that no other waits for, except the stream `waiter`."""
        stream, done = c_void_p(), c_void_p()
        self._call("cuStreamCreate", byref(stream), _NON_BLOCKING)
        # libc's own function as the callback: one in Python would wait for the GIL.
        pause = ctypes.cast(ctypes.CDLL(None).usleep, c_void_p)
        self._call("cuLaunchHostFunc", stream, pause, c_void_p(round(delay_s * 1e6)))
        self._call(
            "cuMemcpyDtoDAsync_v2", c_uint64(target), c_uint64(source), c_size_t(size), stream
        )
        self._call("cuEventCreate", byref(done), 0)
        self._call("cuEventRecord", done, stream)
        # A consumer passes -1 to say that it wants no waiting.
        if waiter != -1:
            self._call("cuStreamWaitEvent", c_void_p(waiter), done, 0)
        # Both return at once, and take effect when the work is done.
        self._call("cuEventDestroy_v2", done)
        self._call("cuStreamDestroy_v2", stream)

    def _call(self, name: str, *arguments: Any) -> None:
        self._checked("cuCtxSetCurrent", self._context)
        self._checked(name, *arguments)

    def _checked(self, name: str, *arguments: Any) -> None:
        if code := getattr(self._driver, name)(*arguments):
            text = ctypes.c_char_p()
            self._driver.cuGetErrorName(code, byref(text))
            raise RuntimeError(f"{name} failed: {(text.value or b'').decode()} ({code})")
