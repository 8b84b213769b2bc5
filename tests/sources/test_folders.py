"""Folders and archives on this machine, GitHub's ZIP among them."""

import os
import shutil
import zipfile

import pytest

from orchestrator.errors import InputError
from tests.beds.machine import PROJECT
from tests.sources.test_git import NESTED


def test_a_clean_checkout_is_its_commit_and_needs_no_origin(origin, recipe, fetch, checkout):
    shutil.rmtree(origin.folder / "origin")
    for what in (origin.work, origin.work / "bindings/torch"):
        source = fetch(what, recipe=recipe)
        assert (source.identity, source.subdirectory) == (origin.head(), "bindings/torch")
    assert (checkout(source) / NESTED).is_file()
    assert origin.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize("options", [[], ["--depth=1"], ["--recursive", "--shallow-submodules", "--depth=1"]])
def test_a_plain_or_shallow_clone_gets_its_submodules(origin, recipe, fetch, checkout, tmp_path, options):
    origin.git("clone", *options, origin.url, str(tmp_path / "clone"))
    assert (checkout(fetch("tiny-cuda-nn", source=tmp_path / "clone")) / NESTED).is_file()


def test_uncommitted_changes_are_built_and_leftovers_are_not(origin, recipe, fetch, checkout):
    origin.git("config", "submodule.dependencies/cutlass.ignore", "all")
    (origin.work / NESTED).write_text("// changed\n")
    first = fetch("tiny-cuda-nn", source=origin.work)
    assert (checkout(first) / NESTED).read_text() == "// changed\n"
    assert "uncommitted" in first.why

    (origin.work / "bindings/torch/build").mkdir()
    (origin.work / "bindings/torch/build/stale.so").touch()
    assert fetch(origin.work / "bindings/torch").identity == first.identity
    (origin.work / "new.h").touch()
    assert fetch("tiny-cuda-nn", source=origin.work).identity != first.identity
    assert fetch("tiny-cuda-nn", source=origin.work, ref="master").identity == origin.head()


def test_a_dirty_clone_without_its_submodules_is_refused(origin, recipe, fetch, tmp_path):
    origin.git("clone", origin.url, str(tmp_path / "clone"))
    (tmp_path / "clone/README.md").write_text("changed")
    with pytest.raises(fetch.Failure, match="git submodule update --init --recursive"):
        fetch("tiny-cuda-nn", source=tmp_path / "clone")


def test_a_copy_without_git_is_one_source_however_it_is_packed(origin, recipe, fetch, checkout, tmp_path):
    copy = shutil.copytree(origin.work, tmp_path / "tiny-cuda-nn", ignore=shutil.ignore_patterns(".git"))
    with open(copy / ".gitmodules", "a") as modules:
        modules.write('[submodule "removed"]\n\tpath = removed\n\turl = ../removed\n')
    packed = [shutil.make_archive(copy, kind, tmp_path, copy.name) for kind in ("zip", "gztar", "xztar")]
    for what in (copy, copy / "bindings/torch", copy.as_uri(), *packed):
        source = fetch(what)
        assert (source.subdirectory, source.distribution) == ("bindings/torch", "tinycudann")
        assert (checkout(source) / NESTED).is_file()
    for what in (copy, packed[0]):
        with pytest.raises(InputError, match="--ref needs a git source"):
            fetch(what, ref="master")


def test_a_project_inside_a_larger_checkout_keeps_its_recipes_subdirectory(origin, recipe, fetch):
    origin.commit({"vendor/tcnn/bindings/torch/setup.py": "setup(name='tinycudann')"})
    assert (
        fetch("tiny-cuda-nn", source=origin.work / "vendor/tcnn").subdirectory == "vendor/tcnn/bindings/torch"
    )


def test_envs_and_hpcbuilds_own_files_inside_a_folder_are_not_source(fetch, tmp_path, monkeypatch):
    folder = shutil.copytree(PROJECT / "tests/packages/tinykernel", tmp_path / "project")
    monkeypatch.setenv("HPCBUILD_HOME", str(folder / "state"))
    first = fetch(folder)
    (folder / "env/conda-meta").mkdir(parents=True)
    assert fetch(folder).identity == first.identity


def test_a_purged_snapshot_is_made_again(fetch, checkout, tmp_path):
    archive = shutil.make_archive(tmp_path / "tinykernel", "zip", PROJECT / "tests/packages/tinykernel")
    os.unlink(fetch(archive).snapshot)
    assert (checkout(fetch(archive)) / "kernel.cu").is_file()


def download_button(origin, folder, kind="zip"):
    archive = folder / f"tiny-cuda-nn-master.{kind}"
    origin.git("archive", "--prefix=tiny-cuda-nn-master/", "-o", str(archive), "HEAD")
    return archive


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_githubs_archive_is_completed_at_its_own_commit(origin, recipe, fetch, checkout, tmp_path, kind):
    archive, commit = download_button(origin, tmp_path, kind), origin.head()
    origin.commit({"later": ""})
    source = fetch(archive)
    assert source.identity == commit
    assert (checkout(source) / NESTED).is_file()


@pytest.mark.parametrize(
    ("obstacle", "said"),
    [
        ("edited", "mine.h differs from commit"),
        ("repacked", "does not record its commit"),
        ("origin gone", "cannot read"),
        ("no repository", "no recipe names its repository"),
        ("unzipped", "lacks its submodules"),
    ],
)
def test_a_zip_that_cannot_be_completed_is_refused_with_the_reason(
    origin, recipe, fetch, tmp_path, obstacle, said
):
    source = download_button(origin, tmp_path)
    with zipfile.ZipFile(source, "a") as zipped:
        if obstacle == "edited":
            zipped.writestr("tiny-cuda-nn-master/mine.h", "")
        elif obstacle == "repacked":
            zipped.comment = b""
        elif obstacle == "origin gone":
            shutil.rmtree(origin.folder)
        elif obstacle == "no repository":
            recipe.write_text("source: {subdirectory: bindings/torch}")
        else:
            zipped.extractall(tmp_path)
            source = source.with_suffix("")
    with pytest.raises(fetch.Failure, match=rf"\[missing-submodules\].*{said}"):
        fetch("tiny-cuda-nn", source=source)
