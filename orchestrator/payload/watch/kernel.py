"""Stopping a process at each system call that names a file, with seccomp and ptrace. Neither needs root."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from typing import Any, NamedTuple

from ..base.watcher_calls import UNWATCHED


class KernelAbi(NamedTuple):
    audit_arch: int
    argument_registers: tuple[int, ...]
    calls: dict[str, int]


_ON_EVERY_MACHINE = {"io_uring_setup": 425, "openat2": 437, "faccessat2": 439}
# fmt: off
_X86_64_CALLS = {
    "open": 2, "stat": 4, "lstat": 6, "access": 21, "connect": 42, "execve": 59, "getdents": 78, "chdir": 80,
    "rename": 82, "mkdir": 83, "creat": 85, "link": 86, "symlink": 88, "readlink": 89, "pivot_root": 155,
    "chroot": 161, "mount": 165, "getdents64": 217, "openat": 257, "mkdirat": 258, "newfstatat": 262,
    "renameat": 264, "linkat": 265, "symlinkat": 266, "readlinkat": 267, "faccessat": 269, "setns": 308,
    "renameat2": 316, "execveat": 322, "statx": 332,
}
_AARCH64_CALLS = {
    "mkdirat": 34, "symlinkat": 36, "linkat": 37, "renameat": 38, "mount": 40, "pivot_root": 41,
    "faccessat": 48, "chdir": 49, "chroot": 51, "openat": 56, "getdents64": 61, "readlinkat": 78,
    "newfstatat": 79, "connect": 203, "execve": 221, "setns": 268, "renameat2": 276, "execveat": 281,
    "statx": 291,
}
# fmt: on
MACHINES = {
    "x86_64": KernelAbi(0xC000003E, (14, 13, 12, 7, 9), {**_X86_64_CALLS, **_ON_EVERY_MACHINE}),
    "aarch64": KernelAbi(0xC00000B7, (0, 1, 2, 3, 4), {**_AARCH64_CALLS, **_ON_EVERY_MACHINE}),
}

EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_SECCOMP, EVENT_STOP = 1, 2, 3, 4, 7, 128
FOREIGN_CALL = 0xFFFF
"""In the place of a call's number: the program is for another machine, whose numbers are not known."""
AT_FDCWD = -100

_CONT, _GETREGS, _GETEVENTMSG, _GETREGSET, _SEIZE, _LISTEN = 7, 12, 0x4201, 0x4204, 0x4206, 0x4208
_EXITKILL = 1 << 20
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2
_ALLOW, _TRACE, _ERRNO = 0x7FFF0000, 0x7FF00000, 0x00050000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16
_X32_BIT, _AT_EMPTY_PATH = 0x40000000, 0x1000
# glibc's fstat is one of these with AT_EMPTY_PATH in this argument. Its file was seen when it was opened.
_FLAGS_ARGUMENT = {"newfstatat": 3, "statx": 2}
_TAKE_A_DIR_FD = ("openat", "newfstatat", "statx", "readlinkat")
_PAGE = 4096

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_libc.ptrace.restype = ctypes.c_long
_vectors: list[Any] = [ctypes.c_void_p, ctypes.c_ulong]
_libc.process_vm_readv.argtypes = [ctypes.c_int, *_vectors, *_vectors, ctypes.c_ulong]
_libc.prctl.argtypes = [ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p, ctypes.c_ulong, ctypes.c_ulong]


def _checked(result: int) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    """Return one instruction of a filter. A jump counts the instructions that it skips."""
    return struct.pack("HBBI", code, if_true, if_false, value)


def _filter(machine: KernelAbi) -> list[bytes]:
    allow, foreign = _step(_RETURN, _ALLOW), _step(_RETURN, _TRACE | FOREIGN_CALL)
    steps = [_step(_LOAD, _ARCH_AT), _step(_IF_EQUAL, machine.audit_arch, if_true=1), foreign]
    steps += [_step(_LOAD, _NUMBER_AT), _step(_IF_ANY_BIT, _X32_BIT, if_false=1), foreign]
    for name, number in machine.calls.items():
        body = []
        if name in _TAKE_A_DIR_FD:
            body += [_step(_LOAD, _ARGUMENTS_AT), _step(_IF_EQUAL, UNWATCHED, if_false=1), allow]
        if name in _FLAGS_ARGUMENT:
            body += [
                _step(_IF_EQUAL, AT_FDCWD & 0xFFFFFFFF, if_true=3),
                _step(_LOAD, _ARGUMENTS_AT + 8 * _FLAGS_ARGUMENT[name]),
                _step(_IF_ANY_BIT, _AT_EMPTY_PATH, if_false=1),
                allow,
            ]
        if name == "io_uring_setup":  # It would open files unseen. Programs do without, as on older kernels.
            body.append(_step(_RETURN, _ERRNO | errno.ENOSYS))
        else:
            body.append(_step(_RETURN, _TRACE | number))
        steps += [_step(_IF_EQUAL, number, if_false=len(body)), *body]
    return [*steps, allow]


def stop_at_file_calls(machine: KernelAbi) -> None:
    """Make this process and all that it starts stop for their tracer. They cannot undo that."""
    steps = _filter(machine)
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, None, 0, 0))
    _checked(_libc.prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0))


def seize(process: int) -> None:
    """Become the tracer of `process` and of all that it starts. They end when the tracer does."""
    events = (EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_SECCOMP)
    _checked(_libc.ptrace(_SEIZE, process, None, _EXITKILL | sum(1 << event for event in events)))


def resume(thread: int, signal: int = 0) -> None:
    _libc.ptrace(_CONT, thread, None, signal)  # It fails only if the thread has been killed.


def leave_stopped(thread: int) -> None:
    _libc.ptrace(_LISTEN, thread, None, None)


def event_message(thread: int) -> int:
    """Return the new thread of a fork, the former thread of an exec, or the number of a system call."""
    message = ctypes.c_ulong()
    _checked(_libc.ptrace(_GETEVENTMSG, thread, None, ctypes.byref(message)))
    return message.value


_registers = (ctypes.c_uint64 * 64)()
_registers_place = (ctypes.c_uint64 * 2)(ctypes.addressof(_registers), ctypes.sizeof(_registers))


def call_arguments(thread: int, machine: KernelAbi) -> list[int]:
    # AArch64 has only the newer request, and User-Mode Linux, where the NFS tests run, only the older.
    if machine is MACHINES["x86_64"]:
        _checked(_libc.ptrace(_GETREGS, thread, None, _registers))
    else:
        _checked(_libc.ptrace(_GETREGSET, thread, 1, _registers_place))
    return [_registers[index] for index in machine.argument_registers]


_buffer = ctypes.create_string_buffer(_PAGE)
_here, _there = (ctypes.c_uint64 * 2)(ctypes.addressof(_buffer), _PAGE), (ctypes.c_uint64 * 2)()


def read_memory(thread: int, address: int, size: int) -> bytes:
    _there[0], _there[1] = address, size
    count = _libc.process_vm_readv(thread, _here, 1, _there, 1, 0)
    _checked(count)
    return ctypes.string_at(_buffer, count)


def read_text(thread: int, address: int) -> str:
    """Return the C string at `address`. A read stays within a page, since the next may not be mapped."""
    text = b""
    while address and b"\0" not in text and len(text) < _PAGE:
        place = address + len(text)
        text += read_memory(thread, place, _PAGE - place % _PAGE)
    return os.fsdecode(text.partition(b"\0")[0])
