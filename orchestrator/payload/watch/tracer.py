"""Running a command, and following all its processes and threads through the system calls that name files."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import socket
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Mapping, NoReturn

from ..base import watcher_calls
from ..records.file_states import CPU_FILE, FileStates
from ..records.lookups import LOADER_CACHE
from ..records.variables import ALL
from . import kernel, programs
from .programs import Usage
from .trace import Recorder, Trace, is_input

# With these, a path would mean something else to the build than to the watcher.
_CHANGE_THE_VIEW = ("mount", "chroot", "pivot_root", "setns")
_WITHOUT_DIR_FD = ("open", "creat", "stat", "lstat", "access", "chdir", "execve", "readlink", "mkdir")
_TESTS = frozenset("stat lstat newfstatat statx access faccessat faccessat2 chdir".split())
# These change nothing, and carry no message.
_ONLY_ASK = frozenset("stat lstat newfstatat statx getdents getdents64 readlink readlinkat".split())
# It asks the driver for the node's GPUs, and the launcher puts the plan's in their place.
_CMAKE_GPU_PROBE = "CMakeDetermineCompilerABI_CUDA.bin"
_STOP_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_ALL_THREADS = 0x40000000
_SOCKET_ADDRESS_SIZE = 110


@dataclass
class _Program:
    """What a process has been since its last exec."""

    name: str
    usage: Usage
    states: FileStates
    """Where its questions are noted."""
    scripts: set[str] = field(default_factory=set)
    tested: set[tuple[str, bool]] = field(default_factory=set)
    """Paths outside the work folder, each with `is_importing`. Python tests the same ones over and over."""
    is_own: bool = False
    """Whether it is part of hpcbuild. Then only its messages count, and what it writes and starts."""


@dataclass
class _Scope:
    """The processes that share a trace."""

    outer: _Scope | None = None
    trace: Trace = field(default_factory=Trace)
    silent_pythons: dict[int, _Program] = field(default_factory=dict)
    """Those that have not told the watcher what they are, by the id of the object."""

    def finish(self) -> Trace:
        for program in self.silent_pythons.values():
            self.trace.asked.merge(program.states)
            self.trace.variables.add(ALL)
        return self.trace


@dataclass
class _Thread:
    program: _Program
    scope: _Scope
    is_importing: bool = False


def run(
    command: list[str], variables: Mapping[str, str], work: str, aliases: Mapping[str, str]
) -> tuple[int, Trace]:
    """Run `command` to its end, and return its wait status and its trace. Where it cannot be watched, it still runs."""
    machine = kernel.MACHINES.get(os.uname().machine)
    go_ahead, sender = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(sender)
        _become(command, variables, machine if os.read(go_ahead, 1) else None)
    os.close(go_ahead)
    try:
        if machine is None:
            raise OSError(errno.ENOSYS, f"{os.uname().machine} is not supported")
        kernel.seize(child)
    except OSError as error:
        os.close(sender)
        escape = f"{os.uname().nodename} does not let hpcbuild watch it (ptrace: {error.strerror})"
        return os.waitpid(child, 0)[1], Trace(escapes={escape})
    os.write(sender, b"1")
    os.close(sender)
    byte_code_folder = variables.get("PYTHONPYCACHEPREFIX")
    if byte_code_folder:  # It mirrors the folders of the sources.
        aliases = {**aliases, os.path.normpath(byte_code_folder): "/"}
    return _Tracer(machine, work, aliases).follow(child)


def _become(command: list[str], variables: Mapping[str, str], machine: kernel.KernelAbi | None) -> NoReturn:
    try:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
            signal.signal(number, signal.SIG_DFL)
        if machine:
            with contextlib.suppress(OSError):  # The tracer notices that no call stops.
                kernel.stop_at_file_calls(machine)
        os.execvpe(command[0], command, dict(variables))
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


class _Tracer:
    def __init__(self, machine: kernel.KernelAbi, work: str, aliases: Mapping[str, str]) -> None:
        self._machine = machine
        self._call_names = {number: name for name, number in machine.calls.items()}
        self._work = work
        self._aliases = aliases
        self._top = _Scope()
        self._threads: dict[int, _Thread] = {}
        self._early: set[int] = set()
        """New threads that stopped before their parent told of them."""
        self._added_traces: list[str] = []
        self._has_seen_a_call = False

    def follow(self, child: int) -> tuple[int, Trace]:
        self._threads[child] = _Thread(_Program("hpcbuild", Usage(), FileStates()), self._top)
        while True:
            number, status = os.waitpid(-1, _ALL_THREADS)
            if os.WIFSTOPPED(status):
                self._on_stop(number, status >> 16, os.WSTOPSIG(status))
            elif number == child:
                break
            else:
                self._threads.pop(number, None)
        if not self._has_seen_a_call:
            self._top.trace.escapes.add(f"{os.uname().nodename} does not let hpcbuild watch it (seccomp)")
        for path in self._added_traces:
            added = Trace.read(path)
            added.asked = added.asked.only(lambda path: not self._top.trace.has_written(path))
            self._top.trace.merge(added)
            os.unlink(path)
        return status, self._top.finish()

    def _on_stop(self, number: int, event: int, stop_signal: int) -> None:
        thread = self._threads.get(number)
        if thread is None:
            self._early.add(number)
            return
        if event == 0:
            kernel.resume(number, stop_signal)
            return
        if event == kernel.EVENT_STOP and stop_signal in _STOP_SIGNALS:
            kernel.leave_stopped(number)
            return
        try:
            if event == kernel.EVENT_SECCOMP:
                self._on_call(number, thread)
            elif event == kernel.EVENT_EXEC:
                self._on_exec(number)
            elif event != kernel.EVENT_STOP:
                self._on_fork(kernel.event_message(number), thread)
        except (ProcessLookupError, FileNotFoundError):
            pass  # It was killed meanwhile, or names a descriptor that is not open.
        except (OSError, OverflowError, RecursionError) as error:
            thread.scope.trace.escapes.add(f"{thread.program.name} could not be watched ({error})")
        kernel.resume(number)

    def _on_fork(self, new: int, parent: _Thread) -> None:
        self._threads[new] = replace(parent)
        if new in self._early:
            self._early.remove(new)
            kernel.resume(new)

    def _on_exec(self, number: int) -> None:
        # Any thread can exec, and then takes the number of the first.
        thread = self._threads[number] = self._threads.pop(kernel.event_message(number))
        trace = thread.scope.trace
        executable = os.readlink(f"/proc/{number}/exe")
        command_line = Path(f"/proc/{number}/cmdline").read_bytes()
        first, *arguments = os.fsdecode(command_line[:-1]).split("\0")
        # The kernel itself has opened the program, its loader, and the interpreter of a script.
        recorder = self._recorder(thread, trace.asked)
        mapped = os.fsdecode(Path(f"/proc/{number}/maps").read_bytes()).splitlines()
        for path in {first, *(line[line.find("/") :] for line in mapped)}:
            if path.startswith("/"):
                recorder.read(path)

        name = os.path.basename(executable)
        if name.startswith("python"):
            thread.program = _Program(name, Usage(), FileStates())
            thread.scope.silent_pythons[id(thread.program)] = thread.program
            return
        if name == _CMAKE_GPU_PROBE:
            thread.program, thread.is_importing = _Program(name, Usage(), trace.asked), True
            return
        is_of_the_package = executable.startswith(f"{self._work}/")
        usage = Usage(ALL) if is_of_the_package else programs.usage_of(executable, arguments)
        thread.program = _Program(name, usage, trace.asked)
        trace.variables.update(usage.reads.split())
        trace.variables.update(programs.variables_in(command_line.replace(b"\0", b"\n"), usage))

    def _recorder(self, thread: _Thread, states: FileStates) -> Recorder:
        trace = thread.scope.trace
        if thread.is_importing:
            states = trace.asked_while_importing
        return Recorder(trace, states, self._work, self._aliases)

    def _on_call(self, number: int, thread: _Thread) -> None:
        self._has_seen_a_call = True
        call = self._call_names.get(kernel.event_message(number))
        escapes, name = thread.scope.trace.escapes, thread.program.name
        if call is None:
            escapes.add(f"{name} is a program for another kind of machine")
            return
        if thread.program.is_own and call in _ONLY_ASK:
            return
        arguments = kernel.call_arguments(number, self._machine)
        if call in _WITHOUT_DIR_FD:
            arguments = [kernel.AT_FDCWD, *arguments]
        if thread.program.is_own and call == "openat" and not arguments[2] & (os.O_CREAT | os.O_TRUNC):
            return
        if call in _TESTS:
            self._on_test(thread, _path(number, arguments[0], arguments[1]))
            return
        recorder = self._recorder(thread, thread.program.states)
        if call in _CHANGE_THE_VIEW:
            escapes.add(f"{name} called {call}")
        elif call == "connect":
            self._on_connect(
                thread, kernel.read_memory(number, arguments[1], min(arguments[2], _SOCKET_ADDRESS_SIZE))
            )
        elif call.startswith("getdents"):
            folder = os.readlink(f"/proc/{number}/fd/{_as_int(arguments[0])}")
            if name == "cmake" and folder.endswith("/bin") and not folder.startswith(os.getcwd()):
                recorder.test(f"{folder}/lib*")  # It lists PATH for libraries, and new programs are none.
            else:
                recorder.list(folder)
        elif call.startswith("symlink"):
            place = arguments[1:3] if call == "symlinkat" else [kernel.AT_FDCWD, arguments[1]]
            recorder.write(_path(number, *place), replaces=False, follow=False)
        elif call.startswith(("rename", "link")):
            if call in ("rename", "link"):
                arguments = [kernel.AT_FDCWD, arguments[0], kernel.AT_FDCWD, arguments[1]]
            recorder.read(_path(number, arguments[0], arguments[1]))
            recorder.write(_path(number, arguments[2], arguments[3]), replaces=True, follow=False)
        else:
            self._on_path(number, thread, call, _path(number, arguments[0], arguments[1]), arguments[2])

    def _on_test(self, thread: _Thread, path: str) -> None:
        if (path, thread.is_importing) in thread.program.tested:
            return
        if path.startswith(watcher_calls.MESSAGE_FOLDER):
            message, slash, rest = path[len(watcher_calls.MESSAGE_FOLDER) :].partition("/")
            self._on_message(thread, message, slash + rest)
            return
        self._recorder(thread, thread.program.states).test(path)
        if not path.startswith(self._work):
            thread.program.tested.add((path, thread.is_importing))

    def _on_path(self, number: int, thread: _Thread, call: str, path: str, flags: int) -> None:
        recorder = self._recorder(thread, thread.program.states)
        if call.startswith("exec"):
            self._recorder(thread, thread.scope.trace.asked).read(path)
        elif call.startswith("readlink"):
            recorder.read_link(path)
        elif call.startswith("mkdir"):
            recorder.write(path, replaces=False)
        elif call == "creat":
            recorder.write(path, replaces=True)
        elif call == "openat2":
            self._on_open(thread, path, int.from_bytes(kernel.read_memory(number, flags, 8), sys.byteorder))
        else:
            self._on_open(thread, path, flags)

    def _on_open(self, thread: _Thread, path: str, flags: int) -> None:
        program = thread.program
        recorder = self._recorder(thread, program.states)
        has_audit_hooks = sys.version_info >= (3, 8) and program.states is thread.scope.trace.asked_by_python
        if flags & (os.O_CREAT | os.O_TRUNC):
            recorder.write(path, replaces=bool(flags & os.O_TRUNC))
        elif flags & watcher_calls.O_PATH:
            recorder.test(path)
        elif path.startswith("/proc/") and path.endswith("/environ") and not thread.is_importing:
            thread.scope.trace.variables.add(ALL)
        elif path == CPU_FILE and (program.name == "cmake" or has_audit_hooks):
            pass  # cmake and torch's libraries read it in every build. Python code that does so says it itself.
        elif path == LOADER_CACHE and not program.name.startswith("ldconfig"):
            pass  # Any package changes it. What it says of the libraries that were loaded is recorded later.
        else:
            recorder.read(path)
            if program.usage.naming and path not in program.scripts and is_input(path):
                program.scripts.add(path)
                thread.scope.trace.variables.update(programs.variables_in_file(path, program.usage))

    def _on_connect(self, thread: _Thread, address: bytes) -> None:
        family = int.from_bytes(address[:2], sys.byteorder)
        escapes, name = thread.scope.trace.escapes, thread.program.name
        if family in (socket.AF_INET, socket.AF_INET6):
            escapes.add(f"{name} used the network")
        elif family == socket.AF_UNIX and not thread.is_importing:
            path = os.fsdecode(address[2:].partition(b"\0")[0])
            if path.startswith("/") and is_input(path) and not path.startswith(f"{self._work}/"):
                escapes.add(f"{name} asked the server at {path}")

    def _on_message(self, thread: _Thread, message: str, path: str) -> None:
        scope, program = thread.scope, thread.program
        if message == watcher_calls.IS_OWN:
            program.is_own = scope.silent_pythons.pop(id(program), None) is not None
        elif message == watcher_calls.IS_PYTHON and id(program) in scope.silent_pythons:
            del scope.silent_pythons[id(program)]
            scope.trace.variables.update(["PYTHON*", "_PYTHON*"])
            scope.trace.asked_while_importing.merge(program.states)
            program.states = scope.trace.asked_by_python
            program.tested.clear()
        elif message in (watcher_calls.ENTER_IMPORT, watcher_calls.LEAVE_IMPORT):
            thread.is_importing = message == watcher_calls.ENTER_IMPORT
        elif message == watcher_calls.BEGIN_TRACE:
            thread.scope, thread.is_importing = _Scope(outer=scope), False
        elif message == watcher_calls.END_TRACE and scope.outer:
            thread.scope = scope.outer
            scope.finish().write(path)
        elif message == watcher_calls.ADD_TRACE:
            self._added_traces.append(path)


def _as_int(register: int) -> int:
    """Return the C int in a register, whose upper half means nothing."""
    return (register + 0x80000000) % 0x100000000 - 0x80000000


def _path(thread: int, dir_fd: int, address: int) -> str:
    """Return the absolute path that a system call names."""
    path = kernel.read_text(thread, address)
    for own_folder in ("/proc/self/cwd/", f"/proc/{thread}/cwd/"):
        if path.startswith(own_folder):
            path, dir_fd = f"./{path[len(own_folder) :]}", kernel.AT_FDCWD
    if path.startswith("/"):
        return path
    base = "cwd" if _as_int(dir_fd) == kernel.AT_FDCWD else f"fd/{_as_int(dir_fd)}"
    folder = os.readlink(f"/proc/{thread}/{base}")
    if not folder.startswith("/") or not (path or base != "cwd"):
        raise FileNotFoundError(path)  # A pipe or a socket, or no name at all.
    return f"{folder}/{path}" if path else folder
