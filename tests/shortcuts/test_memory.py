"""Compiles start by the memory that they are seen to use, and stop before the job's limit."""

import contextlib
import os
import re
import sys
import uuid

from orchestrator.payload.launcher import slots
from orchestrator.payload.steps.governor import Budget, Compile
from tests.beds import pretend
from tests.beds.machine import unavailable, wait_for

LIMIT = 10_000


def running(*memory):
    """Compiles by their process ids, the oldest first."""
    return {pid: Compile(started=pid, threads=1, memory=each) for pid, each in enumerate(memory)}


def budget_after(peaks, at_first=2, seconds=60):
    budget = Budget(at_first)
    for peak in peaks:
        budget.note_end(Compile(started=0, threads=1, peak=peak), now=seconds)
    return budget


def test_each_light_compile_that_ends_lets_one_more_start_as_far_as_memory_goes():
    allowed = [budget_after([1000] * count).allowed({}, 0, LIMIT) for count in (0, 1, 3, 20)]
    assert allowed == [2, 3, 5, 8]
    assert budget_after([10] * 20, seconds=0.2).allowed({}, 0, LIMIT) == 2, "a build's own tests tell nothing"


def test_heavier_compiles_than_planned_hold_back_the_next():
    assert budget_after([3000], at_first=8).allowed(running(100, 100), 200, LIMIT) == 2
    assert Budget(8).allowed(running(3000, 3000, 2500), 8500, LIMIT) == 2
    assert budget_after([3 * LIMIT]).allowed({}, 0, LIMIT) == 1


def test_near_the_limit_the_youngest_stop_and_never_the_oldest():
    budget = Budget(4)
    assert budget.to_stop(running(4000, 3000, 1000, 900), 8900, LIMIT) == []
    assert budget.to_stop(running(4000, 3000, 1500, 900), 9400, LIMIT) == [3, 2]
    assert budget.allowed(running(10), 10, LIMIT) == 2
    assert budget.to_stop(running(9900), 9900, LIMIT) == []


def test_the_reserve_takes_slots_as_they_come_free_and_leaves_the_first():
    name = f"test-{uuid.uuid4()}"
    reserve, idle = slots.Reserve(name, 4), slots.IdleSlots(name, 4)
    with contextlib.ExitStack() as compiling:
        assert slots.take(compiling, name, range(2, 3))
        reserve.leave(1)
        assert idle.available() == 0, "the first slot is free, but one compile is all that may run"
    reserve.leave(1)
    with slots.one_of(name, 1):
        assert idle.available() == 0
    reserve.leave(3)
    assert idle.available() == 3 and slots.is_any_taken(name, range(3, 4))
    reserve.close()


# The first compile is light. The next two wait for each other, and together take more than the job has.
# The last, which is one of those again, waits for the test.
COMPILE = """
import os, pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
for number in range(9):
    try:
        os.symlink(str(os.getpid()), folder / str(number))
        break
    except FileExistsError:
        pass

def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    sys.exit("waited in vain")

if number == 0:
    time.sleep(3)
    assert os.listdir(folder) == ["0"]
elif number < 3:
    other = folder / str(3 - number)
    wait_until(other.is_symlink)
    taken = b"x" * (350 << 20)
    wait_until(lambda: not os.path.exists(f"/proc/{os.readlink(other)}/exe"))
else:
    wait_until(folder.with_name("go").exists)
"""


def test_a_build_starts_more_compiles_than_planned_and_takes_one_back(user):
    if len(os.sched_getaffinity(0)) < 2:
        unavailable("two compiles at once need two cores")
    (starts := user.folder / "starts").mkdir()
    script = user.write("compile.py", COMPILE)
    before = f'case "$*" in *-c\\ *part?.c*) {sys.executable} -I -S {script} {starts} || exit; esac'
    compiler = pretend.gcc(user, "12.2.0", before)
    user.site(f"stacks: {{name: small, cxx: {compiler}, env: {{SLURM_MEM_PER_NODE: '700'}}}}")
    names = [f"part{number}.c" for number in range(3)]
    for name in names:
        user.write(f"three/{name}", f"int {name[:-2]}(void) {{ return 0; }}\n")
    setup = f'from setuptools import *\nsetup(name="three", ext_modules=[Extension("three", {names})])\n'
    user.write("three/setup.py", setup)
    user.write("three/part0.c", "void *PyInit_three(void) { return 0; }\n")
    recipe = user.write(
        "three.yaml", "architectures: {compiled: no}\nmemory_per_compile: 700M\nimports: []\n"
    )

    run = user.json("submit", "./three", "--recipe", recipe, "--no-gpu-check", "--detach")
    wait_for((starts / "3").is_symlink, 240)
    assert re.search(r"[12]/3 files.*, about \d+ (s|min) left", user.run("status", run["run"]).stdout)
    user.write("go", "")
    done = user.json("status", run["run"], "--wait")

    assert (done["state"], done["files"]["done"], done["notes"]) == ("installed", 3, [])
    assert sorted(os.listdir(starts)) == ["0", "1", "2", "3"]
    assert user.run("logs").stdout.count("starts again later") == 1
