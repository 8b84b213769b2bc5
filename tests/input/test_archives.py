"""Archives and wheels stay inside their folder and within the limits, whatever they hold."""

import io
import json
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.bundles.opening import open_bundle
from orchestrator.errors import InputError
from orchestrator.payload.base import wheels
from orchestrator.payload.base.failure import StepError
from orchestrator.sources import archives, snapshot
from tests.beds.machine import sh

FILE, LINK, HARD, FOLDER = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE


def tar_of(path, *entries):
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, text in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = kind, 0o4666
            entry.size, entry.linkname = (len(text), "") if kind == FILE else (0, text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return path


def zip_of(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, text in files.items():
            zipped.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return path


@pytest.mark.parametrize(
    "entries",
    [
        [("../x", FILE, "")],
        [("/x", FILE, "")],
        [("a/../../x", FOLDER, "")],
        [("a", LINK, ".."), ("a/x", FILE, "")],
        [("a", LINK, "../x"), ("./a", FILE, "")],
        [("a", LINK, ".."), ("a/x", FOLDER, "")],
        [("a", HARD, "../x")],
        [("a", tarfile.FIFOTYPE, "")],
        [("a", tarfile.CHRTYPE, "")],
    ],
)
def test_a_tar_that_reaches_outside_is_refused(tmp_path, entries):
    with pytest.raises(InputError, match=r"outside|through a link"):
        snapshot.of_archive(tar_of(tmp_path / "a.tgz", ("setup.py", FILE, ""), *entries), tmp_path / "store")
    assert not list(tmp_path.glob("store/*"))


@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "{folder}/x"])
def test_a_zip_or_wheel_that_reaches_outside_is_refused(tmp_path, name):
    archive = zip_of(tmp_path / "a.whl", {"a-1.dist-info/METADATA": "", name.format(folder=tmp_path): ""})
    with pytest.raises(InputError, match="outside"):
        snapshot.of_archive(archive, tmp_path / "store")
    with pytest.raises(StepError, match="outside"):
        wheels.extract(archive, tmp_path / "unpacked")
    assert list(tmp_path.iterdir()) == [archive]


NAMES = st.lists(st.sampled_from(["a", "a", "b", "b", ".", "-x", "", ".."]), min_size=1, max_size=3).map(
    "/".join
)
ENTRIES = st.tuples(
    NAMES, st.sampled_from([FILE, LINK, HARD, FOLDER]), st.sampled_from(["..", "../x", "../../x", "a"])
)


@given(st.lists(ENTRIES, max_size=4))
def test_whatever_is_accepted_tar_unpacks_inside_its_folder(tmp_path_factory, entries):
    folder = tmp_path_factory.mktemp("case")
    try:
        accepted = snapshot.of_archive(tar_of(folder / "a.tgz", *entries), folder)
    except InputError:
        return
    (inside := folder / "1/2/3").mkdir(parents=True)
    sh("tar", "-xf", accepted, "-C", inside)
    outside = {path for path in folder.rglob("*") if inside not in path.parents}
    assert outside == {folder / "a.tgz", accepted, inside, *list(inside.parents)[:2]}
    assert not any(path.lstat().st_mode & 0o4000 for path in inside.rglob("*"))


@given(st.sampled_from(["tgz", "zip"]), st.integers(0, 999), st.integers(0, 255))
def test_a_damaged_archive_is_refused_and_never_misread(tmp_path, kind, position, byte):
    text, archive = "".join(map(str, range(150))), tmp_path / "archive"
    data = bytearray(
        (tar_of(archive, ("a", FILE, text)) if kind == "tgz" else zip_of(archive, {"a": text})).read_bytes()
    )
    data[position % len(data)] = byte
    archive.write_bytes(data if byte % 4 else data[: position % len(data)])
    try:
        with snapshot.reading(snapshot.of_archive(archive, tmp_path / "store")) as contents:
            assert contents.read("a") == text
    except InputError as refusal:
        assert str(archive) in refusal.message


@pytest.mark.parametrize(
    ("kind", "said"), [(FILE, "over 8 GiB"), (tarfile.GNUTYPE_LONGNAME, "impossible size")]
)
def test_a_bomb_is_refused_from_its_header_alone(tmp_path, kind, said):
    entry = tarfile.TarInfo("bomb")
    entry.type, entry.size = kind, 9 << 30
    (tmp_path / "a.tar").write_bytes(entry.tobuf(tarfile.GNU_FORMAT))
    with pytest.raises(InputError, match=said):
        snapshot.of_archive(tmp_path / "a.tar", tmp_path / "store")


def test_folders_and_hard_links_count_towards_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 5)
    monkeypatch.setattr(archives, "MAX_BYTES", 25)
    for entries in (
        [(str(n), FOLDER, "") for n in range(6)],
        [("a", FILE, "x" * 10), ("b", HARD, "a"), ("c", HARD, "a")],
    ):
        with pytest.raises(InputError, match="holds over"):
            snapshot.of_archive(tar_of(tmp_path / "a.tgz", *entries), tmp_path / "store")


def test_archives_from_windows_and_macos_are_the_same_source(tmp_path):
    made = [
        zip_of(tmp_path / "windows.zip", {"top\\": "", "top\\src\\a.cu": "x"}),
        zip_of(tmp_path / "finder.zip", {"top/src/a.cu": "x", "top/.DS_Store": "", "__MACOSX/top/._src": ""}),
        tar_of(tmp_path / "bsd.tgz", (".", FOLDER, ""), ("./._top", FILE, ""), ("./top/src/a.cu", FILE, "x")),
    ]
    (same,) = {snapshot.of_archive(archive, tmp_path / "store") for archive in made}
    assert sh("tar", "-tf", same) == "src/a.cu\n"


@pytest.mark.parametrize(
    ("changes", "entry", "said"),
    [
        ({}, ("wheels/../../x.whl", FILE, ""), "does not belong"),
        ({}, ("wheels/x.whl", LINK, "../x"), "does not belong"),
        ({"subdirectory": "../x"}, ("source.tar", FILE, ""), "not a sound bundle"),
        ({"format": 2}, ("source.tar", FILE, ""), "later hpcbuild"),
    ],
)
def test_a_bundle_holds_only_what_belongs_in_one(tmp_path, changes, entry, said):
    contents = json.dumps({"format": 1, "origin": "", "revision": "", "subdirectory": "", **changes})
    archive = tar_of(tmp_path / "a.bundle", ("hpcbuild-bundle.json", FILE, contents), entry)
    with pytest.raises(InputError, match=said):
        open_bundle(archive, tmp_path / "store", "a.bundle")
