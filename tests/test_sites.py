"""Each shipped site's rendered jobs obey that site's rules."""

import shlex
import subprocess

import pytest

from orchestrator.config import catalog
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.model.facts import Cluster, Compiler, EnvFacts, Facts, Machine, Toolchain, Toolkit, Torch
from orchestrator.model.findings import has_error
from orchestrator.model.graph import Edge, Graph, Reason, SourceBuild
from orchestrator.model.project import Project
from orchestrator.model.source import Source, Submodule
from orchestrator.payload.records.spec import Tools
from orchestrator.planning import stages, targets
from orchestrator.planning.conditions import holds
from orchestrator.planning.planner import make_plans
from orchestrator.probe.modules import stacks_from_modules
from orchestrator.runs.scripts import Scripts, write_question
from orchestrator.store.keys import variant_of
from tests.beds.machine import PROJECT, require

CLUSTERS = sorted(path.stem for path in (PROJECT / "site-configs").glob("*.yaml") if path.stem != "local")


def toolchain(site, cuda="12.8.1"):
    return Toolchain(
        stack=site.stacks[0],
        toolkit=Toolkit(nvcc="/sw/bin/nvcc", version=cuda, archs=(70, 80, 86, 89, 90), max_gcc=14),
        compiler=Compiler(cc="/sw/bin/gcc", cxx="/sw/bin/g++", version="11.2.0"),
    )


def planned(name, placement="single", **more):
    return all_plans(name, placement, **more)[0]


def all_plans(name, placement, accounts=(), copies=1, recipe=None, files=0, **request):
    """The plans for tiny-cuda-nn at a site, or for several `copies` of it under other names."""
    home = Home.from_environment()
    site = catalog.find_site(home, name)
    recipe = catalog.find_recipe(home, "tiny-cuda-nn").model_copy(update=recipe)
    source = Source(
        origin="origin",
        identity="a" * 40,
        revision="a",
        mirror="/mirrors/a.git",
        submodules=(Submodule(name="dependencies/fmt", mirror="/mirrors/fmt.git"),),
        has_cuda_files=True,
        texts={"setup.py": "return 120"},
    )
    request = Request(placement=placement, **request)
    project = Project(recipe=recipe, source=source, uses_torch=True, source_files=files)
    paths = {"python": "/env/bin/python", "prefix": "/env", "site_packages": "/env/lib"}
    torch = Torch(version="2.8.0", cuda="12.8", folder="/env/lib/torch", identity="2.8.0 abc")
    facts = Facts(
        run="id",
        time=0,
        env=EnvFacts(
            **paths, version="3.9", abi="abi", is_private=True, libstdcxx="", torch=torch, packages={}
        ),
        machine=Machine(cpu="x86_64", glibc="2.28"),
        cluster=Cluster(accounts=accounts),
        toolchain=toolchain(site),
        tools=Tools("nvcc", "gcc", "g++", [], [], 17),
        stub_dirs=("/stubs",),
        store="/store",
    )
    gpus, about_gpus = targets.target_gpus(request, [project], facts, site)
    key, edits, names, about_targets = variant_of(request, project, gpus, facts)
    shared = {
        "request": request,
        "project": project,
        "key": key,
        "edits": edits,
        "targets": names,
        "version": "",
    }
    nodes = [
        SourceBuild(name=f"tcnn{n}", entry=f"/store/tcnn/{n}", check_digest="", overlay="/overlay", **shared)
        for n in range(copies)
    ]
    reason = Reason(asked_by="command-line", requirement="tiny-cuda-nn")
    graph = Graph(
        nodes=nodes, edges=[Edge(package=node.name, needed_to="run", reason=reason) for node in nodes]
    )
    plans, findings = make_plans(request, graph, facts.model_copy(update={"gpus": tuple(gpus)}), site)
    assert not has_error([*about_gpus, *about_targets, *findings]), findings
    return plans


def jobs(name, placement="single", **more):
    """The directives of each job, as {option: value}, with its script under "script"."""
    plan, home, found = planned(name, placement, **more), Home.from_environment(), {}
    for stage, text in Scripts(home, plan, home.runs / "id").jobs().items():
        words = [shlex.split(line)[1] for line in text.splitlines() if line.startswith("#SBATCH")]
        found[stage] = {**dict(word[2:].partition("=")[::2] for word in words), "script": text}
    return found


def every_job(name):
    return [
        job for placement in ("single", "split") for job in jobs(name, placement).values() if "time" in job
    ]


@pytest.mark.parametrize("name", CLUSTERS)
def test_rendered_scripts_pass_shellcheck_and_the_site_names_its_sources(name, tmp_path):
    home = Home.from_environment()
    plans = {"single": planned(name), "array": planned(name, "array"), "several": planned(name, copies=2)}
    for label, plan in plans.items():
        Scripts(home, plan, home.runs / "id").write(tmp_path / label)
    question = write_question(home, plans["single"], {}, tmp_path / "question")
    rendered = [*tmp_path.glob("*/*.sbatch"), tmp_path / "single/shell.sh", question]
    checked = subprocess.run([require("shellcheck"), *rendered], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
    site = catalog.find_site(home, name)
    assert site.sources and site.verified.startswith("20") and site.ssh.host


def test_delta_2022_loads_the_spack_stack_and_costs_one_gpu_share():
    (job,) = jobs("delta-2022", accounts=["bbxx-delta-cpu", "bbxx-delta-gpu"]).values()
    assert (job["partition"], job["gpus-per-node"], job["account"]) == ("gpuA40x4", "1", "bbxx-delta-gpu")
    assert job["script"].index("module reset") < job["script"].index("module load gcc/11.2.0 cuda/11.6.1")
    assert "TCNN_CUDA_ARCHITECTURES='80;86'" in job["script"]
    assert stages.highest_charge(planned("delta-2022").stages[0]) == 0.5


def test_delta_charges_each_kind_of_job_to_its_own_account():
    chain = jobs("delta", "split", accounts=["aaaa-delta-cpu", "bbxx-delta-cpu", "bbxx-delta-gpu"])
    assert {name: job["account"][5:] for name, job in chain.items()} == {
        "build": "delta-cpu",
        **dict.fromkeys(["check-sm_80", "check-sm_86", "check-sm_90"], "delta-gpu"),
        "install": "delta-cpu",
    }
    assert chain["build"]["account"].startswith("bbxx")
    assert list(jobs("delta", "split", accounts=["bbxx-delta-gpu"])) == ["build"]
    with pytest.raises(InputError, match="several GPU accounts"):
        jobs("delta", accounts=["a-delta-gpu", "b-delta-gpu"])


def test_deltaai_submits_one_job_within_the_interactive_limit():
    (job,) = jobs("deltaai", "split", accounts=["bbxx-dtai-gh"]).values()
    assert (job["partition"], job["gpus-per-node"], job["account"]) == (
        "ghx4-interactive",
        "1",
        "bbxx-dtai-gh",
    )
    assert job["time"] <= "02:00:00"


def test_perlmutter_has_32_cores_for_each_gpu_and_installs_on_the_login_node():
    for job in every_job("perlmutter"):
        assert not {"mem", "partition"} & set(job) and "payload install" not in job["script"]
        if job["constraint"] == "gpu":
            assert (job["cpus-per-task"], job["gpus-per-task"], job["qos"]) == ("32", "1", "shared")


def test_narval_takes_no_partition_and_names_the_gpu_and_the_memory():
    for job in every_job("narval"):
        assert "partition" not in job and "mem" in job and 'in "${SLURM_TMPDIR:-}"' in job["script"]
    assert (jobs("narval")["build"]["gpus-per-node"], jobs("narval")["build"]["cpus-per-task"]) == (
        "a100:1",
        "12",
    )
    with pytest.raises(InputError, match="takes no partition"):
        jobs("narval", partition="gpu")


def test_lonestar6_asks_by_partition_alone():
    for job in every_job("lonestar6"):
        assert not {"gres", "mem", "gpus-per-task", "export", "array"} & set(job)
        assert {"nodes", "ntasks", "partition"} <= set(job) and job["time"] <= "02:00:00"


def test_bridges2_names_the_model_in_its_mixed_partition():
    checks = {name: job["gpus"] for name, job in jobs("bridges2", "split").items() if "gpus" in job}
    assert checks == {"check-sm_70": "v100-32:1", "check-sm_89": "l40s-48:1", "check-sm_90": "h100-80:1"}
    assert not any("gres" in job for job in every_job("bridges2"))


def test_expanse_loads_slurm_again_and_uses_its_node_local_folder():
    job = jobs("expanse")["build"]
    assert (job["partition"], job["gpus"], job["cpus-per-task"], job["mem"]) == (
        "gpu-shared",
        "1",
        "10",
        "92G",
    )
    assert "module purge\nmodule load slurm " in job["script"]
    assert '/scratch/"${USER:-}"/job_"${SLURM_JOB_ID:-}"' in job["script"]


def test_della_takes_no_partition():
    assert not any("partition" in job for job in every_job("della"))
    assert (jobs("della")["build"]["gres"], jobs("della")["build"]["constraint"]) == ("gpu:1", "gpu80")


def test_leonardo_stays_within_its_free_queue_and_spreads_over_an_array():
    assert (jobs("leonardo")["build"]["partition"], jobs("leonardo")["build"]["gres"]) == (
        "boost_usr_prod",
        "gpu:1",
    )
    small = jobs("leonardo", "split")["compile"]
    assert (small["partition"], small["cpus-per-task"], small["array"]) == ("lrd_all_serial", "4", "0-1")


@pytest.mark.parametrize(
    ("host", "site"),
    [("dt-login03.delta.ncsa.illinois.edu", "delta"), ("gh-login01.delta.ncsa.illinois.edu", "deltaai")],
)
def test_the_two_deltas_are_told_apart(monkeypatch, host, site):
    monkeypatch.setattr("socket.gethostname", lambda: host)
    assert catalog.choose_site(Home.from_environment(), None).name == site


@pytest.mark.parametrize(
    ("cuda", "ref"), [("13.0.88", "3daa6e5"), ("11.6.112", "b3473c8"), ("10.2.89", "v1.6")]
)
def test_the_recipe_picks_a_revision_for_the_toolchain(cuda, ref):
    plan = planned("delta")
    chosen = next(
        r
        for r in plan.graph.nodes[0].project.recipe.source.revisions
        if holds(r.when, toolchain(plan.site, cuda), None)
    )
    assert chosen.ref.startswith(ref) and chosen.why


def test_an_older_checkout_is_not_asked_for_an_architecture_that_it_would_swap():
    plan = planned("delta")
    tools = plan.toolchain.model_copy(
        update={"toolkit": plan.toolchain.toolkit.model_copy(update={"archs": (90, 120)})}
    )
    machine = Machine(cpu="x86_64", glibc="2.28")
    facts = Facts(run="id", time=0, env=plan.env, machine=machine, toolchain=tools, store="/store")
    gpus = targets.wanted_gpus([], (90, 120))
    for text, expected in (("return 90", [90]), ("return 120", [90, 120])):
        project = plan.graph.nodes[0].project
        source = project.source.model_copy(update={"texts": {"setup.py": text}})
        kept, _ = targets.buildable(
            gpus, project.model_copy(update={"source": source}), facts, required=False
        )
        assert [gpu.arch for gpu in kept] == expected


def test_each_cuda_module_is_paired_with_the_newest_gcc_that_it_accepts():
    stacks = stacks_from_modules(
        ["gcc/10.3.0", "gcc/11.2.0", "gcc/14.2.0", "cuda/11.5.0", "cudatoolkit/25.3_12.8"]
    )
    assert [stack.modules for stack in stacks.values()] == [
        ("load gcc/14.2.0 cudatoolkit/25.3_12.8",),
        ("load gcc/10.3.0 cuda/11.5.0",),
    ]
