"""SSH by fabric and paramiko: needs no ssh program, and logs in anew for each hpcbuild command."""

from __future__ import annotations

import contextlib
import logging
import select
import socket
import subprocess
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import fabric
import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from orchestrator.errors import InputError
from orchestrator.remote.destination import Address, Destination
from orchestrator.remote.known_hosts import KnownHosts
from orchestrator.remote.login import Login
from orchestrator.remote.transport import BLOCK, NotAdmittedError, SshError, Stream, Terminal

_LOGIN_SECONDS = 300  # Time to find one's phone.
_MAX_HOPS = 8
_LINK_ERRORS = (paramiko.SSHException, OSError, EOFError)

# Without a handler, paramiko's thread prints a traceback for failures that are reported here anyway.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class ParamikoTransport:
    def __init__(self, destination: Destination, terminal: Terminal | None) -> None:
        self._name = destination.name
        self._hops: list[fabric.Connection] = []
        self._closed = threading.Event()
        try:
            for hop in _route(destination, destination.jumps):
                self._open(hop, None if hop.get("batchmode") == "yes" else terminal)
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._watch, args=[destination], daemon=True).start()

    def start(self, command: str) -> _Channel:
        try:
            if not self._hops[-1].is_connected:  # Or fabric would log in again.
                raise EOFError("the link dropped")
            channel = self._hops[-1].create_session()
            channel.exec_command(command)
        except _LINK_ERRORS as error:
            raise SshError(self._name, _reason(error)) from None
        return _Channel(channel)

    def close(self) -> None:
        self._closed.set()
        for connection in reversed(self._hops):
            with contextlib.suppress(*_LINK_ERRORS):
                connection.client.close()

    def _open(self, hop: Destination, terminal: Terminal | None) -> None:
        known_hosts = KnownHosts(hop, terminal)

        def preferring_known_keys(link: Any, **options: Any) -> paramiko.Transport:
            if isinstance(link, socket.socket) and link.family != socket.AF_UNIX:
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            transport = paramiko.Transport(link, **options)
            offer = transport.get_security_options()
            offer.key_types = sorted(offer.key_types, key=known_hosts.knows_algorithm, reverse=True)
            return transport

        options = {
            "auth_strategy": Login(hop, terminal),
            "auth_timeout": _LOGIN_SECONDS,
            "banner_timeout": hop.connect_seconds,
            "transport_factory": preferring_known_keys,
        }
        if hop.get("proxycommand") and not self._hops:
            options["sock"] = _proxy(hop.expand(hop.get("proxycommand")))
        connection = fabric.Connection(
            hop.hostname,
            user=hop.user,
            port=hop.port,
            # The settings are resolved already, so fabric is to read no file of its own.
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            gateway=self._hops[-1] if self._hops else None,
            forward_agent=hop.get("forwardagent") == "yes",
            connect_timeout=hop.connect_seconds,
            connect_kwargs=options,
        )
        connection.client.set_missing_host_key_policy(known_hosts)
        self._hops.append(connection)
        try:
            connection.open()
        except IncompatiblePeer as error:
            raise NotAdmittedError(hop.name, str(error), fix="Use HPCBUILD_SSH=openssh.") from None
        except _LINK_ERRORS as error:
            raise SshError(hop.name, _reason(error)) from None

    def _watch(self, destination: Destination) -> None:
        """Close a link that has gone silent. Paramiko's own keepalive expects no answer."""
        transport = self._hops[-1].transport
        patience = destination.alive_seconds * int(destination.get("serveralivecountmax", "3"))

        def ask() -> None:
            with contextlib.suppress(*_LINK_ERRORS):
                transport.global_request("keepalive@openssh.com")

        while not self._closed.wait(destination.alive_seconds):
            question = threading.Thread(target=ask, daemon=True)
            question.start()
            question.join(patience or None)
            if question.is_alive():
                self.close()


class _Channel:
    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def send(self, data: bytes) -> None:
        try:
            self._channel.sendall(data)
        except _LINK_ERRORS as error:
            raise BrokenPipeError from error

    def end_input(self) -> None:
        with contextlib.suppress(*_LINK_ERRORS):
            self._channel.shutdown_write()

    def receive(self) -> Iterator[tuple[Stream, bytes]]:
        channel = self._channel
        while True:
            ended = channel.eof_received or channel.closed
            if channel.recv_ready():
                yield Stream.STDOUT, channel.recv(BLOCK)
            if channel.recv_stderr_ready():
                yield Stream.STDERR, channel.recv_stderr(BLOCK)
            if not (channel.recv_ready() or channel.recv_stderr_ready()):
                if ended:
                    return
                select.select([channel], [], [], 1)

    def close(self) -> None:
        with contextlib.suppress(*_LINK_ERRORS):
            self._channel.close()


def _route(destination: Destination, jumps: Sequence[Address], depth: int = 0) -> list[Destination]:
    """The hosts to log in to, in order. As in ssh, only the first jump host may have jumps of its own."""
    if depth > _MAX_HOPS:
        raise InputError(
            f"the ProxyJump settings of {destination.name} form a loop",
            fix="Give the jump host `ProxyJump none` in ssh_config.",
        )
    if not jumps:
        return [destination]
    previous = Destination.resolve(jumps[-1], destination.config_file)
    return [*_route(previous, jumps[:-1] or previous.jumps, depth + 1), destination]


def _proxy(command: str) -> socket.socket:
    """Paramiko's ProxyCommand uses no shell, and does not notice when the command ends."""
    ours, theirs = socket.socketpair()
    with theirs:
        # Ctrl-C is for the remote command, and must not take the link down.
        shielded = ["sh", "-c", f"trap '' INT; exec {command}"]
        subprocess.Popen(shielded, stdin=theirs.fileno(), stdout=theirs.fileno())
    return ours


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or "the host closed the connection"
