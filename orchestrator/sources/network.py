"""A site's proxy and URL rewrites, and retrying what the network may refuse only for a moment."""

from __future__ import annotations

import os
import time
from typing import Callable, TypeVar

from orchestrator.config.site import Network
from orchestrator.errors import UnreachableError
from orchestrator.text import without_credentials

T = TypeVar("T")
_PAUSES = (1, 3)


def environment(network: Network) -> dict[str, str]:
    """The proxy travels in variables, since every user of a login node can read command lines."""
    variables = dict(os.environ)
    settings = {
        "http_proxy": network.proxy,
        "https_proxy": network.proxy,
        "no_proxy": ",".join(network.no_proxy),
    }
    for name, value in settings.items():
        if value:
            variables[name] = variables[name.upper()] = value
    return variables


def rewritten(network: Network, url: str) -> str:
    prefix = max((prefix for prefix in network.rewrites if url.startswith(prefix)), key=len, default=None)
    return url if prefix is None else network.rewrites[prefix] + url[len(prefix) :]


def unreachable(what: str, reason: str) -> UnreachableError:
    return UnreachableError(
        without_credentials(f"cannot reach {what}: {reason}"),
        fix="Set `network.proxy` or `network.rewrites` in your user.yaml. Or, on a machine with a network, run\n"
        "`hpcbuild --host CLUSTER submit`, or `hpcbuild bundle` and give its file to `submit --source`.",
        cause="no-network",
    )


def retrying(fetch: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return fetch()
        except UnreachableError:
            time.sleep(pause)
    return fetch()
