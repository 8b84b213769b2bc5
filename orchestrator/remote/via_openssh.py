"""SSH by the system's ssh, over a shared connection that outlives the command: one login a day."""

from __future__ import annotations

import contextlib
import os
import re
import select
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from orchestrator import process
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.payload.base import files
from orchestrator.payload.base.lock import Lock
from orchestrator.remote.destination import Destination
from orchestrator.remote.transport import (
    BLOCK,
    NEEDS_TERMINAL,
    HostKeyChangedError,
    SshError,
    Stream,
    Terminal,
)

_IDLE_LIMIT = "10h"
# A socket's path may have 104 bytes on macOS, of which our name and ssh's suffix take 43.
_LONGEST_RUNTIME_FOLDER = 50


class OpensshTransport:
    def __init__(self, destination: Destination, terminal: Terminal | None) -> None:
        self._destination = destination
        if not is_connected(destination):
            with Lock(_socket(destination).with_suffix(".lock"), silence=20):
                if not is_connected(destination):
                    self._log_in(terminal)

    def start(self, command: str) -> _Channel:
        ssh = _ssh(self._destination, "-T", ControlMaster="no", BatchMode="yes")
        return _Channel([*ssh, command])

    def close(self) -> None:
        """The shared connection stays for the next command."""

    def _log_in(self, terminal: Terminal | None) -> None:
        destination = self._destination
        options = {"ControlMaster": "auto", "NumberOfPasswordPrompts": "1", "LogLevel": "INFO"}
        if destination.get("controlpersist", "no") == "no":
            options["ControlPersist"] = _IDLE_LIMIT
        if terminal is None and not os.environ.get("SSH_ASKPASS"):
            options["BatchMode"] = "yes"
        command = _ssh(destination, "-f", "-N", **options)
        if destination.get("proxyjump") or destination.get("proxycommand"):
            # The proxy stays in our process group, where Ctrl-C or closing the terminal would end it.
            command = ["sh", "-c", "trap '' INT HUP; exec \"$@\"", "sh", *command]
        status, said = _converse(command, terminal)
        if status != 0:
            if destination.jumps and "UNKNOWN port" in said:
                said += _trouble_at(Destination.resolve(destination.jumps[0], destination.config_file))
            raise _failure(destination.name, said, terminal)


def is_connected(destination: Destination) -> bool:
    return process.run(_ssh(destination, "-O", "check")).ok


class _Channel:
    def __init__(self, command: list[str]) -> None:
        pipe = subprocess.PIPE
        # In a session of its own, Ctrl-C does not reach it.
        self._ssh = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        assert self._ssh.stdin and self._ssh.stdout and self._ssh.stderr
        self._input = self._ssh.stdin
        self._outputs = {self._ssh.stdout: Stream.STDOUT, self._ssh.stderr: Stream.STDERR}

    def send(self, data: bytes) -> None:
        self._input.write(data)
        self._input.flush()

    def end_input(self) -> None:
        with contextlib.suppress(OSError):
            self._input.close()

    def receive(self) -> Iterator[tuple[Stream, bytes]]:
        pipes = list(self._outputs)
        while pipes:
            for pipe in select.select(pipes, [], [])[0]:
                if data := os.read(pipe.fileno(), BLOCK):
                    yield self._outputs[pipe], data
                else:
                    pipes.remove(pipe)

    def close(self) -> None:
        self._ssh.kill()
        self._ssh.wait()
        for pipe in self._outputs:
            pipe.close()


def _ssh(destination: Destination, *flags: str, **options: str) -> list[str]:
    options.update(
        ClearAllForwardings="yes",
        RemoteCommand="none",
        ConnectTimeout=str(destination.connect_seconds),
        ServerAliveInterval=str(destination.alive_seconds),
    )
    if destination.get("stricthostkeychecking") == "no":
        options["StrictHostKeyChecking"] = "accept-new"  # "no" would let a changed key pass.
    if not destination.get("controlpath"):
        flags += ("-S", str(_socket(destination)).replace("%", "%%"))
    settings = [f"-o{keyword}={value}" for keyword, value in options.items()]
    return ["ssh", *flags, *settings, *destination.ssh_arguments]


def _socket(destination: Destination) -> Path:
    """Whoever can open this socket is logged in, so its folder must be the user's alone."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    usable = len(os.fsencode(runtime)) <= _LONGEST_RUNTIME_FOLDER and os.access(runtime, os.W_OK)
    folder = Path(runtime if usable else "/tmp").absolute() / f"hpcbuild-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise InputError(
            f"{folder} is not private to you, so it cannot hold a shared SSH connection",
            fix="Remove it, or set XDG_RUNTIME_DIR to a folder of your own.",
        )
    route = [destination.get("proxyjump"), destination.get("proxycommand"), str(destination.config_file)]
    return folder / files.digest([destination.user, destination.hostname, destination.port, *route])[:16]


def _converse(command: list[str], terminal: Terminal | None) -> tuple[int, str]:
    """Run ssh, which prompts on the terminal itself but puts banners and Duo's notes on stderr."""
    said = b""
    null = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=null, stdout=null, stderr=subprocess.PIPE) as ssh:
        assert ssh.stderr
        try:
            while True:
                # A jump host's ssh keeps the pipe open, so its end cannot be waited for.
                ended = ssh.poll() is not None
                if select.select([ssh.stderr], [], [], 0 if ended else 0.02)[0]:
                    if not (data := os.read(ssh.stderr.fileno(), BLOCK)):
                        break
                    said += data
                    if terminal:
                        terminal.tell(data.decode(errors="replace").replace("\r", "").rstrip("\n"))
                elif ended:
                    break
        except BaseException:
            ssh.terminate()
            raise
    return ssh.returncode, said.decode(errors="replace").replace("\r", "")


def _trouble_at(jump: Destination) -> str:
    """A lasting connection discards what its jump host says, so ask that again, without logging in."""
    options = {"BatchMode": "yes", "PreferredAuthentications": "none", "LogLevel": "INFO"}
    said = process.run([*_ssh(jump, "-T", ControlMaster="no", **options), "exit"], timeout=60)
    return "" if said.ok or "Permission denied" in said.stderr else said.stderr


def _failure(host: str, said: str, terminal: Terminal | None) -> HpcbuildError:
    if "REMOTE HOST IDENTIFICATION HAS CHANGED" in said:
        offered = re.search(r"SHA256:[\w+/]+", said)
        recorded = re.search(r"Offending .*key in (.+):(\d+)", said)
        changed = re.search(r"Host key for (\S+) has changed", said)
        if offered and recorded and changed:
            return HostKeyChangedError(changed[1], offered[0], Path(recorded[1]), int(recorded[2]))
    reason = process.Result(255, "", said).complaint(lines=3)
    needs_person = re.search("Host key verification failed|denied .*(keyboard-interactive|password)", said)
    return SshError(host, reason, fix=NEEDS_TERMINAL if needs_person and terminal is None else "")
