"""What each job asks for, and in which queue."""

import pytest

from orchestrator.config.request import Request
from orchestrator.config.site import Queue, Site
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.model.facts import Cluster
from orchestrator.planning import queues, stages, targets
from orchestrator.planning.estimates import Estimate
from orchestrator.planning.sizing import Size
from orchestrator.schedulers.resources import parse_partitions
from tests.faults.lab import verdict
from tests.slurm.test_staff import write
from tests.test_sites import jobs


def build_job(queue, most_compiles=None, files=1, seconds=0):
    site = Site(name="here", queues={"cpu": queue})
    estimate = Estimate(files, files * seconds, seconds, 3072)
    work = stages.Work(parts=1, check_on_gpu=False, size=Size(3600, most_compiles), estimate=estimate)
    places = queues.choose_places(site, Cluster(), site.queues, [], [], {"cpu": None}, pinned=False)
    (job,) = stages.plan_stages(site, "single", work, places)
    return job.queue


@pytest.mark.parametrize(
    ("most", "queue", "cores", "gib"),
    [
        (None, Queue(), 16, 32),
        (1, Queue(), 2, 9),
        (5, Queue(), 5, 21),
        (40, Queue(), 16, 32),
        (5, Queue(cores=32, fixed_cores=True), 32, 21),
        (1, Queue(cores=1, memory=4096), 1, 4),
    ],
)
def test_a_small_build_asks_for_a_small_job(most, queue, cores, gib):
    sized = build_job(queue, most_compiles=most)
    assert (sized.cores, sized.memory) == (cores, gib * 1024)


@pytest.mark.parametrize(
    ("seconds", "queue", "cores", "gib", "hours"),
    [
        (2, Queue(cores=128, memory="256G"), 16, 54, 1),
        (300, Queue(cores=128, memory="320G"), 100, 306, 1),
        (300, Queue(cores=128, memory="96G"), 40, 96, 1),
        (360, Queue(cores=4), 4, 32, 5),
    ],
)
def test_a_big_build_gets_the_cores_that_it_has_work_and_memory_for(seconds, queue, cores, gib, hours):
    sized = build_job(queue, files=100, seconds=seconds)
    assert (sized.cores, sized.memory, sized.time) == (cores, gib * 1024, hours * 3600)


MIXED = "gpu*|2-00:00:00|64|257000|{}|{}\n"
BY_GRES = MIXED.format("gpu:a100_1g.5gb:7,gpu:v100:2", "") + MIXED.format("gpu:a100:4(S:0-1)", "")
BY_FEATURE = MIXED.format("gpu:4", "intel,v100") + MIXED.format("gpu:4", "amd,a100")
WITH_AMD = MIXED.format("gpu:mi250:4", "") + MIXED.format("gpu:a100:4", "")


def places_for(sinfo, archs, **queue):
    site = Site(name="here", queues={"gpu": Queue(**{"gpu_request": "--gres=gpu:1", **queue})})
    cluster = Cluster(partitions=parse_partitions(sinfo))
    offered = targets.offered_gpus(site, Request(), cluster)
    return queues.choose_places(site, cluster, site.queues, offered, archs, {}, pinned=False)


@pytest.mark.parametrize(
    ("sinfo", "archs", "queue", "asked"),
    [
        (BY_GRES, [80], {}, ("--gres=gpu:a100:1", None)),
        (BY_GRES, [70], {"gpu_request": "--gpus-per-node=1"}, ("--gpus-per-node=v100:1", None)),
        (BY_GRES, [70], {"gpu_request": "--gres=tmp:9G,gpu"}, ("--gres=tmp:9G,gpu:v100:1", None)),
        (BY_GRES, [70, 80], {}, ("--gres=gpu:1", None)),
        (BY_GRES, [80], {"gpus": "a100"}, ("--gres=gpu:a100:1", None)),
        (BY_GRES, [80], {"gpus": "a100", "gpu_request": "--gpus=a100:2"}, ("--gpus=a100:2", None)),
        (BY_GRES, [90], {}, None),
        (BY_FEATURE, [80], {}, ("--gres=gpu:1", "a100")),
        (BY_FEATURE, [70], {"constraint": "intel|amd"}, ("--gres=gpu:1", "(intel|amd)&v100")),
        (WITH_AMD, [80], {}, ("--gres=gpu:a100:1", None)),
    ],
)
def test_a_mixed_partition_is_asked_for_a_type_that_suits(sinfo, archs, queue, asked):
    chosen = places_for(sinfo, archs, **queue).gpu.get("gpu")
    assert (chosen and (*chosen.gpu_request, chosen.constraint)) == asked


def test_each_type_of_a_mixed_partition_gets_its_own_check():
    checks = places_for(BY_GRES, [70, 80]).checks
    asked = {arch: queue.gpu_request for arch, (_, queue) in checks.items()}
    assert asked == {70: ("--gres=gpu:v100:1",), 80: ("--gres=gpu:a100:1",)}


def test_a_real_mixed_partition_gives_the_type_that_suits_and_the_time_asked_for(lab, admin):
    partition = admin.partition("Nodes=gpua001,gpub001")
    lab.use_fake_gpus()
    options = ("--arch", "a40", "--partition", partition, "--time", "7m", "--force")
    done = lab.json("submit", lab.origin.url, *options)
    assert done["state"] == "installed" and done["gpu_checked"]
    ran = lab.slurm("squeue", "-h", "-t", "all", "-j", *done["jobs"], "-o", "%P %N %l")
    assert ran.split() == [partition, "gpub001", "7:00"]


def test_time_sets_the_jobs_that_compile_or_check_and_beats_the_site_file():
    write(Home.from_environment().config[0] / "user.yaml", "options: --time=5\nqueues: {cpu: {time: 3h}}")
    times = {name: job["time"] for name, job in jobs("delta", "split", time=5400).items()}
    assert times.pop("install") == "5" and set(times.values()) == {"01:30:00"}


def test_time_passes_over_a_queue_that_is_too_short_and_is_refused_past_the_longest():
    assert jobs("lonestar6", time=3 * 3600)["build"]["partition"] == "gpu-a100"
    with pytest.raises(InputError, match="02:00:00 that the queue 'gpu-a100-dev' allows"):
        jobs("lonestar6", time=3 * 3600, partition="gpu-a100-dev")
    with pytest.raises(InputError, match="--time 3-00:00:00 is longer"):
        jobs("lonestar6", time=72 * 3600)


def test_a_job_that_runs_past_the_time_asked_for_gets_no_more(lab):
    run = lab.paused("--time", "10m")
    lab.slurm("scontrol", "update", f"JobId={run['jobs'][0]}", "EndTime=now+1")
    assert verdict(lab.ending(run)) == ("failed", "time-limit") and len(lab.jobs_of(run)) == 1
