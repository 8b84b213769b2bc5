"""The job fits the build, and runs where Slurm expects it to end first."""

import shlex

import pytest

from orchestrator.model.facts import Cluster
from orchestrator.planning.forecast import forecast
from orchestrator.runs import helpers, soonest
from orchestrator.runs.progress import Progress
from orchestrator.schedulers.answers import parse_start
from orchestrator.schedulers.base import Objection, Trial
from tests.beds.machine import PROJECT
from tests.test_main_job import use_site_init
from tests.test_sites import all_plans

HOUR = 3600
BIG = {"cpu_time": 5 * HOUR, "cmake": None}
DRAINED = Trial(Objection("slurm-busy", "out of service", "", is_temporary=True))
REFUSED = Trial(Objection("slurm-rejected", "refused", ""))


class Asked:
    """Stands in for Slurm, whose forecasts cannot be set."""

    def __init__(self, answer):
        self._answer, self.questions = answer, 0

    def trial(self, site, stage):
        self.questions += 1
        answer = self._answer(stage.queue_name, stage.queue.cores)
        return answer if isinstance(answer, Trial) else Trial(wait=answer)

    def accounts(self, stage):
        return []


def chosen(answer, placement=None, recipe=None, **request):
    """Return each job's queue and cores on Delta, and how many questions that took."""
    scheduler = Asked(answer)
    plans = all_plans("delta", placement, recipe=recipe, files=73, **request)
    plan, _ = soonest.admit_soonest(plans, scheduler, Cluster())
    return [(stage.queue_name, stage.queue.cores) for stage in plan.stages], scheduler.questions


def test_a_small_build_on_an_idle_cluster_asks_once():
    assert chosen(lambda queue, cores: 0, arch=["86"], cmake=False) == ([("gpuA40x4", 16)], 1)


@pytest.mark.parametrize(
    ("first", "expected"), [(60, "gpuA40x4"), (HOUR, "gpuA100x4"), (DRAINED, "gpuA100x4"), (None, "gpuA40x4")]
)
def test_another_partition_is_taken_for_a_real_gain(first, expected):
    jobs, _ = chosen(lambda queue, cores: first if queue == "gpuA40x4" else 0, "single")
    assert jobs == [(expected, 16)]


def test_a_smaller_job_is_taken_if_it_ends_sooner():
    assert chosen(lambda queue, cores: 9 * HOUR if cores > 8 else 0, "single")[0] == [("gpuA40x4", 8)]


def test_a_big_build_compiles_on_cpus_unless_those_are_busy_or_refused():
    assert chosen(lambda queue, cores: 0, recipe=BIG)[0] == [("cpu", 30), ("gpuA40x4", 2)]
    for cpu in (9 * HOUR, REFUSED):
        jobs, _ = chosen(lambda queue, cores, cpu=cpu: cpu if queue == "cpu" else 0, recipe=BIG)
        assert jobs == [("gpuA40x4", 16)]


@pytest.mark.parametrize("given", [{"partition": "gpuA40x4"}, {"placement": "single", "arch": ["86"]}])
def test_the_users_own_choice_is_kept(given):
    jobs, _ = chosen(lambda queue, cores: 9 * HOUR if queue == "gpuA40x4" else 0, recipe=BIG, **given)
    assert jobs == [("gpuA40x4", 16)]


def test_a_refusal_is_not_avoided_in_another_partition():
    assert chosen(lambda queue, cores: REFUSED if queue == "gpuA40x4" else 0)[0] == [("gpuA40x4", 16)]


def test_slurm_is_asked_no_more_often_than_the_manual_says():
    assert chosen(lambda queue, cores: 9 * HOUR) == ([("gpuA40x4", 16)], 1 + soonest.MOST_QUESTIONS)
    assert f"at most {soonest.MOST_QUESTIONS} more times" in (PROJECT / "docs/staff.md").read_text()


def test_the_forecast_adds_up_the_waits_and_charges_only_the_running():
    plans = all_plans("delta", "split", recipe=BIG, files=72, arch=["86"])
    plan, _ = soonest.admit_soonest(plans[:1], Asked(lambda queue, cores: HOUR), Cluster())
    expected = forecast(plan)
    assert expected.seconds_in_queue == 2 * HOUR < expected.seconds < 2.5 * HOUR
    assert 5 < expected.core_hours < 10 and 0 < expected.gpu_hours < 0.01


def test_the_forecast_counts_helpers_only_from_when_they_should_start():
    plan = all_plans("delta", "single", recipe=BIG, files=400, arch=["86"], nodes=3)[0]

    def seconds(answer):
        return forecast(helpers.admit(plan, Asked(lambda queue, cores: answer))[0]).seconds

    assert seconds(0) < seconds(300) < seconds(9 * HOUR) == seconds(DRAINED) == seconds(REFUSED)


def test_only_a_real_time_is_a_start():
    assert parse_start("sbatch: Job 3 to start at 2026-12-25T05:16:41 using 16 processors on nodes gpub001")
    assert parse_start("sbatch: Job 3 to start at Unknown using") is parse_start("") is None


@pytest.mark.parametrize(
    ("compiled", "hits", "spent", "left"),
    [
        (0, 0, 100, 500),
        (0, 0, 700, None),
        (5, 5, 100, 200),
        (5, 0, 300, 300),
        (5, 0, 900, 900),
        (10, 0, 9, None),
    ],
)
def test_the_time_left_goes_by_the_plan_and_then_by_the_pace(compiled, hits, spent, left):
    progress = Progress(step="build", planned=10, compiled=compiled, cache_hits=hits, began=1000)
    assert progress.seconds_left(600, now=1000 + spent) == left


def directives(script):
    words = [shlex.split(line)[1] for line in script.splitlines() if line.startswith("#SBATCH")]
    return dict(word[2:].partition("=")[::2] for word in words)


def test_with_the_file_from_site_init_each_build_gets_the_job_that_it_needs(researcher):
    use_site_init(researcher)
    small = researcher.repository().url
    for number in range(72):
        researcher.write(f"attention/kernel{number}.cu", "")
    extension = 'Extension("attention", sorted(glob.glob("*.cu")))'
    setup = f'import glob\nfrom setuptools import *\nsetup(name="flash_attn", ext_modules=[{extension}])\n'
    researcher.write("attention/setup.py", setup)
    recipe = researcher.write("big.yaml", "extends: flash-attn\nwheel_indexes: []\n")

    plan = researcher.json("submit", "./attention", "--recipe", recipe, "--dry-run")
    build, check = (directives(plan["scripts"][name]) for name in ("build", "check"))
    assert build["partition"] == "cpu" and int(build["cpus-per-task"]) >= 32 and "gres" not in build
    assert check["gres"] == "gpu:1" and "step build" not in plan["scripts"]["check"]
    assert plan["expected"]["core_hours"] > 10 and plan["expected"]["gpu_hours"] < 0.1

    researcher.site("placement: single\nqueues: {gpuA100x4: {options: --begin=now+5hours}}")
    said = researcher.run("submit", small, "--dry-run").stdout
    assert "on gpuA100x4 would queue for about 5.0 h" in said and "install) on gpuA40x4: " in said
    assert "core-hours" in said and "GPU-hours" in said
