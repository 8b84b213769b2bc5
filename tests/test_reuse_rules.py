"""The parts of the rule for reuse that need no build."""

import os
import time
from dataclasses import replace

import pytest

from orchestrator.payload.launcher import cache
from orchestrator.payload.records import comparison, variables
from orchestrator.payload.records.file_states import Disk
from orchestrator.payload.records.inputs import Observed, Surroundings
from orchestrator.payload.records.summary import Summary
from orchestrator.payload.watch import programs, summary, tracer


@pytest.fixture
def now(tmp_path):
    return Surroundings({}, f"{tmp_path}/env", [], "none", "", f"{tmp_path}/cache")


def test_an_entry_of_an_earlier_release_does_not_serve_but_sync_leaves_it(now):
    old = Observed(salt="salt")
    assert "an earlier hpcbuild built it" in comparison.differences(old, now)[0]
    assert comparison.differences(comparison.apart_from_the_shell(old, now)[0], now) == []


@pytest.mark.parametrize("variable", ["CPATH", "PATH", "PYTHONPATH"])
def test_a_relative_folder_on_a_search_path_counts_but_not_for_sync(now, variable):
    def shell(value):
        return replace(now, variables={variable: value})

    built = summary.observed_from(Summary(looked_up={variable: ["name"]}), shell("vendor/one"))
    assert comparison.differences(built, shell("vendor/one:/nowhere:")) == []
    for other in (shell("vendor/two"), now):
        assert comparison.differences(built, other) == [f"the variable {variable} changed"]
        assert comparison.differences(comparison.apart_from_the_shell(built, other)[0], other) == []


def test_a_login_node_s_own_system_may_differ_from_the_job_s_until_it_changes(now):
    header = "/usr/include/stdio.h"
    built = Observed({header: "other"}, is_watched=True, compilers=["gcc"], host="node1", time=time.time())
    assert comparison.differences(built, now) == []
    changed = [f"{header} changed"]
    assert comparison.differences(replace(built, time=os.stat(header).st_ctime - 1), now) == changed
    assert comparison.differences(replace(built, host=os.uname().nodename), now) == changed
    assert comparison.differences(built, replace(now, compiler="g++")) == changed, "a job sees for itself"


def test_a_remembered_checksum_ends_with_any_write(tmp_path, monkeypatch):
    header = tmp_path / "v.h"
    header.write_text("1")
    before = header.stat()
    monkeypatch.setattr(time, "time", lambda: before.st_ctime + 60)
    disk = Disk("/env", str(tmp_path))
    first = disk.checksum(str(header))
    disk.remember()
    assert first in (tmp_path / "hpcbuild-checksums.json").read_text()
    while header.stat().st_ctime_ns == before.st_ctime_ns:
        header.write_text("2")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Disk("/env", str(tmp_path)).checksum(str(header)) != first


def test_a_program_that_conda_wrote_its_prefix_into_is_the_same_in_each_env(tmp_path):
    checksums = set()
    for name in ("a", "longer"):
        prefix = tmp_path / name
        prefix.mkdir()
        (prefix / "python").write_bytes(b"code\0" + f"{prefix}/lib".encode().ljust(255, b"\0") + b"more")
        checksums.add(Disk(str(prefix), "").checksum(f"{prefix}/python"))
    assert len(checksums) == 1


def test_the_compiler_cache_drops_its_oldest_entries_and_nothing_else(tmp_path):
    names = [f"{'0' * 32}-{number:016x}.zip" for number in range(4)]
    for age, name in enumerate([*names, "notes.zip"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (0, 100 - age))
    cache.trim(tmp_path, most_bytes=35, most_entries=9)
    assert sorted(os.listdir(tmp_path)) == [*names[:3], "notes.zip"]
    cache.trim(tmp_path, most_bytes=99, most_entries=1)
    assert sorted(os.listdir(tmp_path)) == [names[0], "notes.zip"]


@pytest.mark.parametrize(
    ("program", "script", "read"),
    [
        ("bash", 'echo "${TILE:-1}" $MODE', {"TILE", "MODE"}),
        ("bash", "echo ${!name}", {"*"}),
        ("dash", "set | grep OP_", {"*"}),
        ("dash", "echo $((TILE * 2))", {"*"}),
        ("make", "ifdef DEBUG\nX = $(TILE)\nendif", {"DEBUG", "TILE"}),
        ("make", "X = $(OP_$(NAME))", {"*"}),
        ("cmake", "find_path(X x.h HINTS ENV SDK $ENV{TILE})", {"SDK", "TILE"}),
        ("cmake", "set(X $ENV{${name}})", {"*"}),
    ],
)
def test_a_script_reads_the_variables_that_it_names_or_else_all(program, script, read):
    assert programs.variables_in(script.encode(), programs.usage_of(program, ["script"])) == read


@pytest.mark.parametrize(
    ("exported", "is_dropped"),
    [
        ({}, False),
        ({"CC": "gcc-11", "LOADEDMODULES": "gcc/11"}, False),
        ({"CC": "icx"}, False),
        ({"CC": "icx", "LOADEDMODULES": "intel/2024"}, True),
        ({"CC": "/env/bin/x86_64-conda-linux-gnu-cc"}, True),
        ({"CC": "/own/x86_64-conda-linux-gnu-cc"}, False),
    ],
)
def test_flags_are_dropped_only_if_conda_or_a_module_set_them_for_another_compiler(exported, is_dropped):
    given = {"CFLAGS": "-xHost", "LDFLAGS": "-L/x", **exported}
    withheld = variables.withheld(given, ["LDFLAGS"], ["/own/x86_64-conda-linux-gnu-cc"])
    assert ("CFLAGS" in withheld, "LDFLAGS" in withheld) == (is_dropped, False)


def test_the_watcher_sees_threads_links_and_signals(tmp_path):
    """It waits for any child, so it runs in a process of its own."""
    work, outside = tmp_path / "work", tmp_path / "outside"
    work.mkdir()
    outside.mkdir()
    for name in ("threaded", "linked"):
        (outside / name).write_text(name)
    script = f"""
    cd {work}
    /usr/bin/python3 -c 'import threading; threading.Thread(target=open, args=["{outside}/threaded"]).start()'
    ln -s ../outside link && cat link/linked link/absent; rm link
    echo made >{outside}/made && cat {outside}/made
    kill -TERM $$
    """
    watcher = os.fork()
    if watcher == 0:
        try:
            status, trace = tracer.run(["sh", "-c", script], os.environ, str(work), {})
            trace.variables = {str(os.WTERMSIG(status))}
            trace.write(f"{tmp_path}/trace.json")
        finally:
            os._exit(0)
    os.waitpid(watcher, 0)
    trace = tracer.Trace.read(f"{tmp_path}/trace.json")
    read = {os.path.basename(path) for path in trace.asked.files if path.startswith(f"{outside}/")}
    assert (read, trace.asked.kinds[f"{outside}/absent"]) == ({"threaded", "linked"}, "absent")
    assert (trace.variables, trace.escapes) == ({"15"}, set())
