"""A centre's own folder, and the limits in it that a user's settings do not lift."""

import re

import pytest

from orchestrator import home as homes
from orchestrator.config import catalog
from orchestrator.config.limits import read_limits
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.runs.folder import Run
from orchestrator.runs.progress import read_progress
from tests.beds.cluster import SCRIPT
from tests.beds.machine import PROJECT, sh
from tests.beds.researcher import CLUSTER_SITE, NO_GPU
from tests.test_sites import jobs, planned

LIMITS = "cores: 8\nmemory: 16G\ntime: 30m\npartitions: [gpuA100x4, cpu]\npoll_interval: 2m\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The user's own folder, at a centre with LIMITS."""
    monkeypatch.setattr(homes, "STAFF_FOLDERS", (write(tmp_path / "etc/limits.yaml", LIMITS).parent,))
    return Home.from_environment().config[0]


def test_a_folder_that_a_module_names_gives_a_site_and_limits(tmp_path, monkeypatch):
    write(tmp_path / "apps/site-configs/centre.yaml", "extends: delta\n")
    monkeypatch.setenv("HPCBUILD_PATH", str(write(tmp_path / "apps/limits.yaml", LIMITS).parent))
    job = jobs("centre")["build"]
    assert (job["partition"], job["cpus-per-task"], job["time"]) == ("gpuA100x4", "8", "00:30:00")


@pytest.mark.parametrize("where", ["user.yaml", "site-configs/delta.yaml"])
def test_a_users_files_do_not_lift_the_limits(mine, where):
    greedy = "poll_interval: 1s\nqueues: {gpuA100x4: {cores: 64, memory: 200G, time: 9h, max_time: 9h}}\n"
    write(mine / where, greedy if where == "user.yaml" else f"extends: delta\n{greedy}")
    write(mine / "limits.yaml", "cores: 64\ntime: 9h\npartitions: [gpuA40x4, gpuA100x4]\npoll_interval: 1s\n")
    job, plan = jobs("delta")["build"], planned("delta")
    size = (job["partition"], job["cpus-per-task"], job["mem"], job["time"])
    assert size == ("gpuA100x4", "8", "16G", "00:30:00")
    assert plan.stages[0].queue.max_time == 1800 and plan.site.pause_between_polls == 120
    assert {gpu.arch for gpu in plan.gpus} == {80, 86, 90}


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        ({"partition": "gpuA40x4"}, "allows no builds in the partition 'gpuA40x4'"),
        ({"partition": "unlisted"}, "allows no builds in the partition 'unlisted'"),
        ({"time": 3600, "partition": "cpu"}, "longer than the 00:30:00 that .*etc/limits.yaml allows"),
        ({"time": 3600}, "longer than the 00:30:00 that .*etc/limits.yaml allows"),
        ({"arch": (90,)}, "allows no builds in the partition"),
    ],
)
def test_a_request_past_a_limit_names_it(mine, request_, said):
    with pytest.raises(InputError, match=said):
        planned("delta", **request_)


@pytest.mark.parametrize(
    "setting",
    [
        "options: --cpus-per-task=9",
        "options: --exclusive",
        "options: --ntasks=2",
        "options: --time=31",
        "options: --time=UNLIMITED",
        "options: --mem=0",
        "options: --mem-per-cpu=3G",
        "omit: time",
        "queues: {cpu: {options: '--partition=cpu,gpuA40x4'}}",
    ],
)
def test_a_raw_option_past_a_limit_is_named_at_its_line(mine, setting):
    write(mine / "user.yaml", f"placement: single\n{setting}\n")
    with pytest.raises(InputError, match=r"user\.yaml:2: .* breaks this cluster's limit"):
        catalog.find_site(Home.from_environment(), "delta")


def test_raw_options_within_the_limits_pass_and_a_misplaced_limit_is_pointed_out(mine):
    write(mine / "user.yaml", "options: [--cpus-per-task=8, --time=30, --mem=16384, --nodes=1]\nomit: qos\n")
    assert jobs("delta")["build"]["time"] == "30"
    write(mine / "user.yaml", "limits: {cores: 64}\n")
    with pytest.raises(InputError, match="limits do not belong in a site file"):
        catalog.find_site(Home.from_environment(), "delta")


def test_a_centres_site_recipe_and_limits_reach_a_real_job(researcher):
    (researcher.home / "config/site-configs/mini.yaml").unlink()
    researcher.site("queues: {a100: {cores: 32, time: 9h}}")
    etc = researcher.write("etc/hpcbuild/site-configs/mini.yaml", CLUSTER_SITE).parents[1]
    researcher.write(
        "etc/hpcbuild/recipes/centre.yaml", f"source: {{git: {researcher.repository().folder}}}\n"
    )
    researcher.write("etc/hpcbuild/limits.yaml", "cores: 1\ntime: 20m\npartitions: gpuA100x4\n")
    words = ("submit", "centre", "--arch", "80", *NO_GPU[2:], "--detach", "--json")
    # In mounts of its own, so that this machine's /etc stays as it is.
    mount = f'mount -t overlay overlay -o ro,lowerdir={etc.parent}:/etc /etc && exec "$@"'
    said = sh("unshare", "--mount", "sh", "-c", mount, "sh", *researcher.command(*researcher.program, *words))
    job = re.search(r'"jobs": \[\s*"(\d+)"', said)[1]
    asked = sh(SCRIPT, "as-admin", "squeue", "-h", "-t", "all", "-j", job, "-o", "%P %C %l")
    researcher.cluster.as_admin("scancel", job)
    assert asked.split() == ["gpuA100x4", "1", "20:00"]


def test_the_limit_on_cores_holds_for_a_build_without_slurm(user):
    limits = user.write("centre/limits.yaml", "cores: 1\n")
    user.variables["HPCBUILD_PATH"] = str(limits.parent)
    done = user.json("submit", user.repository().url, *NO_GPU)
    run = Run(user.home / "runs" / done["run"])
    assert (done["state"], read_progress(run, run.read()).compiles_at_once) == ("installed", 1)


def test_the_manuals_limits_are_valid(tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs/staff.md").read_text(), re.DOTALL)
    assert read_limits([write(tmp_path / "limits.yaml", example).parent]).cores == 16
