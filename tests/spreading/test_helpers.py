"""Helper jobs on real Slurm. Whatever befalls them, the build is the one that a single node makes."""

import json
import shutil

import pytest
from elftools.elf.elffile import ELFFile

from orchestrator.payload.base import fatbin
from tests.beds.machine import exclusively, public_folder, wait_for
from tests.beds.researcher import NO_GPU, site_packages
from tests.faults.lab import Lab, verdict
from tests.slurm.conftest import admin  # noqa: F401
from tests.spreading.packages import like_files, start_jobs_with
from tests.standin import repository as standin

FILES = 4
# Run by setup.py before its first compile. Only helpers go on before the test says so.
BUILD_WAITS = """
import pathlib, time
if "HPCBUILD_HELPER" not in os.environ:
    pathlib.Path(os.environ["FAULT"] + ".reached").write_text(".")
    while not os.path.exists(os.environ["FAULT"] + ".go"):
        time.sleep(0.1)
"""
HELPER_HANGS = BUILD_WAITS + 'else:\n    os.unlink("term.h")\n    os.mkfifo("term.h")\n'
HELPER_READS_OTHERWISE = BUILD_WAITS + 'else:\n    pathlib.Path("term.h").write_text("#define TERM 100")\n'
AFTER_HELPERS_CLAIMS = """
import glob, time
claims = f"RUNS/*/claims/{os.environ['HPCBUILD_BUILD']}-*"
while "HPCBUILD_HELPER" not in os.environ and len(glob.glob(claims)) < len(glob.glob("*.c")):
    time.sleep(0.1)
"""
CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.18)
project(tiny C)
add_library(terms STATIC native.c term1.c)
add_executable(program sample/main.c)
target_link_libraries(program terms)
"""
HOLD_HELPERS = '[[ $* == *help.sbatch ]] && words=(--hold "$@"); real'
AFTER_THE_HELPER = "[[ $SLURM_ARRAY_TASK_ID ]] || until [[ -e help-0.result ]]; do sleep 0.2; done"
# The nodes cannot see a mount of the test's, so each job makes its own. Being full, it has nothing to share.
FULL_DISK = """\
if [[ -z $HAS_FULL_DISK ]]; then
    HAS_FULL_DISK=1 exec unshare --map-root-user --mount bash -ec '
        mount -t tmpfs -o size=4k none "$1"; head -c 4096 /dev/zero >"$1/filler"
        exec unshare --map-user="$2" --map-group="$3" bash -l "$0"' "$0" CACHE "$UID" "$(id -g)"
fi"""


class SpreadLab(Lab):
    def __init__(self, folder, cluster):
        super().__init__(folder, cluster)
        shutil.rmtree(self.origin.folder)
        self.origin = like_files(self, "tinykernel", FILES)

    def spread(self, nodes, code=BUILD_WAITS, *words):
        """A detached run whose own job waits before its first compile."""
        self.half_way(code)
        return self.json(*(words or self.request), "--force", "--detach", "--nodes", str(nodes))

    def helper_states(self, run):
        """Each task's, as Slurm has them."""
        states = self.slurm("squeue", "-h", "-r", "-t", "all", "-j", *run["helpers"], "-o", "%K %T")
        return [line.split()[1] for line in sorted(states.splitlines())]

    def await_helpers(self, run, *states):
        wait_for(lambda: self.helper_states(run) == list(states), 240, f"helpers that are {states}")

    def claims(self, run):
        return list((self.run_folder(run) / "claims").iterdir())

    def machine_code(self):
        (library,) = site_packages(self.env).glob("tinykernel/_native*.so")
        with open(library, "rb") as stream:
            return ELFFile(stream).get_section_by_name(".text").data(), fatbin.checksum(library)


@pytest.fixture(scope="module")
def _lab(cluster):
    folder = public_folder()
    yield SpreadLab(folder, cluster)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def lab(_lab):
    with exclusively("cluster-use", shared=True):
        _lab.begin()
        yield _lab
        _lab.end()
        for folder in ("config/templates", "store", "ccache/measurements"):
            shutil.rmtree(_lab.home / folder, ignore_errors=True)


def test_helpers_on_cpu_nodes_compile_the_same_machine_code_and_store_nothing(lab):
    origin = like_files(lab, "tinykernel", 2, kernels=1, folder="kernels")
    origin.commit(
        {
            "CMakeLists.txt": CMAKE_LISTS,
            "sample/main.c": "int answer(void);\nint main() { return answer(); }\n",
        }
    )
    recipe = lab.write("tinykernel.yaml", "cmake: {keep: {bin: [build/program]}}")
    request = ("submit", origin.url, "--recipe", recipe, *NO_GPU)
    start_jobs_with(lab, "[[ $SLURM_ARRAY_TASK_ID ]] || until [[ -e $FAULT.go ]]; do sleep 0.2; done")
    run = lab.spread(3, "", *request)
    asked = lab.slurm("squeue", "-h", "-r", "-t", "all", "-j", *run["helpers"], "-o", "%P %a %C")
    assert asked.splitlines() == ["cpu test-cpu 2"] * 2
    lab.await_helpers(run, "COMPLETED", "COMPLETED")
    assert len(lab.claims(run)) == 6
    assert lab.env_is_untouched() and not list(lab.home.glob("store/*/*/*.whl"))

    lab.go_on()
    ways = lab.ending(run)["ways"]
    assert list(ways) == ["cached"] and len(ways["cached"]) == 6
    assert not (lab.run_folder(run) / "claims").exists()
    (program,) = lab.home.glob("store/**/bin/program")
    assert lab.shell(program).returncode == 42
    (measured,) = lab.home.glob("ccache/measurements/*.json")
    assert json.loads(measured.read_text())["files"]["kernel0.cu"]["seconds"] > 0
    spread = lab.machine_code()

    lab.run("rollback")
    alone = lab.json(*request, "--no-cmake", "--force", "--nodes", "1")
    assert (alone["helpers"], alone["files"]["from_cache"]) == ([], 0)
    assert lab.machine_code() == spread and all(spread)


def test_helpers_that_are_killed_or_held_or_read_another_header_cost_only_time(lab):
    lab.wrap("sbatch", HOLD_HELPERS)
    run = lab.spread(4, HELPER_HANGS)
    (job,) = run["helpers"]
    lab.await_pause()
    lab.slurm("scontrol", "release", f"{job}_0")
    wait_for(
        lambda: sum(not any(claim.iterdir()) for claim in lab.claims(run)) == 2, 180, "two hung compiles"
    )
    lab.slurm("scancel", "--signal=KILL", "--full", f"{job}_0")
    wait_for(lambda: lab.helper_states(run)[0] not in ("RUNNING", "COMPLETING"), 120, "the helper's end")

    lab.half_way(HELPER_READS_OTHERWISE)
    lab.slurm("scontrol", "release", f"{job}_1")
    wait_for(lambda: lab.helper_states(run)[1:] == ["COMPLETED", "PENDING"], 180, "the second helper")
    assert len(lab.claims(run)) == FILES

    lab.go_on()
    # No hpcbuild command is running, so it is the build's job that cancels the held one.
    wait_for(lambda: lab.helper_states(run)[2] == "CANCELLED", 240, "the held helper's end")
    done = lab.ending(run)
    assert (
        done["state"] == "installed" and done["files"]["from_cache"] <= 1
    )  # Only native.c lacks the header.


def test_with_the_cache_on_a_full_disk_a_helper_stops_and_the_build_goes_on(lab):
    (lab.home / "ccache").mkdir(exist_ok=True)
    start_jobs_with(lab, FULL_DISK.replace("CACHE", str(lab.home / "ccache")))
    run = lab.spread(2)
    lab.await_helpers(run, "COMPLETED")
    assert "did not get into the compiler cache" in (lab.run_folder(run) / "help-0.log").read_text()
    assert 0 < len(lab.claims(run)) <= 2
    lab.go_on()
    assert lab.ending(run)["files"] == {"done": FILES, "total": FILES, "from_cache": 0}


def test_a_submit_limit_shrinks_the_array_and_cancel_takes_only_this_runs_helpers(lab, admin):  # noqa: F811
    lab.site(f"options: [--qos={admin.qos('MaxSubmitJobsPerUser=3')}, --hold]")
    first = lab.spread(4)
    assert lab.helper_states(first) == ["PENDING"] and "adds 1 helper on cpu" in first["notes"][0]
    second = lab.spread(4)
    assert second["jobs"] and not second["helpers"] and "no helpers" in second["notes"][0]

    assert lab.json("cancel", second["run"])["state"] == "cancelled"
    assert lab.helper_states(first) == ["PENDING"]
    assert lab.json("cancel", first["run"])["state"] == "cancelled"
    assert lab.helper_states(first) == ["CANCELLED"]


def test_a_retry_gets_new_helpers_and_a_failure_leaves_none_even_if_jobs_cannot_cancel(lab):
    lab.wrap("sbatch", HOLD_HELPERS)
    lab.wrap("scancel", "[[ $SLURM_JOB_ID ]] && exit 1; real")
    start_jobs_with(lab, f"PATH={lab.folder}/fault/bin:$PATH")
    run = lab.spread(2, BUILD_WAITS + "raise SystemExit('broken')")
    lab.await_pause()
    lab.slurm("scontrol", "update", f"JobId={run['jobs'][0]}", "EndTime=now+1")
    lab.await_state(run["jobs"][0], "TIMEOUT", 240)
    assert lab.helper_states(run) == ["PENDING"]

    again = lab.json("status", run["run"])
    assert lab.helper_states(run) == ["CANCELLED"] and lab.helper_states(again) == ["PENDING"]
    lab.go_on()
    assert verdict(lab.ending(run))[0] == "failed"
    assert lab.helper_states(again) == ["CANCELLED"]


def test_the_packages_of_one_run_spread_even_if_one_needs_the_other(lab):
    other = like_files(lab, "other", 1)
    other.commit({"pyproject.toml": '[build-system]\nrequires = ["setuptools", "tinykernel"]\n'})
    code = AFTER_HELPERS_CLAIMS.replace("RUNS", str(lab.home / "runs"))
    run = lab.spread(2, code, "submit", lab.origin.url, other.url, *NO_GPU)
    assert "help_0 &\nwait\nhelp_1 &" in (lab.run_folder(run) / "help.sbatch").read_text()
    assert lab.ending(run)["files"]["from_cache"] == FILES + 1
    assert lab.python("import other; print(other.native.answer())") == "42"


@pytest.mark.long
def test_the_stand_in_spreads_its_architectures_and_its_cmake_build(researcher):
    origin = standin.create(researcher.folder / "upstream")
    researcher.env = researcher.new_env("nerf", torch=True)
    researcher.site("queues: {cpu: {cores: 1}}")
    start_jobs_with(researcher, AFTER_THE_HELPER)
    request = (
        "--source",
        origin.url,
        "--arch",
        "80,86",
        "--no-gpu-check",
        "--partition",
        "cpu",
        "--nodes",
        "2",
    )
    done = researcher.json("submit", *request)
    assert done["state"] == "installed" and list(done["ways"]) == ["cached"]
    extensions = sorted((site_packages(researcher.env) / "tinycudann_bindings").glob("*.so"))
    assert [fatbin.architectures(path) for path in extensions] == [{80}, {86}]
    (library,) = researcher.home.glob("store/tiny-cuda-nn/*/**/libtiny-cuda-nn.a")
    assert fatbin.architectures(library) == {80, 86}
