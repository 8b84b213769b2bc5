"""Failures that the real crontab cannot be made to show on demand."""

import os

import pytest

from orchestrator.errors import HpcbuildError, InputError, UnreachableError
from orchestrator.rebuilds.schedule import drafting, editing, health, tables
from orchestrator.rebuilds.schedule.drafting import ScheduleRequest

MINE = "@daily mine\n"


@pytest.fixture
def programs(tmp_path, monkeypatch, sync_is):
    """Puts a crontab on PATH that keeps its table in a file, and a scrontab that is turned off."""
    table = tmp_path / "table"
    table.write_text(MINE)
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    sync_is("echo hpcbuild starts")

    def install(name="crontab", read="cat $T", write="cat >$T"):
        program = tmp_path / "bin" / name
        program.write_text(f'#!/bin/sh\nT={table}\nif [ "$1" = -l ]; then {read}; else {write}; fi\n')
        program.chmod(0o755)
        return table

    install("scrontab", read="echo 'scrontab: fatal: scrontab is disabled on this cluster' >&2; exit 1")
    install()
    return install


def add(home, site, **request):
    return editing.add(home, drafting.draft(home, site, ScheduleRequest(**request)))


def with_method(site, method, **changes):
    scheduling = site.scheduling.model_copy(update={"method": method})
    return site.model_copy(update={"scheduler": "slurm", "scheduling": scheduling, **changes})


@pytest.mark.parametrize(
    "behaviour",
    [
        {"read": "echo 'You (me) are not allowed to use this program (crontab)' >&2; exit 1"},
        {"read": "head -c 4 $T; kill -9 $$"},
        {"read": "exit 1"},
        {"read": "printf '%s\\n' '@daily mine\\r'", "write": "exit 1"},
        {"write": "cat >/dev/null"},
    ],
)
def test_a_failed_read_or_a_lost_write_is_an_error_and_changes_nothing(home, site, programs, behaviour):
    table = programs(**behaviour)
    with pytest.raises(HpcbuildError, match="crontab"):
        add(home, site)
    assert table.read_text() == MINE
    assert not list(home.state.glob("schedules/*/*"))


def test_an_edit_between_reading_and_writing_is_kept(home, site, programs):
    table = programs(read="cat $T; grep -q late $T || echo '@daily late' >>$T")
    add(home, site)
    assert table.read_text().endswith(f"# hpcbuild schedule sync\n{MINE}@daily late\n")


def test_a_profile_that_would_swallow_the_run_is_found_at_once(home, site, programs, tmp_path):
    (tmp_path / ".bash_profile").write_text("exec sh\n")
    with pytest.raises(HpcbuildError, match="fresh login shell"):
        add(home, site)
    assert programs().read_text() == MINE


def test_backups_are_private_and_bounded(home, programs):
    for count in range(tables.BACKUPS_KEPT + 2):
        backup = tables.Table("crontab").put("sync", f"# {count}\n", home.state)
    assert len(list(home.state.glob("*.crontab"))) == tables.BACKUPS_KEPT
    assert backup.stat().st_mode & 0o077 == 0


def test_probing_passes_over_a_refusal_but_not_over_an_outage(home, site, programs):
    unknown = with_method(site, "unknown")
    assert drafting.draft(home, unknown, ScheduleRequest()).schedule.method == "crontab"
    programs(read="echo not allowed; exit 1")
    with pytest.raises(HpcbuildError, match=r"(?s)disabled on this cluster.*not allowed"):
        add(home, unknown)
    programs("scrontab", read="echo 'Unable to contact slurm controller' >&2; exit 1")
    with pytest.raises(UnreachableError):
        add(home, unknown)


def test_a_sites_limits_are_obeyed(home, site):
    with pytest.raises(InputError, match="neither cron nor scrontab"):
        add(home, with_method(site, "none"))
    with pytest.raises(InputError, match="cannot submit"):
        add(home, with_method(site, "scrontab", jobs_can_submit=False))


def test_another_login_node_says_where_to_go(home, site, programs, monkeypatch):
    table, first = programs(), os.uname().nodename
    add(home, site)
    first_table = table.read_text()
    table.write_text("")
    monkeypatch.setattr(tables.Table, "holder", lambda _: "login9")

    assert [(report.state, report.holder) for report in health.reports(home)] == [("elsewhere", first)]
    for attempt in (lambda: add(home, site), lambda: editing.remove(home, None)):
        with pytest.raises(HpcbuildError) as refusal:
            attempt()
        assert f"Log in to {first}" in refusal.value.fix
    editing.remove(home, None, force=True)
    add(home, site)

    # The first node comes back with its old entry.
    table.write_text(first_table)
    monkeypatch.setattr(tables.Table, "holder", lambda _: first)
    assert [report.state for report in health.reports(home)] == ["elsewhere", "unrecorded"]
    editing.remove(home, "sync")
    assert table.read_text() == MINE
    assert [(report.state, report.holder) for report in health.reports(home)] == [("elsewhere", "login9")]


@pytest.mark.parametrize("damage", ["{", '{"format": 1}', '{"format": 99}'])
def test_a_damaged_record_is_named_and_can_be_removed(home, site, programs, damage):
    add(home, site, name="a")
    add(home, site, name="b")
    (home.state / "schedules/a/schedule.json").write_text(damage)

    damaged, sound, _ = health.reports(home)
    assert (damaged.state, sound.state) == ("damaged", "active") and "a/schedule.json" in damaged.detail
    with pytest.raises(InputError, match="several"):
        editing.remove(home, None)
    editing.remove(home, "a")
    editing.remove(home, None)
    assert programs().read_text() == MINE
    with pytest.raises(InputError, match="no schedule named"):
        editing.remove(home, "a")
