"""Asking NVIDIA's driver which GPU this process has, and loading GPU code on it, without torch."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from ..base import fatbin
from ..base.failure import StepError

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_NO_BINARY_FOR_GPU = 209


class NodeGpu:
    """The first GPU of this node."""

    def __init__(self) -> None:
        os.environ["CUDA_MODULE_LOADING"] = (
            "EAGER"  # Or else the driver would load a kernel at its first launch.
        )
        try:
            self._cuda = cuda = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise StepError("driver-not-loaded", f"this node has no NVIDIA driver ({error})") from None
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        name, context = ctypes.create_string_buffer(256), ctypes.c_void_p()
        status = (
            cuda.cuInit(0)
            or cuda.cuDeviceGet(ctypes.byref(device), 0)
            or cuda.cuDeviceGetName(name, len(name), device)
            or cuda.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
            or cuda.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
            or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
            or cuda.cuCtxSetCurrent(context)
        )
        if status:
            raise StepError(
                "driver-not-loaded", f"the NVIDIA driver offers no GPU here (CUDA error {status})"
            )
        self.name = name.value.decode(errors="replace")
        self.arch = major.value * 10 + minor.value

    def load_code(self, package: str, libraries: list[Path]) -> bool:
        """Load the machine code in `libraries` that is meant for this GPU. False if they hold no GPU code."""
        held: set[int] = set()
        loaded = 0
        for library in libraries:
            for container in fatbin.containers(library):
                archs = fatbin.architectures_in(container)
                held |= archs
                if any(arch // 10 == self.arch // 10 and arch <= self.arch for arch in archs):
                    loaded += self._load(container, library)
        if held and not loaded:
            names = ", ".join(f"sm_{arch}" for arch in sorted(held))
            raise StepError("built-for-other-gpu", f"{package} holds {names}, and none loads on {self.name}")
        return loaded > 0

    def _load(self, container: bytes, library: Path) -> bool:
        module = ctypes.c_void_p()
        status = self._cuda.cuModuleLoadData(ctypes.byref(module), ctypes.create_string_buffer(container))
        if status == _NO_BINARY_FOR_GPU:
            return False
        if status:
            message = f"the GPU code in {library.name} does not load on {self.name} (CUDA error {status})"
            raise StepError("check-failed", message)
        self._cuda.cuModuleUnload(module)
        return True
