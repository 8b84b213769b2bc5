"""A site's proxy and URL rewrites, and retrying what the network may refuse only for a moment."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from typing import Callable, TypeVar

from orchestrator.config.site import Network
from orchestrator.errors import UnreachableError
from orchestrator.process import Result
from orchestrator.text import without_credentials

T = TypeVar("T")
_PAUSES = (1, 3)
_UNTRUSTED = re.compile("certificate", re.IGNORECASE)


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
    if bundle := certificate_bundle(variables):
        # pip and conda read the bundle's own variable. uv and rattler read only these.
        variables.setdefault("SSL_CERT_DIR" if os.path.isdir(bundle) else "SSL_CERT_FILE", bundle)
    return variables


def certificate_bundle(variables: Mapping[str, str]) -> str | None:
    """Return the file or folder with the certificates of a centre's proxy, as pip would find it."""
    return variables.get("REQUESTS_CA_BUNDLE") or variables.get("CURL_CA_BUNDLE")


def trusting_bundle(ask: Callable[[Mapping[str, str]], Result], variables: Mapping[str, str]) -> Result:
    """Ask git with `variables`, and again with the centre's certificates if it did not trust the server.

    They are not set from the start, since they would replace the certificates that git has.
    """
    answer, bundle = ask(variables), certificate_bundle(variables)
    if answer.ok or not bundle or not _UNTRUSTED.search(answer.stderr):
        return answer
    return ask({**variables, "GIT_SSL_CAPATH" if os.path.isdir(bundle) else "GIT_SSL_CAINFO": bundle})


def rewritten(network: Network, url: str) -> str:
    prefix = max((prefix for prefix in network.rewrites if url.startswith(prefix)), key=len, default=None)
    return url if prefix is None else network.rewrites[prefix] + url[len(prefix) :]


def unreachable(what: str, reason: str) -> UnreachableError:
    fix = (
        "Set `network.proxy` or `network.rewrites` in your user.yaml. Or, on a machine with a network, run\n"
        "`hpcbuild --host CLUSTER submit`, or `hpcbuild bundle` and give its file to `submit --source`."
    )
    if _UNTRUSTED.search(reason):
        fix = "If your centre's proxy has a certificate of its own, export REQUESTS_CA_BUNDLE=FILE."
    return UnreachableError(
        without_credentials(f"cannot reach {what}: {reason}"), fix=fix, cause="no-network"
    )


def retrying(fetch: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return fetch()
        except UnreachableError:
            time.sleep(pause)
    return fetch()
