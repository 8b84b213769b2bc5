"""Habits of real build scripts that once led to a stale build, a false success or a changed env."""

import shutil

import pytest

from tests.beds.machine import PROJECT, sh
from tests.beds.researcher import NO_GPU, contents, site_packages


@pytest.fixture
def trap(user):
    user.env = user.new_env("torch", torch=True)
    return lambda name: shutil.copytree(PROJECT / "tests/traps/packages" / name, user.folder / name)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def versions(user, name):
    return [path.stem.partition("-")[2] for path in site_packages(user.env).glob(f"{name}-*.dist-info")]


def test_env_option(user, trap):
    package = trap("env-option")
    for variables, extras in (({}, 0), ({"ENV_OPTION_EXTRA": "1"}, 1)):
        user.run("submit", package, *NO_GPU, env=variables)
        assert len(list(site_packages(user.env).glob("env_option/_extra*"))) == extras


def test_uninstalls_itself(user, trap):
    package = trap("uninstalls-itself")
    user.write(user.env / "bin/pip", f"#!{user.env}/bin/python\nfrom pip import main\nmain()\n", 0o755)
    user.run("submit", package, *NO_GPU)
    first = contents(user.env)

    edit(package / "setup.py", '"1.0"', '"2.0"')
    edit(package / "kernel.cu", "1.0f", "undeclared_name")
    assert "is unchanged" in user.run("submit", package, *NO_GPU, status=1).stdout
    assert contents(user.env) == first

    edit(package / "kernel.cu", "undeclared_name", "1.0f")
    user.run("submit", package, *NO_GPU)
    assert versions(user, "uninstalls_itself") == ["2.0"]
    user.run("rollback")
    assert contents(user.env) == first


def test_optional_second(user, trap):
    shown = user.run("submit", trap("optional-second"), *NO_GPU, status=1).stdout
    assert (
        "compile-error-ignored" in shown and "fast.cu(1): error" in shown and "not_declared_anywhere" in shown
    )
    assert versions(user, "optional_second") == []


def test_git_version(user, trap):
    package = trap("git-version")
    git = "git -c user.name=Test -c user.email=test@example.invalid"
    sh("sh", "-ec", f"git init; git add .; {git} commit -m First; git tag v1.2", cwd=package)
    edit(package / "kernel.cu", "1.0f", "2.0f")
    user.run("submit", package, *NO_GPU)
    assert versions(user, "git_version") == ["1.2"]
