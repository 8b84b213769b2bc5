"""A snapshot holds a folder's source: all of it, and nothing else."""

import json
import os
import shutil
import stat
import tarfile
from pathlib import Path

import pytest

from orchestrator.bundles.opening import open_bundle
from orchestrator.config.recipe import Recipe
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.remote import inputs
from orchestrator.remote.arguments import CommandLine
from orchestrator.sources import archives, file_kinds, snapshot
from orchestrator.sources.fetcher import Fetcher
from orchestrator.sources.target import Target, parse_location
from tests.beds.researcher import Repository
from tests.sources.bundles import bundle_of


def fetcher(what, snapshots=None, **recipe):
    target = Target(Recipe(name="tinykernel", **recipe), parse_location(str(what)))
    home = Home.from_environment()

    def from_bundle(archive, label):
        bundle = open_bundle(archive, home.snapshots, label)
        return bundle and bundle.source_at(None)

    return Fetcher(home, Network(), target, "3.11.7", snapshots, from_bundle)


def pin(what, **options):
    return fetcher(what, **options).pin()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def members(source):
    with tarfile.open(source.snapshot) as tar:
        return {member.name: member for member in tar}


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "project")


@pytest.fixture(params=["clean", "changed", "no git"])
def folder(request, repository):
    if request.param == "changed":
        write(repository.folder, {"kernel.cu": "// changed"})
    if request.param == "no git":
        shutil.rmtree(repository.folder / ".git")
    return repository.folder


def test_data_is_linked_logs_are_copied_and_neither_changes_the_identity(folder):
    before = pin(folder)
    logs = ["slurm-123.out", "train.log", "tinykernel/debug.log", "logs/a.txt", "wandb/run/files/train.py"]
    leftovers = [
        "build/lib/x.h",
        "venv/pyvenv.cfg",
        ".pytest_cache/README.md",
        "tinykernel/__pycache__/a.pyc",
    ]
    data = [
        "outputs/1/train.py",
        "scenes/a/0.png",
        "scenes/a/0.txt",
        "data/x.json",
        "model.ckpt",
        ".env",
        "big",
    ]
    write(folder, dict.fromkeys([*logs, *leftovers, *data], "x"))
    os.truncate(folder / "big", 1 << 30)
    after = pin(folder)
    assert (after.identity, after.snapshot) == (before.identity, before.snapshot)
    expected = ["logs", "outputs", "scenes", "data", "model.ckpt", ".env", "big"]
    assert after.linked == {name: str(folder / name) for name in expected}
    assert set(after.leftovers) == {"train.log", "tinykernel/debug.log"}
    (folder / "big").unlink()
    assert "big" not in pin(folder).linked


def test_a_huge_data_set_is_not_walked(folder, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 20)
    monkeypatch.setattr(file_kinds, "_ENTRIES_PER_FOLDER", 30)
    monkeypatch.setattr(file_kinds, "_ENTRIES_PER_SURVEY", 90)
    write(folder, {f"corpus/{part}/{number}.txt": "" for part in range(20) for number in range(40)})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    assert list(pin(folder).linked) == ["corpus"]
    assert len([path for path in listed if "corpus" in path]) < 6


@pytest.mark.parametrize(
    "name", ["config.h", "data/tables/lut.inc", "logs/log.h", "VERSION", "tinykernel/outputs/weights.npy"]
)
def test_ignored_source_and_package_data_are_source(repository, name):
    commit = repository.commit({".gitignore": f"/{name}\n"})
    write(repository.folder, {name: "1"})
    first = pin(repository.folder)
    write(repository.folder, {name: "2"})
    assert len({commit, first.identity, pin(repository.folder).identity}) == 3
    assert name in members(first)


def test_tracked_and_edited_files_are_source_whatever_they_look_like(repository):
    repository.commit({"data/table.npy": "", "build/expected.out": ""})
    write(repository.folder, {"data/other.npy": "", "outputs/a.csv": ""})
    source = pin(repository.folder, edits=[{"file": "outputs/a.csv", "find": "x"}])
    assert {"data/table.npy", "build/expected.out", "outputs/a.csv"} <= set(members(source))
    assert list(source.linked) == ["data/other.npy"]


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_status_hides_is_built(repository, checkout, mark):
    repository.git("update-index", mark, "kernel.cu")
    write(repository.folder, {"kernel.cu": "// mine"})
    assert (checkout(pin(repository.folder)) / "kernel.cu").read_text() == "// mine"


def test_an_ignored_header_in_a_submodule_is_source(origin):
    inner = origin.work / "dependencies/cutlass"
    write(origin.work / ".git/modules/dependencies/cutlass", {"info/exclude": "mine.h\n"})
    write(inner, {"slurm-1.out": "", "plot.png": ""})
    assert pin(origin.work / "bindings/torch").identity == origin.head()
    write(inner, {"mine.h": ""})
    assert "dependencies/cutlass/mine.h" in members(pin(origin.work / "bindings/torch"))


@pytest.mark.parametrize("tracked", [True, False])
@pytest.mark.parametrize("target", ["../shared", "../shared/a.h", "{tmp}/shared", "{tmp}/shared/a.h"])
def test_source_behind_a_link_is_copied(repository, checkout, tmp_path, target, tracked):
    write(tmp_path, {"shared/a.h": "1"})
    (repository.folder / "link").symlink_to(target.format(tmp=tmp_path))
    if tracked:
        repository.commit({})
    first = pin(repository.folder)
    write(tmp_path, {"shared/a.h": "2"})
    assert pin(repository.folder).identity != first.identity
    assert (checkout(first) / ("link" if target.endswith(".h") else "link/a.h")).read_text() == "1"


def test_tracked_links_to_data_to_nothing_and_within_leave_a_checkout_clean(repository, tmp_path):
    write(tmp_path, {"scratch/0.png": ""})
    links = {"images": "../scratch", "gone": "../gone", "loop": "loop", "same.cu": "kernel.cu", "up": ".."}
    for name, target in links.items():
        (repository.folder / name).symlink_to(target)
    commit = repository.commit({})
    source = pin(repository.folder)
    assert source.identity == commit
    assert source.linked == {"images": str(tmp_path / "scratch"), "up": str(tmp_path)}


def test_links_that_loop_or_return_stay_inside_the_snapshot(folder, checkout, tmp_path):
    write(tmp_path, {"a/a.h": "a", "b/b.h": "b", "project/build/made.h": "made"})
    links = {
        "project/a": "../a",
        "a/b": "../b",
        "b/a": "../a",
        "a/home": folder,
        "project/m.h": "build/made.h",
    }
    for name, target in {**links, "project/absolute.c": folder / "native.c"}.items():
        (tmp_path / name).symlink_to(target)
    tree = checkout(pin(folder))
    for name in ("a/b/a/b/b.h", "a/home/setup.py", "absolute.c", "m.h"):
        assert tree in (tree / name).resolve(strict=True).parents


def test_private_files_stay_private_in_snapshots_and_bundles(repository, tmp_path):
    write(repository.folder, {"tinykernel/.env": "SECRET", "licence.h": ""})
    (repository.folder / "licence.h").chmod(0o600)
    source = pin(repository.folder)
    bundle_of(source, tmp_path / "a.bundle")
    bundled = pin(tmp_path / "a.bundle")
    for each in (source, bundled):
        assert members(each)["licence.h"].mode == 0o600
        assert b"SECRET" not in Path(each.snapshot).read_bytes()
    for file in (source.snapshot, bundled.snapshot, tmp_path / "a.bundle"):
        assert stat.S_IMODE(os.stat(file).st_mode) == 0o600
    assert (bundled.linked, bundled.direct_url) == ({}, source.direct_url)


def test_a_bundle_without_a_direct_url_opens(repository, tmp_path):
    write(repository.folder, {"new.h": ""})
    contents = {"format": 1, "origin": "somewhere", "revision": "abc", "subdirectory": ""}
    write(tmp_path, {"contents": json.dumps(contents)})
    with tarfile.open(tmp_path / "old.bundle", "w:gz") as tar:
        tar.add(tmp_path / "contents", "hpcbuild-bundle.json")
        tar.add(pin(repository.folder).snapshot, "source.tar")
    source = pin(tmp_path / "old.bundle")
    assert (source.revision, source.direct_url) == ("abc", None)


@pytest.mark.parametrize("change", ["shrinks", "grows", "vanishes"])
def test_a_file_that_changes_while_it_is_read_is_retried_and_then_named(repository, monkeypatch, change):
    monkeypatch.setattr(snapshot, "_PAUSES", (0, 0))
    file, of_selection = repository.folder / "busy.h", snapshot.of_selection
    disturbances = 2

    def disturbed(*arguments):
        nonlocal disturbances
        if disturbances:
            disturbances -= 1
            file.write_text("x" if change == "shrinks" else "x" * 100)
            if change == "vanishes":
                file.unlink()
        try:
            return of_selection(*arguments)
        finally:
            file.write_text("settled")

    file.write_text("settled")
    monkeypatch.setattr(snapshot, "of_selection", disturbed)
    assert members(pin(repository.folder))["busy.h"].size == len("settled")
    disturbances = 3
    with pytest.raises(HpcbuildError, match=r"busy\.h keeps changing"):
        pin(repository.folder)


def test_what_is_used_again_is_touched_and_not_rewritten(repository, tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", repository.folder)
    write(repository.folder, {"new.h": ""})
    for what in (repository.folder, archive, repository.url):
        source = pin(what)
        path = Path(source.snapshot or source.mirror)
        inode = path.stat().st_ino
        os.utime(path, (0, 0))
        assert pin(what) == source
        assert (path.stat().st_ino, path.stat().st_mtime > 0) == (inode, True)


def test_a_damaged_snapshot_is_written_again(repository):
    write(repository.folder, {"new.h": ""})
    os.truncate(pin(repository.folder).snapshot, 10)
    assert "new.h" in members(pin(repository.folder))


def test_a_snapshot_can_go_to_another_folder(repository, tmp_path):
    write(repository.folder, {"new.h": ""})
    assert Path(pin(repository.folder, snapshots=tmp_path / "brief").snapshot).parent == tmp_path / "brief"
    assert not Home.from_environment().large.exists()


def test_an_upload_has_ignored_and_linked_source_but_no_ignored_data(repository, tmp_path):
    write(tmp_path, {"shared/a.h": "", "b.h": ""})
    (repository.folder / "shared").symlink_to("../shared")
    (repository.folder / "b.h").symlink_to("../b.h")
    repository.commit({".gitignore": "made/\ndata/\n.env\n"})
    write(repository.folder, {"made/config.h": "", "data/0.png": "", ".env": ""})
    line = CommandLine.parse(["submit", str(repository.folder)])
    upload = inputs.remote_words(Home.from_environment(), line, tmp_path)[1].upload
    with open(tmp_path / "sent.tgz", "wb") as stream:
        upload.pack(stream)
    with tarfile.open(tmp_path / "sent.tgz") as tar:
        assert not [member for member in tar if member.issym()]
        sent = {name.removeprefix("project/") for name in tar.getnames()}
    assert {"made/config.h", "shared/a.h", "b.h"} <= sent
    assert not {"data/0.png", ".env"} & sent


def test_a_bundle_of_a_repository_keeps_its_origin_and_follows_no_link(repository, tmp_path):
    write(tmp_path, {"outside.h": ""})
    (repository.folder / "link.h").symlink_to(tmp_path / "outside.h")
    repository.commit({"logo.png": ""})
    fetching = fetcher(repository.url)
    source = fetching.complete(fetching.pin())
    bundle_of(source, tmp_path / "a.bundle")
    bundled = pin(tmp_path / "a.bundle")
    assert bundled.direct_url == source.direct_url
    assert members(bundled)["link.h"].issym() and members(bundled)["logo.png"].isfile()
