"""Answering a build's questions about the GPU from the plan, so that every node makes the same wheel."""

from __future__ import annotations

import functools
import os
import re
import sys
from pathlib import Path
from typing import Any, Callable

from ..base import files, typed_json
from ..launcher import architectures
from ..records import devices, events
from ..records.devices import Device, Devices
from ..records.events import Events, GpuQuestion
from ..records.settings import Settings

_OF_SOME_BOARDS = """
    multi_processor_count total_memory L2_cache_size memory_bus_width clock_rate memory_clock_rate
    max_threads_per_multi_processor shared_memory_per_multiprocessor shared_memory_per_block_optin
    regs_per_multiprocessor
""".split()
_ARCHITECTURE = re.compile(r"\b(sm|compute|lto)_\d+")
_OF_A_DISTRIBUTION = "ext_modules libraries install_requires packages package_data py_modules".split()
# Their commands build what setup() was given, and nothing else.
_PLAIN_COMMANDS = ("torch", "setuptools", "distutils", "wheel")

_questions: _Questions | None = None


def devices_of(settings: Settings) -> list[Device]:
    """Return the kinds of GPU that this build, or this part of it, is for."""
    archs = {target.number for target in architectures.planned(settings)}
    record = typed_json.read(Path(settings.work, devices.FILE), Devices)
    return [device for device in record.devices if device.arch in archs] if record else []


class _Questions:
    """Notes what this process reads of the devices, and what it has made of that when it calls setup()."""

    def __init__(self, settings: Settings, planned: list[Device]) -> None:
        self._settings = settings
        self._planned = planned
        self._before: tuple[dict[str, int], dict[str, str]] | None = None
        self._has_set_up = False

    def answer(self, device: Device, name: str) -> Any:
        question = GpuQuestion(name, device.name)
        events.note(self._settings.log, Events(gpu_questions=[question]))
        if name not in device.properties:
            events.note(self._settings.log, Events(unanswered_gpu_questions=[question]))
            raise RuntimeError(f"hpcbuild does not know the {name} of the GPU '{device.name}'")
        if len({each.properties.get(name) for each in self._planned}) > 1:
            if self._has_set_up:
                events.note(self._settings.log, Events(asked_gpu_after_setup=True))
            elif self._before is None:
                self._before = (self._file_times(), os.environ.copy())
        return device.properties[name]

    def note_setup(self, distribution: Any) -> None:
        self._has_set_up = True
        if self._before is None:
            return
        commands = distribution.cmdclass.values()
        if any(command.__module__.partition(".")[0] not in _PLAIN_COMMANDS for command in commands):
            events.note(self._settings.log, Events(gpu_setups=[None]))
            return
        times, variables = self._before
        written = [path for path, time in self._file_times().items() if times.get(path) != time]
        exported = dict(set(os.environ.copy().items()) - set(variables.items()))
        exported.pop("TORCH_CUDA_ARCH_LIST", None)
        setup = [
            [_comparable(getattr(distribution, name, None)) for name in _OF_A_DISTRIBUTION],
            distribution.metadata.version,
            [(path, files.sha256(Path(path))) for path in sorted(written)],
            exported,
        ]
        events.note(self._settings.log, Events(gpu_setups=[files.digest(setup)]))

    def _file_times(self) -> dict[str, int]:
        times = {}
        for folder, folders, names in os.walk(os.path.join(self._settings.work, "source")):
            folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
            for path in (os.path.join(folder, name) for name in names):
                times[path] = os.lstat(path).st_mtime_ns
        return times


def _comparable(value: Any) -> object:
    """Return an argument of setup() as plain data, without the architectures, which the launcher replaces."""
    if isinstance(value, dict):
        return {str(name): _comparable(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_comparable(each) for each in value]
    if isinstance(value, str) and "-D" not in value:
        return _ARCHITECTURE.sub(r"\1", value)
    return _comparable(vars(value)) if hasattr(value, "sources") else repr(value)


def note_setup(distribution: Any) -> None:
    """The plug-in that setuptools calls with the arguments of setup()."""
    if _questions:
        _questions.note_setup(distribution)


class _Properties:
    """Stands for torch's _CudaDeviceProperties."""

    def __init__(self, device: Device, questions: _Questions) -> None:
        self._device = device
        self._questions = questions

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (*self._device.properties, *_OF_SOME_BOARDS):
            raise AttributeError(f"'_CudaDeviceProperties' object has no attribute '{name}'")
        return self._questions.answer(self._device, name)

    def __repr__(self) -> str:
        return f"_CudaDeviceProperties(name={self.name!r}, major={self.major}, minor={self.minor})"


def answer_from_plan(cuda: Any, settings: Settings) -> None:
    """Make the module `torch.cuda` show one GPU of each planned kind to all code but torch's own."""
    global _questions
    planned = devices_of(settings)
    if not planned:
        return
    first = int(os.environ.copy().get(devices.FIRST_VARIABLE, 0))
    planned = planned[first:] + planned[:first]
    questions = _questions = _Questions(settings, planned)
    archs = sorted({device.arch for device in planned})
    current = 0

    def index_of(device: Any) -> int:
        index = device if isinstance(device, int) else getattr(device, "index", None)
        if isinstance(device, str) and device.partition(":")[2].isdecimal():
            index = int(device.partition(":")[2])
        return index if isinstance(index, int) and 0 <= index < len(planned) else current

    def set_device(device: Any) -> None:
        nonlocal current
        current = index_of(device)

    def properties(device: Any = None) -> _Properties:
        return _Properties(planned[index_of(device)], questions)

    answers: dict[str, Callable[..., Any]] = {
        "is_available": lambda: True,
        "device_count": lambda: len(planned),
        "current_device": lambda: current,
        "get_device_capability": lambda device=None: (properties(device).major, properties(device).minor),
        "get_device_name": lambda device=None: properties(device).name,
        "get_device_properties": properties,
        "get_arch_list": lambda: [f"sm_{arch}" for arch in archs],
        "is_bf16_supported": lambda *_, **__: archs[0] >= 80,
        "init": lambda: None,
        "set_device": set_device,
    }
    for name, answer in answers.items():
        if hasattr(cuda, name):
            setattr(cuda, name, _outside_torch(answer, getattr(cuda, name)))


def accept_any_arch_list(targets: list[architectures.GpuTarget]) -> None:
    """Make torch's build helpers, once imported, use `targets` where they would fail to find architectures.

    They fail if setup.py has emptied TORCH_CUDA_ARCH_LIST, or filled it with names that this torch lacks.
    """
    helpers: Any = sys.modules.get("torch.utils.cpp_extension")
    original = getattr(helpers, "_get_cuda_arch_flags", None)
    if original is None or hasattr(original, "__wrapped__") or not targets:
        return

    @functools.wraps(original)
    def arch_flags(*arguments: Any, **options: Any) -> Any:
        try:
            return original(*arguments, **options)
        except (ValueError, IndexError, RuntimeError, AssertionError):
            return architectures.options_for(targets)

    helpers._get_cuda_arch_flags = arch_flags


def _outside_torch(answer: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*arguments: Any, **options: Any) -> Any:
        is_torch = str(sys._getframe(1).f_globals.get("__name__")).partition(".")[0] == "torch"
        return (original if is_torch else answer)(*arguments, **options)

    choose.__dict__.update(vars(original))
    return choose
