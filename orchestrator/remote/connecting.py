"""From what follows `--host` to an open connection, by the transport that suits it."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.remote.destination import Address, Destination, config_file_from_environment
from orchestrator.remote.transport import NotAdmittedError, Terminal, Transport
from orchestrator.remote.via_openssh import OpensshTransport, is_connected

if TYPE_CHECKING:
    from orchestrator.config.site import Ssh

_BEYOND_PARAMIKO = (
    "controlpath",
    "certificatefile",
    "identityagent",
    "pkcs11provider",
    "knownhostscommand",
    "revokedhostkeys",
    "proxyusefdpass",
    "bindaddress",
    "bindinterface",
    "setenv",
)


def find_destination(home: Home, host: str) -> Destination:
    """An ssh_config alias wins over a site's name, and that over a host's."""
    destination = Destination.resolve(Address.parse(host), config_file_from_environment())
    address = destination.address
    if not destination.is_alias and any(file.stem == address.name for file in _site_files(home)):
        login_host = _ssh_settings(home, address.name).host
        if login_host:
            site = Address.parse(login_host)
            address = replace(site, user=address.user or site.user, port=address.port or site.port)
            return Destination.resolve(address, destination.config_file)
    return destination


def connect(home: Home, destination: Destination, sites: list[str], terminal: Terminal | None) -> Transport:
    """`sites` are names and files that may describe the destination."""
    forced = os.environ.get("HPCBUILD_SSH", "")
    has_ssh = bool(shutil.which("ssh"))
    if forced not in ("", "paramiko", "openssh"):
        raise InputError(f"HPCBUILD_SSH is '{forced}'", fix="Set it to paramiko or openssh, or unset it.")
    if forced == "openssh" and not has_ssh:
        raise InputError("HPCBUILD_SSH is openssh, but PATH has no ssh", fix="Install it, or unset that.")
    automatic = has_ssh and not forced
    if forced == "openssh" or (automatic and _needs_openssh(home, destination, sites)):
        return OpensshTransport(destination, terminal)

    from orchestrator.remote.via_paramiko import ParamikoTransport

    if not automatic:
        return ParamikoTransport(destination, terminal)
    try:
        # A login that needs a person is left to ssh, which makes it last.
        return ParamikoTransport(destination, terminal=None)
    except NotAdmittedError:
        return OpensshTransport(destination, terminal)


def _needs_openssh(home: Home, destination: Destination, sites: list[str]) -> bool:
    if any(destination.get(keyword, "no") != "no" for keyword in _BEYOND_PARAMIKO) or is_connected(
        destination
    ):
        return True
    # Reading every site in earnest would cost each command a good part of a second.
    hostname = destination.hostname
    files = _site_files(home)
    named = {file.stem for file in files} & set(sites) | {site for site in sites if os.path.isfile(site)}
    mentions = {file.stem for file in files if os.fsencode(hostname) in file.read_bytes()}
    for site in sorted(named | mentions):
        try:
            settings = _ssh_settings(home, site)
            if settings.two_factor and (site in named or Address.parse(settings.host or "").name == hostname):
                return True
        except InputError:
            continue  # It may extend a file that only the cluster has. Faults are reported there.
    return False


def _site_files(home: Home) -> list[Path]:
    found = (file for folder in home.config for file in folder.glob("site-configs/[!.]*.y*ml"))
    return [file for file in found if file.is_file()]


def _ssh_settings(home: Home, site: str) -> Ssh:
    from orchestrator.config.catalog import find_site

    return find_site(home, site).ssh
