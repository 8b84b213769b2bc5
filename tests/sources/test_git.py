"""Git sources: refs, submodules, and mirrors that outlive their origin and a purge."""

import shutil
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.sources import git
from tests.beds.researcher import Repository

NESTED = "dependencies/cutlass/third_party/primes/primes.h"


def test_every_kind_of_ref_is_pinned_to_its_commit(tmp_path, fetch, checkout):
    origin = Repository(tmp_path / "tinykernel")
    commits = {}
    for edition, ref in enumerate(
        ["refs/heads/topic/a", "refs/tags/light", "refs/pull/7/head", "refs/heads/-x"], 2
    ):
        commits[ref.removeprefix("refs/").removeprefix("heads/").removeprefix("tags/")] = origin.release(
            edition
        )
        origin.git("update-ref", ref, "HEAD")
        origin.git("reset", "--hard", "HEAD~")
    first, last = origin.git("rev-parse", "HEAD"), origin.release(9)
    origin.git("tag", "-a", "-m", "Annotated", "v1", first)
    commits.update({"v1": first, first[:7]: first, first.upper(): first, "main": last})
    for ref, commit in commits.items():
        source = fetch(f"{origin.url}@{ref}")
        assert source.identity == commit
        assert (checkout(source) / ".git/HEAD").read_text().strip().endswith(commit)
    assert fetch(origin.url).identity == last
    assert fetch(f"{origin.url}@main", ref="v1").identity == first


@pytest.mark.parametrize(
    ("ref", "said"),
    [("mian", "Did you mean 'main'"), ("0" * 39 + "1", "has no commit"), ("--upload-pack=x", "has no")],
)
def test_an_unknown_ref_is_bad_input(tmp_path, fetch, ref, said):
    with pytest.raises(InputError) as refusal:
        fetch(Repository(tmp_path / "tinykernel").url, ref=ref)
    assert said in refusal.value.message + refusal.value.fix


def test_a_mirror_follows_rewritten_history_and_keeps_what_queued_jobs_need(tmp_path, fetch, checkout):
    origin = Repository(tmp_path / "tinykernel")
    origin.git("branch", "fix")
    origin.release(2)
    queued = fetch(origin.url)
    origin.git("reset", "--hard", "HEAD~")
    origin.git("branch", "-m", "fix", "fix/again")
    assert origin.release(3) == fetch(origin.url).identity
    assert "EDITION = 2" in (checkout(queued) / "tinykernel/__init__.py").read_text()


def test_nested_and_relative_submodules_come_from_mirrors_with_the_origin_gone(
    origin, recipe, fetch, checkout
):
    old, new = fetch("tiny-cuda-nn", ref="v1.6"), fetch("tiny-cuda-nn")
    shutil.rmtree(origin.folder)
    assert (len(old.submodules), len(new.submodules)) == (3, 4)
    assert (checkout(old) / NESTED).is_file()
    assert (checkout(fetch("tiny-cuda-nn", ref=new.identity)) / NESTED).is_file()


def test_a_submodule_that_is_gone_is_found_before_queueing(origin, recipe, fetch):
    shutil.rmtree(origin.folder / "origin/primes")
    with pytest.raises(fetch.Failure, match=r"(?s)\[missing-submodules\].*primes"):
        fetch("tiny-cuda-nn")


@pytest.mark.parametrize(
    ("url", "parent", "resolved"),
    [
        ("../b", "https://h/o/a.git", "https://h/o/b"),
        ("../../p/b", "https://h/o/a/", "https://h/p/b"),
        ("../../p/b", "git@h:o/a", "git@h:p/b"),
        ("./b", "/srv/a", "/srv/a/b"),
    ],
)
def test_relative_urls(url, parent, resolved):
    assert git.resolve_relative(url, parent) == resolved


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["purged", "emptied"]
)
def test_a_mirror_is_repaired_whichever_file_it_loses(tmp_path, fetch, checkout, damage):
    origin = Repository(tmp_path / "tinykernel")
    fetch(origin.url)
    origin.release(2)
    mirror = Path(fetch(origin.url).mirror)
    intact = shutil.copytree(mirror, tmp_path / "intact")
    for file in sorted(path for path in intact.rglob("*") if path.is_file()):
        shutil.rmtree(mirror)
        shutil.copytree(intact, mirror)
        (mirror / file.relative_to(intact)).chmod(0o644)
        damage(mirror / file.relative_to(intact))
        assert "EDITION = 2" in (checkout(fetch(origin.url)) / "tinykernel/__init__.py").read_text(), file


def test_half_purged_submodules_and_a_killed_fetchs_lock_are_repaired(recipe, fetch, checkout):
    source = fetch("tiny-cuda-nn")
    for submodule in source.submodules:
        next(Path(submodule.mirror).glob("objects/pack/*.pack")).unlink()
    Path(source.mirror, f"refs/heads/hpcbuild/{source.identity}.lock").touch()
    assert (checkout(fetch("tiny-cuda-nn")) / NESTED).is_file()


def test_project_files_that_windows_saved_say_the_same_in_git_and_in_a_folder(tmp_path, fetch):
    origin = Repository(tmp_path / "checkout")
    (origin.folder / "setup.py").write_text(
        "from setuptools import setup\r\nsetup(version='3.1')\r\n", "utf-8-sig"
    )
    (origin.folder / "pyproject.toml").write_text("[project]\r\nname = 'saved'\r\n", "utf-8-sig")
    origin.commit({})
    for what in (origin.url, str(origin.folder)):
        source = fetch(what)
        assert (source.distribution, source.version) == ("saved", "3.1")
