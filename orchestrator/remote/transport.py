"""What both ways of speaking SSH offer, and how both fail."""

from __future__ import annotations

import enum
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from orchestrator.errors import UnreachableError

BLOCK = 1 << 16


class Stream(enum.Enum):
    STDOUT = 1
    STDERR = 2


class Channel(Protocol):
    """One remote command, without a pty. One thread may send while another receives."""

    def send(self, data: bytes) -> None:
        """Raises OSError once the command or the link has ended."""

    def end_input(self) -> None: ...

    def receive(self) -> Iterator[tuple[Stream, bytes]]:
        """Output as it arrives, until the command or the link ends."""

    def close(self) -> None: ...


class Transport(Protocol):
    """An authenticated connection to a verified host."""

    def start(self, command: str) -> Channel: ...

    def close(self) -> None: ...


class Terminal(Protocol):
    """The person who logs in. Where there is none, code gets None instead."""

    def tell(self, text: str) -> None: ...

    def ask(self, prompt: str, *, secret: bool) -> str: ...


class SshError(UnreachableError):
    def __init__(self, host: str, reason: str, *, fix: str = "") -> None:
        super().__init__(
            f"SSH to {host} failed: {reason}",
            fix=fix or f"Check that `ssh {host}` works from here; the site may need its VPN.",
            cause="ssh-failed",
        )


class NotAdmittedError(SshError):
    """The host answered, but paramiko could not vouch for it or log in. The system's ssh still might."""


class HostKeyChangedError(UnreachableError):
    """`host` is spelled as in known_hosts."""

    def __init__(self, host: str, fingerprint: str, file: Path, line: int) -> None:
        removal = shlex.join(["ssh-keygen", "-f", str(file), "-R", host])
        super().__init__(
            f"the host key of {host} has changed, so hpcbuild did not log in: "
            f"it offers {fingerprint}, and {file}:{line} has another",
            fix=f"Compare that with the fingerprint the site publishes. Only if they agree: {removal}",
            cause="host-key-changed",
        )


NEEDS_TERMINAL = (
    "Run this in a terminal if the host asks for a password or its key is new to you. "
    "For unattended rebuilds, use `hpcbuild schedule add`, which runs on the cluster."
)
