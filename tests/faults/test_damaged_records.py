"""A damaged file of one run is named or passed over, and the other runs still work."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from orchestrator.cli.main import app
from orchestrator.payload.base.files import DamagedFileError
from tests.faults.lab import FAIL

GONE = object()


@pytest.fixture(scope="module")
def owner(_local_lab):
    """Has one run that installed and one that failed."""
    _local_lab.begin()
    _local_lab.runs = [_local_lab.submit()]
    _local_lab.half_way(FAIL)
    _local_lab.runs.append(_local_lab.submit(status=1))
    shutil.copytree(_local_lab.home / "runs", _local_lab.folder / "fault/runs")
    return _local_lab


@pytest.fixture
def runs(owner, monkeypatch):
    shutil.rmtree(owner.home / "runs")
    shutil.copytree(owner.folder / "fault/runs", owner.home / "runs")
    monkeypatch.setenv("HPCBUILD_HOME", str(owner.home))
    return [owner.run_folder(run) for run in owner.runs]


def test_an_unreadable_record_is_named(owner, runs):
    good, bad = runs
    record = bad / "run.json"
    for damage in (b"", record.read_bytes()[:99], b"\0" * 99, b'{"format": 99}', None):
        record.unlink() if damage is None else record.write_bytes(damage)
        listing = owner.run("status")
        assert str(record) in listing.stderr and good.name in listing.stdout
    for command in ("status", "cancel"):
        assert str(record) in owner.run(command, bad.name, status=1).stderr
    assert "undeclared_name" in owner.run("logs", bad.name).stdout
    assert owner.json("logs")["run"] == good.name
    owner.half_way("")
    assert owner.json(*owner.request, "--env", owner.new_env("fault/other"))["state"] == "installed"


def variants(value):
    """`value` with one field, at any depth, removed or of another type."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in (GONE, None, "text", 7, [7], *variants(value[key])):
            changed = value.copy()
            changed[key] = other
            if other is GONE:
                del changed[key]
            yield changed


def test_no_wrong_field_breaks_the_listing_or_turns_failure_into_success(runs):
    good, bad = runs
    invoke, tried = CliRunner().invoke, 0
    record = json.loads((bad / "run.json").read_text())
    for variant in [*variants(record), *variants({**record, "outcome": None})]:
        (bad / "run.json").write_text(json.dumps(variant))
        one = invoke(app, ["status", bad.name])
        assert isinstance(one.exception, (type(None), DamagedFileError)), variant
        listing = invoke(app, ["status"], catch_exceptions=False).stdout
        assert [line.split()[0] for line in listing.splitlines() if "installed" in line] == [good.name]
        tried += 1
    print(tried)


def test_a_run_that_has_lost_any_other_file_still_ends_truly(runs, tmp_path):
    invoke = CliRunner().invoke
    for folder, state in zip(runs, ("installed", "failed")):
        record = {**json.loads((folder / "run.json").read_text()), "outcome": None, "silent_since": 1}
        (folder / "run.json").write_text(json.dumps(record))
        whole = shutil.copytree(folder, tmp_path / folder.name)
        for name in [path.name for path in whole.iterdir() if path.is_file() and path.name != "run.json"]:
            for damage in (None, b"\xff\0 junk", b'{"format": 1}'):
                shutil.copytree(whole, folder, dirs_exist_ok=True)
                (folder / name).unlink() if damage is None else (folder / name).write_bytes(damage)
                answer = invoke(app, ["status", folder.name, "--json"], catch_exceptions=False).stdout
                assert json.loads(answer[answer.index("{\n") :])["state"] == state, (name, damage)
