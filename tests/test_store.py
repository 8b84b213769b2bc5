"""What hits, what misses, and what pruning may take."""

import os
import shutil

import pytest

from orchestrator.config.recipe import Edit, Recipe
from orchestrator.config.site import Stack
from orchestrator.model.facts import Compiler, EnvFacts, Facts, Machine, Toolchain, Toolkit, Torch
from orchestrator.model.project import Project
from orchestrator.model.source import Source
from orchestrator.payload.records.inputs import Key
from orchestrator.store.keys import key_parts
from tests.beds.machine import PROJECT
from tests.beds.researcher import NO_GPU


def key(**changed):
    given = {
        "commit": "a" * 40,
        "edit": "old",
        "variable": "1",
        "archs": [80, 86],
        "abi": "cpython-311-x86_64-linux-gnu",
        "torch": "2.14.1 abc",
        "nvcc": "13.0.88",
        "gcc": "12.2.0",
        "cpu": "x86_64",
        "glibc": "2.34",
        "cmake": False,
        "option": "--fast",
        "patch": "a diff",
        "template": None,
        "path": "/a",
        **changed,
    }
    path = given["path"]
    torch = Torch(version="2", cuda="13.0", folder=path, identity=given["torch"])
    paths = dict.fromkeys(("python", "prefix", "site_packages"), path)
    project = Project(
        recipe=Recipe(
            name="package", env={"OPTION": given["variable"]}, build_options=given["option"], origin=path
        ),
        source=Source(origin=path, identity=given["commit"], revision="1", mirror=path),
        patches={path: given["patch"]},
        uses_torch=True,
    )
    facts = Facts(
        run=path,
        time=len(path),
        env=EnvFacts(
            **paths,
            version="3.11.2",
            abi=given["abi"],
            is_private=True,
            libstdcxx="",
            torch=torch,
            packages={},
        ),
        machine=Machine(cpu=given["cpu"], glibc=given["glibc"]),
        toolchain=Toolchain(
            stack=Stack(name="stack", modules=(f"use {path}",)),
            toolkit=Toolkit(nvcc=path, version=given["nvcc"], archs=(80,), max_gcc=15),
            compiler=Compiler(cc=path, cxx=path, version=given["gcc"]),
        ),
        store=path,
        own_templates=given["template"],
    )
    parts = key_parts(project, [Edit(file="setup.py", find=given["edit"])], facts)
    return Key(parts, given["archs"], given["cmake"])


@pytest.mark.parametrize(
    "change",
    [
        *(
            {part: "other"}
            for part in "commit edit variable abi torch nvcc gcc cpu glibc option patch template".split()
        ),
        {"archs": [80, 90]},
        {"cmake": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_changing_any_one_part_of_the_key_misses(change):
    assert key().digest != key(**change).digest
    assert not key().covers(key(**change))
    assert len(key().differences(key(**change))) == 1


def test_paths_are_no_part_of_the_key_and_more_covers_less():
    assert key().digest == key(path="/b").digest
    assert key(cmake=True).covers(key(archs=[86]))


def test_another_account_partition_or_path_hits(researcher):
    origin = researcher.repository()
    researcher.run("submit", origin.url, "--no-gpu-check", "--account", "test-gpu", "--partition", "gpuA40x4")
    moved = shutil.copytree(origin.folder, researcher.folder / "elsewhere")
    options = ["--account", "test-cpu", "--partition", "cpu", "--env", researcher.new_env("other")]
    hit = researcher.json("submit", moved, *NO_GPU, *options)
    assert (hit["state"], hit["cached"], hit["jobs"]) == ("installed", True, [])


def test_a_damaged_entry_is_rebuilt_and_force_rebuilds_a_sound_one(user):
    origin = user.repository()
    user.run("submit", origin.url, *NO_GPU)
    (wheel,) = user.home.glob("store/*/*/*.whl")
    data = bytearray(wheel.read_bytes())
    data[len(data) // 2] ^= 1
    wheel.write_bytes(data)
    again = user.run("submit", origin.url, *NO_GPU, "--env", other := user.new_env("other"))
    assert "is damaged" in again.stdout and user.edition(other) == 1
    assert user.json("submit", origin.url, *NO_GPU)["cached"]
    forced = user.json("submit", origin.url, *NO_GPU, "--force")
    newest = max(user.json("store", "list")["entries"], key=lambda entry: entry["built"])
    assert not forced["cached"] and newest["run"] == forced["run"]


def test_pruning_keeps_what_is_installed_and_what_rollback_needs(user):
    origin = user.repository()
    for edition in (1, 2, 3):
        origin.release(edition)
        user.run("submit", origin.url, *NO_GPU)
    user.run("rollback")
    assert len(user.json("store", "prune", "--max-size", "0", "--dry-run")["removed"]) == 1
    assert len(user.json("store", "list")["entries"]) == 3
    user.run("store", "prune", "--max-size", "0")
    kept = {entry["parts"]["source"] for entry in user.json("store", "list")["entries"]}
    assert kept == {origin.git("rev-parse", "HEAD~1"), origin.git("rev-parse", "HEAD~2")}
    user.run("rollback")
    assert user.edition() == 1


def test_a_group_shares_a_store_but_the_world_cannot(researcher):
    shared = researcher.folder / "shared"
    shared.mkdir()
    origin = researcher.repository()
    researcher.site(f"storage: {{shared_store: {shared}}}")
    shared.chmod(0o2777)
    refusal = researcher.json("submit", origin.url, *NO_GPU, status=2)
    assert (refusal["cause"], refusal["fix"]) == ("store-unsafe", f"chmod o-w {shared}")

    shared.chmod(0o2770)
    secretive = ["sh", "-c", 'umask 077; exec "$@"', "-", *researcher.program]
    assert researcher.shell(*secretive, "submit", origin.url, *NO_GPU).returncode == 0
    for path in shared.rglob("*"):
        assert os.stat(path).st_mode & 0o062 == 0o060, path
    colleague = researcher.folder / "colleague"
    shutil.copytree(researcher.home / "config", colleague / "config")
    options = [*NO_GPU, "--env", researcher.new_env("theirs")]
    assert researcher.json("submit", origin.url, *options, env={"HPCBUILD_HOME": colleague})["cached"]


def test_another_commit_of_hpcbuild_has_its_own_cached_answers(user):
    other = shutil.copytree(PROJECT / "orchestrator", user.folder / "other/orchestrator")
    for name in ("templates", "site-configs", "recipes"):
        (other.parent / name).symlink_to(PROJECT / name)
    facts = other / "model/source.py"
    facts.write_text(
        facts.read_text().replace("    identity: str\n", "    identity: str\n    newer: int = 0\n")
    )
    request = ["doctor", user.repository().url, *NO_GPU]
    user.run(*request, cwd=other.parent)
    assert any('"newer"' in answer.read_text() for answer in user.home.glob("cache/sources/*.json"))
    assert "ready to submit" in user.run(*request).stdout
