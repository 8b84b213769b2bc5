import contextlib
import itertools

import pytest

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
def link_to():
    with contextlib.ExitStack() as links:
        yield lambda port: links.enter_context(contextlib.closing(Link(int(port))))
