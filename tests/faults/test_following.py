"""Watching, leaving, coming back to and stopping a run."""

import contextlib
import json
import os
import pty
import signal
import subprocess
from dataclasses import replace

import pytest

from orchestrator.cli.runs import describe_build
from orchestrator.errors import UnreachableError
from orchestrator.model.run import JobId, RunRecord, StageRecord
from orchestrator.payload.base.lock import start_time
from orchestrator.runs import following
from orchestrator.runs.folder import Run
from orchestrator.runs.lifecycle import Tracker
from orchestrator.runs.progress import Progress
from orchestrator.schedulers.answers import job_state
from tests.beds.machine import wait_for
from tests.faults.lab import PAUSE, verdict


def read_until(terminal, text):
    seen = b""
    while text.encode() not in seen:
        seen += os.read(terminal, 4096)
    return seen.decode(errors="replace")


@contextlib.contextmanager
def on_terminal(lab, *words):
    """Yields the terminal and the process. Writing ^C to the terminal interrupts it, as for a person."""
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", *lab.command(*lab.program, *words, env={"TERM": "xterm"})]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=lab.folder) as process:
        os.close(theirs)
        try:
            yield ours, process
        finally:
            os.close(ours)


def test_a_terminal_shows_live_progress_and_ctrl_c_only_detaches(local_lab):
    lab = local_lab
    lab.half_way(PAUSE)
    with on_terminal(lab, *lab.request, "--force") as (terminal, process):
        shown = read_until(terminal, " files")
        assert "\r\x1b[Kbuild" in shown and "Dependency" not in shown
        lab.await_pause()
        os.write(terminal, b"\x03")
        read_until(terminal, "goes on without you")
        assert process.wait(30) == 130
    (run,) = lab.json("status")["runs"]
    assert run["state"] == "running"
    lab.go_on()
    assert lab.ending(run)["state"] == "installed"


@pytest.mark.parametrize(("planned", "text"), [(9, "4/9 files"), (0, "4 files"), (2, "4 files")])
def test_a_total_is_shown_only_where_it_is_known(planned, text):
    assert describe_build(Progress(planned=planned, compiled=4), with_bar=False) == text


def test_a_terminal_says_why_the_job_is_pending(lab):
    lab.site("options: [--begin=now+3600]")
    with on_terminal(lab, *lab.request, "--force") as (terminal, process):
        assert "\r\x1b[Kjob" in read_until(terminal, "pending (BeginTime), expected")
        os.write(terminal, b"\x03")
        assert process.wait(30) == 130
    (run,) = lab.json("status")["runs"]
    assert lab.job_state(*run["jobs"]) == "PENDING"


def test_logs_follows_to_the_end_and_a_pipe_gets_plain_lines(local_lab):
    lab = local_lab
    run = lab.paused()
    logs, waiter = lab.start("logs", "-f"), lab.start("status", run["run"][:4], "--wait")
    lines = []
    while "half-way" not in "".join(lines[-1:]):
        lines.append(logs.stdout.readline())
        assert lines[-1]
    lab.go_on()
    lines += logs.stdout.readlines()
    assert logs.wait() == 0 and lines[-1] == "hpcbuild: done\n"
    assert "".join(lines) == lab.run("logs").stdout
    plain = waiter.communicate()[0]
    assert waiter.returncode == 0 and "undo: hpcbuild rollback" in plain and "\x1b" not in plain


@pytest.mark.parametrize("where", ["lab", "local_lab"])
def test_cancel_stops_the_build_itself(request, where):
    lab = request.getfixturevalue(where)
    run = lab.paused()
    assert "is cancelled" in lab.run("cancel", run["run"]).stdout
    wait_for(lambda: not processes_with(f"HPCBUILD_PROGRESS={lab.run_folder(run)}/"), 20, "the build to end")
    assert verdict(lab.ending(run)) == ("cancelled", "job-cancelled")


def processes_with(variable):
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as stream:
            found += [pid] * (variable.encode() in stream.read())
    return found


def test_a_local_job_that_is_killed_outright_has_failed(local_lab):
    run = local_lab.paused()
    runner = json.loads((local_lab.home / "local-jobs" / run["jobs"][0] / "job.json").read_text())["pid"]
    os.killpg(runner, signal.SIGKILL)
    wait_for(lambda: start_time(runner) is None)
    assert verdict(local_lab.ending(run)) == ("failed", "node-failure")
    assert "had already ended" in local_lab.run("cancel", run["run"]).stdout


class Clock:
    now = 1.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def queued(tmp_path, monkeypatch):
    monkeypatch.setattr(following, "time", Clock())
    stages = [StageRecord(name, None, False, "a40", JobId(name, "1")) for name in ("build", "check")]
    Run(tmp_path).write(RunRecord("demo", "site", "slurm", "/env", False, 0, 60, stages, packages=[]))
    return Run(tmp_path)


class Watcher(Tracker):
    """Notes when Slurm is asked, and takes no step."""

    def __init__(self, answer):
        self.said, self.asked, self._answer = [], [], answer
        super().__init__(None, self.said.append)

    def ask(self, runs):
        self.asked.append(following.time.now)
        return {"build": job_state(self._answer()), "check": job_state("PENDING")}

    def advance(self, status, states):
        return replace(status, state="failed") if status.verdict.state == "failed" else status


def test_slurm_is_asked_once_an_interval_and_files_give_the_news_in_between(queued):
    clock, watcher = following.time, Watcher(lambda: "PENDING")
    files = {130: "build.progress", 140: "build.result", 150: "check.progress"}
    first_seen = {}
    for status in following.follow(watcher, queued):
        first_seen.setdefault((status.verdict.stage.name, status.state), int(clock.now))
        if int(clock.now) in files:
            (queued.folder / files.pop(int(clock.now))).write_text('{"format": 1, "status": 0}')
        if clock.now > 170:
            break
    assert list(first_seen.values()) == [1, 130, 140, 150]
    assert [round(moment) for moment in watcher.asked] == [1, 61, 121]


@pytest.mark.parametrize(("ends", "asked"), [(20, [1, 21]), (23, [1, 21, 24]), (40, [1, 21, 24, 33, 93])])
def test_a_failed_script_is_followed_by_at_most_three_early_questions(queued, ends, asked):
    clock = following.time
    watcher = Watcher(lambda: "RUNNING" if clock.now < ends else "TIMEOUT")
    for status in following.follow(watcher, queued):
        cause = status.verdict.cause
        if clock.now >= 19.9:
            (queued.folder / "build.result").write_text('{"format": 1, "status": 143}')
    assert cause == "time-limit"
    assert watcher.asked == pytest.approx(asked, abs=0.6)


def test_a_slurm_that_never_answers_is_not_waited_for_for_ever(queued):
    def down():
        raise UnreachableError("Slurm does not answer")

    watcher = Watcher(down)
    with pytest.raises(UnreachableError):
        list(following.follow(watcher, queued))
    assert len(watcher.said) == 1 and following.time.now < following.PATIENCE_SECONDS + 63
    assert len(watcher.asked) <= 12


def test_a_waiting_submit_asks_real_slurm_no_more_than_the_floor_allows(lab):
    lab.site("poll_interval: 1s")
    calls = lab.write("fault/calls", "")
    lab.wrap("squeue", f"date +%s.%N >>{calls}; real")
    assert lab.submit()["state"] == "installed"
    moments = [float(line) for line in calls.read_text().split()]
    assert moments and all(later - earlier >= 10 for earlier, later in zip(moments, moments[1:]))
