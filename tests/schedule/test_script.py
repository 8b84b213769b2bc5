"""The generated line and script, run as cron runs them."""

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.payload.base import files
from orchestrator.rebuilds.schedule import drafting, entries, health
from orchestrator.rebuilds.schedule.drafting import ScheduleRequest
from orchestrator.rebuilds.schedule.tables import CronJob
from tests.beds.machine import wait_for

TRAPS = [*"'\"%$!`#;&|<>*?~= é中", "$(touch pwned)", "`touch pwned`", "$HOME", "{{ x }}", "--", "-n"]
NAMES = st.lists(st.sampled_from(TRAPS), min_size=1, max_size=8).map("".join)
COMMANDS = st.lists(st.sampled_from([*TRAPS, "\n", "\r", "\\", "\\%", "\x1b", "\udcff"]), min_size=1).map(
    "".join
)


def as_cron_reads(line):
    """A bare % ends the command; a backslash before one is dropped."""
    return re.split(r"(?<!\\)%", line.split(None, 5)[5])[0].replace("\\%", "%")


def as_scrontab_reads(line):
    """With HOME=... set in the table."""
    return line.split(None, 5)[5].replace("$HOME", "/elsewhere")


def prepare(home, site, **request):
    draft = drafting.draft(home, site, ScheduleRequest(**request))
    files.write_text(draft.folder.script, draft.script)
    return draft


def fire(draft, reader=as_cron_reads):
    bare = {"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin"}
    return subprocess.Popen(
        ["/bin/sh", "-c", reader(draft.block.splitlines()[-1])],
        env=bare,
        cwd=bare["HOME"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def finish(draft, reader=as_cron_reads):
    child = fire(draft, reader)
    assert child.communicate()[0] == b"", "cron would mail this"
    return child.returncode


def assess(draft, table=None, jobs=None, later=0, holder=None):
    seen = entries.find(draft.block if table is None else table)
    sighting = health.Sighting(holder or draft.schedule.holder, seen)
    return health.assess(draft.schedule, draft.folder, sighting, jobs, time.time() + later)


@settings(max_examples=25)
@given(NAMES, COMMANDS, st.sampled_from([as_cron_reads, as_scrontab_reads]))
@example("50% '$HOME'", "echo 100% \\% done\nid", as_cron_reads)
@example("$HOME", "-x", as_scrontab_reads)
def test_hostile_text_reaches_sync_as_text(home, site, sync_is, tmp_path, monkeypatch, name, notify, reader):
    root = Path(tempfile.mkdtemp(dir=tmp_path)) / re.sub(r'["{}$]', "_", name)
    root.mkdir()
    manifest = root / f"{name}.yaml"
    manifest.write_text("packages: [{what: torchsort, envs: nerf}]\n")
    sync_is('printf "%s\\0" "$HPCBUILD_HOME" "$XDG_DATA_HOME" "$@" >"$HOME/seen"', root)
    monkeypatch.setenv("HPCBUILD_HOME", str(root))
    monkeypatch.setenv("XDG_DATA_HOME", str(root))

    draft = prepare(Home.from_environment(), site, manifest=manifest, notify=notify, mail="me%lab@x.org")

    assert finish(draft, reader) == 0
    assert os.fsdecode((tmp_path / "seen").read_bytes()).split("\0")[:-1] == [
        *(str(root), str(root), "-m", "orchestrator", "sync", str(manifest)),
        *("--notify", notify, "--mail", "me%lab@x.org"),
    ]
    assert not list(tmp_path.rglob("pwned"))
    assert (assess(draft).state, assess(draft).last.status) == ("active", 0)


@pytest.mark.parametrize("name", ["a\nb", "a\\%b", "a\rb", "$HOME", 'a"b', "{a}"])
def test_a_state_folder_that_no_table_or_job_can_name_is_refused(site, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HPCBUILD_HOME", str(tmp_path / name))
    with pytest.raises(InputError, match="state folder"):
        drafting.draft(Home.from_environment(), site, ScheduleRequest())


def test_the_profile_is_read_but_cannot_move_hpcbuilds_files(home, site, sync_is, tmp_path, monkeypatch):
    (tmp_path / ".bash_profile").write_text(
        "echo Welcome; cd /; set -euC; export MODULES=yes HPCBUILD_HOME=/wrong XDG_STATE_HOME=/wrong\n"
    )
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setenv("HPCBUILD_PATH", "lab")
    monkeypatch.setenv("https_proxy", "http://me:hunter2@proxy")
    monkeypatch.chdir(tmp_path)
    sync_is('echo "$MODULES $HPCBUILD_HOME ${XDG_STATE_HOME-unset} $HPCBUILD_PATH"; exit 1')
    draft = prepare(home, site)

    assert finish(draft) == 1
    start, output, end = draft.folder.log.read_text().splitlines()
    assert output == f"yes {home.state} unset {tmp_path}/lab"
    assert " start on " in start and end.endswith("end, exit status 1")
    assert "hunter2" not in draft.script + draft.block


def test_cron_finds_the_apptainer_of_the_shell_that_added_it(home, site, sync_is, tmp_path, monkeypatch):
    files.write_text(tmp_path / "module/singularity", "#!/bin/sh\n", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/module:{os.environ['PATH']}")
    sync_is("command -v apptainer || command -v singularity")
    assert finish(prepare(home, site)) == 0


def test_the_log_is_bounded_and_a_failure_outlives_the_next_success(home, site, sync_is):
    sync_is("yes | head -c 3000000; echo last words; exit 3")
    draft = prepare(home, site)
    assert finish(draft) == 3
    sync_is("true")
    assert finish(draft) == 0

    assert draft.folder.log.stat().st_size < drafting.LOG_BYTES
    assert "last words" in draft.folder.log.read_text()
    assert (assess(draft).last.status, assess(draft).last_failure.status) == (0, 3)


@pytest.mark.parametrize(("signal_", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, None)])
def test_a_killed_run_is_neither_running_nor_a_success(home, site, sync_is, tmp_path, signal_, status):
    sync_is('touch "$HOME/busy"; exec sleep 60')
    draft = prepare(home, site)
    child = fire(draft)
    wait_for((tmp_path / "busy").exists)
    assert assess(draft).state == "running"

    os.killpg(child.pid, signal_)
    child.communicate()
    wait_for(lambda: assess(draft).state == "active")
    assert assess(draft).last.status == status


def test_a_schedule_that_misses_its_time_is_stopped_even_from_another_node(home, site):
    draft = prepare(home, site, when="* * * * *")
    assert assess(draft, later=120).state == "active"
    assert assess(draft, later=120, holder="login9").state == "elsewhere"
    assert assess(draft, later=900).state == assess(draft, later=900, holder="login9").state == "stopped"
    assert "JobHeldAdmin" in assess(draft, later=900, jobs=[CronJob("7", "PENDING", "JobHeldAdmin")]).detail


def test_changes_made_behind_hpcbuilds_back_are_reported(home, site):
    draft = prepare(home, site, when="1 2 * * *")
    assert assess(draft, draft.block.replace("1 2 * * *", "9 9 * * *")).next_run.hour == 9
    assert assess(draft, draft.block.replace("1 2 * * *", "@reboot")).next_run is None
    assert assess(draft, draft.block.replace("1 2 * * *", "#1 2 * * *")).state == "disabled"
    assert assess(draft, draft.block.replace("/run.sh", "/other.sh")).state == "missing"
    assert assess(draft, jobs=[]).state == "stopped"
    draft.folder.script.unlink()
    assert "run.sh is gone" in assess(draft).detail


def test_a_site_is_passed_on_only_if_the_user_gave_it(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab").mkdir()
    Path("lab/ours.yaml").write_text("extends: local\n")
    Path("lab/all.yaml").write_text("site: ours.yaml\npackages: [{what: torchsort, envs: nerf}]\n")

    def call(**options):
        request = ScheduleRequest(**options)
        site = drafting.site_for(home, request)
        return site.name, re.search("-m orchestrator sync (.*)", drafting.draft(home, site, request).script)[
            1
        ]

    assert call(manifest=Path("lab/all.yaml")) == ("ours", f"{tmp_path}/lab/all.yaml")
    assert call(site="lab/ours.yaml") == ("ours", f"--site {tmp_path}/lab/ours.yaml")
    assert call(site="local") == ("local", "--site local")


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"notify": "curl https://me:hunter2@example.org"}, "credentials"),
        ({"notify": "./tell.sh"}, "relative path"),
        ({"mail": "a\nb"}, "not an address"),
        ({"manifest": Path("/no/such.yaml")}, "/no/such.yaml"),
        ({"method": "at"}, "no method"),
        ({"method": "scrontab", "account": "a --uid=0"}, "account"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(home, site, request_, message):
    with pytest.raises(InputError, match=message):
        drafting.draft(home, site, ScheduleRequest(**request_))
    assert not home.state.exists()
