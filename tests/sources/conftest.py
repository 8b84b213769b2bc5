import os
import shutil
from pathlib import Path

import pytest

from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.sources import git, network
from tests.beds.machine import sh
from tests.sources import servers
from tests.standin import repository as standin


@pytest.fixture(autouse=True)
def _quick_and_direct(monkeypatch):
    """Retries do not wait, and no proxy is inherited."""
    monkeypatch.setattr(network, "_PAUSES", (0, 0))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def _pristine(tmp_path_factory):
    made = standin.create(tmp_path_factory.mktemp("standin") / "upstream")
    return made, shutil.copytree(made.folder, made.folder.with_name("pristine"))


@pytest.fixture
def origin(_pristine, tmp_path):
    """Restored in place, which is quicker than making it, since it holds its own address."""
    made, copy = _pristine
    shutil.rmtree(made.folder, ignore_errors=True)
    shutil.copytree(copy, made.folder)
    (tmp_path / "upstream").symlink_to(made.folder)
    return made


@pytest.fixture
def recipe(origin):
    """tiny-cuda-nn's layout, with the stand-in as its repository."""
    file = Home.from_environment().config[0] / "recipes/tiny-cuda-nn.yaml"
    file.parent.mkdir(parents=True)
    file.write_text(
        f"distribution: tinycudann\nsource: {{git: {origin.url}, subdirectory: bindings/torch}}\n"
    )
    return file


@pytest.fixture
def server(tmp_path):
    with servers.serving(tmp_path, tmp_path / "server-home") as running:
        yield running


class NotFetchedError(Exception):
    pass


@pytest.fixture
def fetch():
    """What `submit` does with a source. A finding is raised."""

    def fetch(what, network=None, python="3.11.7", **options):
        wanted = Request(what=str(what), **{name: str(value) for name, value in options.items()})
        sourcing = Sourcing(Home.from_environment(), Network(**(network or {})), wanted, python)
        try:
            return sourcing.complete(sourcing.pin(None, None))
        except InputError:
            raise
        except HpcbuildError as failure:
            raise NotFetchedError(f"[{failure.cause}] {failure.message}\n{failure.fix}") from None

    fetch.Failure = NotFetchedError
    return fetch


@pytest.fixture
def checkout(tmp_path_factory):
    """The tree that a job would get, with every protocol but files forbidden."""

    def checkout(source):
        tree = tmp_path_factory.mktemp("job")
        if source.snapshot:
            sh("tar", "-xf", source.snapshot, "-C", tree)
        else:
            settings = [word for each in git.clone_options(source.submodules) for word in ("-c", each)]
            words = ["clone", "--recursive", "--branch", git.pinned_branch(source.identity)]
            sh(
                "git",
                *settings,
                *words,
                Path(source.mirror).as_uri(),
                tree,
                env={**os.environ, "GIT_ALLOW_PROTOCOL": "file"},
            )
        return tree

    return checkout
