import contextlib
import itertools
import sys

import pytest

from orchestrator.payload.base import files
from orchestrator.remote import release
from tests.beds.machine import SYSTEM_PYTHON, made_once, sh
from tests.beds.ssh import Laptop, Link, Sshd


@pytest.fixture(params=["paramiko", "openssh"])
def transport_name(request):
    return request.param


@pytest.fixture
def laptop(cluster, tmp_path, monkeypatch):
    """Its settings apply to this process as well."""
    with contextlib.closing(Laptop(cluster, tmp_path / "laptop")) as laptop:
        for name, value in laptop.settings.items():
            monkeypatch.setenv(name, value)
        for name in ("HPCBUILD_SSH", "SSH_AUTH_SOCK", "SSH_ASKPASS"):
            monkeypatch.delenv(name, raising=False)
        yield laptop


@pytest.fixture
def start_sshd(cluster, scratch):
    numbers = itertools.count()
    with contextlib.ExitStack() as servers:
        yield lambda **options: servers.enter_context(
            contextlib.closing(Sshd(cluster, scratch / f"sshd{next(numbers)}", **options))
        )


@pytest.fixture
def start_login(researcher, start_sshd):
    """An sshd where the researcher has their usual hpcbuild home, with its dependencies there already."""

    def install(folder):
        sh(sys.executable, "-m", "pip", "--python", SYSTEM_PYTHON, "install", "--target", folder, *needed)

    def start(**options):
        server = start_sshd(**options)
        server.add_to_profile(f"export HPCBUILD_HOME={researcher.home} VIRTUAL_ENV={researcher.env}")
        return server

    needed = release.requirements()
    abi = sh(SYSTEM_PYTHON, "-c", "import sysconfig; print(sysconfig.get_config_var('SOABI'))").strip()
    name = files.digest(["\n".join(needed), abi])[:20]
    (researcher.home / "remote/dependencies").mkdir(parents=True)
    (researcher.home / "remote/dependencies" / name).symlink_to(made_once(f"remote-{name}", install))
    researcher.cluster.give(researcher.folder)
    return start


@pytest.fixture
def link_to():
    with contextlib.ExitStack() as links:
        yield lambda port: links.enter_context(contextlib.closing(Link(int(port))))
