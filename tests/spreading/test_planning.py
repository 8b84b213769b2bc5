"""Which builds get helpers, how many, and where."""

import subprocess

import pytest

from orchestrator import home as homes
from orchestrator.cli.requests import request_from
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.planning.forecast import forecast
from orchestrator.runs import helpers
from orchestrator.runs.scripts import Scripts
from tests.beds.machine import require
from tests.slurm.test_soonest import HOUR, REFUSED, Asked
from tests.slurm.test_staff import write
from tests.test_sites import all_plans

BIG = {"cpu_time": 20 * HOUR, "cmake": None}
ACCOUNTS = ("bbxx-delta-cpu", "bbxx-delta-gpu")


def plan(placement="single", accounts=ACCOUNTS, recipe=BIG, files=400, **request):
    return all_plans("delta", placement, accounts, recipe=recipe, files=files, **request)[0]


def tasks(**request):
    planned = plan(**request).helpers
    return planned.tasks if planned else 0


def own_site(text):
    write(Home.from_environment().config[0] / "user.yaml", text)


def test_only_a_big_build_spreads_by_itself_and_nodes_bounds_it():
    assert [tasks(), tasks(nodes=1), tasks(nodes=2), tasks(nodes=8)] == [3, 0, 1, 7]
    small = {"recipe": {"cmake": None}, "arch": ["86"]}
    assert [tasks(**small, files=20), tasks(**small, files=20, nodes=8)] == [0, 1]
    assert tasks(**small, files=3, nodes=8) == 0
    own_site("nodes: 1")
    assert [tasks(), tasks(nodes=3)] == [0, 2]


def test_helpers_run_on_cpu_nodes_and_their_account_unless_there_is_none():
    spread, alone = plan(time=HOUR), plan(time=HOUR, nodes=1)
    assert spread.stages == alone.stages and spread.stages[0].queue.has_gpus
    assert (spread.helpers.queue_name, spread.helpers.account) == ("cpu", "bbxx-delta-cpu")
    assert spread.helpers.queue.time == HOUR and forecast(spread).seconds < forecast(alone).seconds / 3
    on_gpus = plan(accounts=ACCOUNTS[1:]).helpers
    assert (on_gpus.queue_name, on_gpus.account) == ("gpuA40x4", "bbxx-delta-gpu")


def test_helpers_that_slurm_would_refuse_are_left_out_with_a_warning():
    admitted, (finding,) = helpers.admit(plan(), Asked(lambda queue, cores: REFUSED))
    assert admitted.helpers is None and admitted.stages and finding.level == "warning"


def test_each_helper_counts_against_the_queues_submit_limit():
    own_site("queues: {cpu: {max_submitted: 3}}")
    assert tasks(nodes=8) == 3
    assert tasks(nodes=8, placement="split") == 1  # Beside the build and the install.


def test_the_staffs_limits_bound_helpers(tmp_path, monkeypatch):
    limits = write(tmp_path / "etc/limits.yaml", "nodes: 2\ncores: 8\ntime: 1h\npartitions: [gpuA40x4]\n")
    monkeypatch.setattr(homes, "STAFF_FOLDERS", (limits.parent,))
    own_site("nodes: 9")
    write(Home.from_environment().config[0] / "limits.yaml", "nodes: 9")
    planned = plan().helpers
    assert (planned.tasks, planned.queue_name, planned.queue.cores) == (1, "gpuA40x4", 8)
    assert planned.queue.time == HOUR
    with pytest.raises(InputError, match=r"--nodes 3 is more than the 2 that .*limits.yaml"):
        plan(nodes=3)


def test_nodes_bounds_an_array_of_parts_too():
    assert plan("array").stages[0].tasks > 2 and plan("array").helpers is None
    bounded = plan("array", nodes=2)
    assert (bounded.stages[0].tasks, bounded.helpers.tasks) == (None, 1)


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "2-4", "1000", "٣", ""])
def test_a_bad_number_of_nodes_is_refused(text):
    with pytest.raises(InputError, match=r"^--nodes(: .* give one from 1 to 999| is empty)"):
        request_from({"nodes": text})


def test_the_scripts_pass_shellcheck_and_a_helpers_neither_stores_nor_installs(tmp_path):
    home = Home.from_environment()
    for copies in (1, 2):
        planned = plan(recipe={"cpu_time": 20 * HOUR}, copies=copies, mail="me@example.invalid")
        Scripts(home, planned, home.runs / "id").write(tmp_path / str(copies))
        script = (tmp_path / str(copies) / "help.sbatch").read_text()
        assert not any(f"payload {step}" in script for step in ("stored", "collect", "check", "install"))
        assert "--mail" not in script
    scripts = tmp_path.glob("[12]/*.sbatch")
    checked = subprocess.run([require("shellcheck"), *scripts], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
