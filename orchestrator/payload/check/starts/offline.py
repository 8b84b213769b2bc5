"""Keeping the proof off the network. Some packages send telemetry, or fetch data, when they are imported."""

from __future__ import annotations

import errno
import socket
from typing import Any

REFUSAL = "hpcbuild tries imports without a network"


def disconnect() -> None:
    """Make Python's look-ups and connections in this process fail, as on a node without a network."""
    look_up, connect, this_host = socket.getaddrinfo, socket.socket.connect, socket.gethostname()

    def look_up_this_host(host: Any, *more: Any, **options: Any) -> Any:
        if host not in (None, "", "localhost", this_host):
            raise socket.gaierror(socket.EAI_NONAME, REFUSAL)
        return look_up(host, *more, **options)

    def connect_to_file(self: socket.socket, address: Any) -> None:
        if self.family != socket.AF_UNIX:
            raise OSError(errno.ENETUNREACH, REFUSAL)
        connect(self, address)

    vars(socket)["getaddrinfo"] = look_up_this_host
    sockets: Any = socket.socket
    sockets.connect = connect_to_file
