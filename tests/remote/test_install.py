"""Putting hpcbuild on a login node."""

import os
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.remote import wheels
from tests.beds import stacks
from tests.beds.machine import PROJECT, sh, wait_for
from tests.beds.ssh import REMOTE_FOLDER

NO_INDEX = "export PIP_NO_INDEX=1 PIP_FIND_LINKS="


def test_first_use_installs_once_even_when_interrupted_or_raced(cluster, laptop, start_sshd, link_to):
    server = start_sshd()
    server.add_to_profile("export HPCBUILD_HOME='~/my \"state\"'")
    root = server.home / 'my "state"/remote'
    link = link_to(server.port)
    laptop.introduce("login", server, link)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(laptop.hpcbuild, "--host", "login", "site", "list")
        [owner] = wait_for(lambda: list(root.glob("install.lock/*")), what="the install to begin")
        link.cut()
        os.kill(int(owner.name.split("+")[2]), 9)
        assert (first.result().returncode, "Repeat the command" in first.result().stderr) == (3, True)
        racers = list(pool.map(lambda _: laptop.hpcbuild("--host", "login", "site", "list"), range(2)))
    assert [(done.returncode, "local" in done.stdout) for done in racers] == [(0, True)] * 2, racers

    assert laptop.hpcbuild("--host", "login", "site", "list").stderr == ""
    [python] = root.glob("versions/*/bin/python")
    in_cron = cluster.as_user(
        "env", "-i", "sh", "-ec", '"$0" -m orchestrator --help; "$0" -m pip -V', python, cwd="/"
    )
    assert (in_cron.returncode, str(python.parents[1]) in in_cron.stdout) == (0, True), in_cron.stderr
    assert not list(root.glob("dependencies/*/paramiko"))


def test_the_laptop_supplies_dependencies(laptop, start_sshd):
    server = start_sshd()
    server.add_to_profile(NO_INDEX)
    laptop.introduce("login", server)
    stranded = laptop.hpcbuild("--host", "login", "status", env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""})
    assert stranded.returncode == 3
    assert "login: " in stranded.stderr and "this machine: " in stranded.stderr
    supplied = laptop.hpcbuild("--host", "login", "status")
    assert (supplied.returncode, "fetching them here" in supplied.stderr) == (0, True), supplied.stderr


@pytest.mark.parametrize("profile", ["", NO_INDEX], ids=["index", "no-index"])
def test_the_clusters_python_may_be_older_than_the_laptops(laptop, start_sshd, profile):
    server, python = start_sshd(), stacks.python("3.9") / "bin/python"
    server.add_to_profile(profile)
    laptop.introduce("login", server)
    done = laptop.hpcbuild("--host", "login", "site", "list", env={"HPCBUILD_REMOTE_PYTHON": str(python)})
    assert (done.returncode, "fetching them here" in done.stderr) == (0, bool(profile)), done.stderr
    assert list((server.home / REMOTE_FOLDER).glob("versions/*/lib/python3.9"))


def test_a_wheel_is_the_same_version_as_its_checkout_and_a_change_reuses_dependencies(
    laptop, start_sshd, tmp_path
):
    server = start_sshd()
    laptop.introduce("login", server)
    call = ("--host", "login", "site", "list")
    assert laptop.hpcbuild(*call).returncode == 0
    sh(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "installed", PROJECT)
    from_wheel = {"PYTHONPATH": str(tmp_path / "installed")}
    assert laptop.hpcbuild(*call, env=from_wheel).stderr == ""
    (tmp_path / "installed/orchestrator/data/site-configs/added.yaml").write_text("extends: local\n")
    changed = laptop.hpcbuild(*call, env=from_wheel)
    assert "added" in changed.stdout, changed.stderr
    root = server.home / REMOTE_FOLDER
    assert [len(os.listdir(root / kind)) for kind in ("versions", "dependencies")] == [2, 1]


@pytest.mark.parametrize(
    ("profile", "status", "words"),
    [
        ("export HPCBUILD_REMOTE_PYTHON=/bin/false", 1, "no Python 3.9 or later"),
        ("export HPCBUILD_HOME=/etc/hpcbuild", 1, "Permission denied"),
        ("exec tcsh", 3, "only when interactive"),
    ],
)
def test_a_login_that_cannot_host_it_says_why(laptop, start_sshd, profile, status, words):
    server = start_sshd()
    server.add_to_profile(profile)
    laptop.introduce("login", server)
    done = laptop.hpcbuild("--host", "login", "status")
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (status, True, False), done


def test_wheels_suit_the_clusters_python_and_not_this_one(tmp_path, monkeypatch):
    def publish(name, tag="py3-none-any", needs=()):
        with zipfile.ZipFile(tmp_path / f"{name}-1-{tag}.whl", "w") as wheel:
            fields = [
                "Metadata-Version: 2.1",
                f"Name: {name}",
                "Version: 1",
                *(f"Requires-Dist: {n}" for n in needs),
            ]
            wheel.writestr(f"{name}-1.dist-info/METADATA", "\n".join(fields))
            wheel.writestr(f"{name}-1.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")

    publish("top", needs=["core", 'power; platform_machine == "ppc64le"', 'absent; extra == "docs"'])
    publish("power")
    for tag in ("manylinux2014_ppc64le", "manylinux_2_34_ppc64le", "manylinux2014_x86_64"):
        publish("core", f"cp39-cp39-{tag}")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    python = {"version": "3.9.18", "machine": "ppc64le", "glibc": "2.28"}
    done = wheels.download(["top", 'absent; python_version > "3.9"'], python, tmp_path / "got")
    assert done.ok, done.stderr
    assert sorted(os.listdir(tmp_path / "got")) == [
        "core-1-cp39-cp39-manylinux2014_ppc64le.whl",
        "power-1-py3-none-any.whl",
        "top-1-py3-none-any.whl",
    ]
