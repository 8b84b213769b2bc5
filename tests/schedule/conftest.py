import sys

import pytest

from orchestrator.config.site import Site
from orchestrator.home import Home


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Keeps the developer's profile out of login shells.
    return Home.from_environment()


@pytest.fixture
def site():
    return Site.model_validate({"name": "here", "scheduler": "local", "scheduling": {"method": "crontab"}})


@pytest.fixture
def sync_is(tmp_path, monkeypatch):
    """Have scripts call these shell lines where they would call hpcbuild's Python."""

    def install(lines, folder=tmp_path):
        program = folder / "python"
        program.write_text(f"#!/bin/sh\n{lines}\n")
        program.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(program))

    return install
