"""Replaying nvcc's steps makes what nvcc makes."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from orchestrator.payload.base import fatbin
from orchestrator.payload.launcher import slots
from orchestrator.payload.launcher.shortcuts import nvcc_steps
from tests.beds import stacks
from tests.beds.machine import require, sh

# The names of a static kernel and of a variable hold the module's id, which host and GPU code must agree on.
KERNEL = """
static __device__ float scale = 2;
namespace { __global__ void fill(float* out) { out[threadIdx.x] *= scale; } }
void start(float* out) { fill<<<1, 1>>>(out); }
"""
# nvcc names a module after its first plain definition, and this has none.
ONLY_TEMPLATES = """
namespace { template <class T> __global__ void fill(T* out) { out[threadIdx.x] *= 2; } }
template <class T> void start(T* out) { fill<<<1, 1>>>(out); }
template void start(float*);
"""
COUNTING = """sh -c 'echo >>ran; exec "$@"' sh"""
TWO_GPUS = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_86,code=[sm_86,compute_86]"]


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steps").mkdir()
    (tmp_path / "kernel.cu").write_text(KERNEL)
    return [require("nvcc"), *TWO_GPUS, "-c", "kernel.cu", "-o", "kernel.o"]


def replay(command, folder, module_id="_an_id"):
    return nvcc_steps.Replay(nvcc_steps.plan(command, str(folder / "steps")), module_id, None)


@pytest.mark.parametrize("source", [KERNEL, ONLY_TEMPLATES], ids=["plain", "templates"])
@pytest.mark.parametrize("cuda", ["installed", "11"])
def test_a_replay_makes_the_same_symbols_and_gpu_code(command, tmp_path, source, cuda):
    def made():
        sh("objcopy", "-O", "binary", "--only-section=.nv_fatbin", "kernel.o", "gpu-code")
        symbols = re.sub(r"tmpxft_\w+-\d+", "", sh("nm", "--format=just-symbols", "kernel.o"))
        return symbols, (tmp_path / "gpu-code").read_bytes()

    if cuda == "11":  # Its GPU front end runs first, and the host's in later releases.
        toolkit, compiler = stacks.cuda11_toolkit()
        command = [str(toolkit / "bin/nvcc"), "-ccbin", str(compiler), *command[1:]]
    (tmp_path / "kernel.cu").write_text(source)
    sh(*command)
    by_nvcc = made()
    module_id = re.search(r"_GLOBAL__N_(\w+)4fill", by_nvcc[0])[1]
    (tmp_path / "kernel.o").unlink()
    assert replay(command, tmp_path, module_id).run(workers=3)
    assert made() == by_nvcc and fatbin.checksum(tmp_path / "kernel.o")


@pytest.mark.parametrize("large_ptx", [0, nvcc_steps.LARGE_PTX], ids=["large", "small"])
def test_ptxas_gets_the_idle_cores_for_a_large_file_and_makes_the_same_code(
    command, tmp_path, monkeypatch, large_ptx
):
    def sections(idle):
        plan = nvcc_steps.plan(command, str(tmp_path / "steps"))
        assert nvcc_steps.Replay(plan, "_an_id", None, idle).run(workers=1)
        with open(plan.chains[-1][-1].files[-1], "rb") as cubin:
            return {section.name: section.data() for section in ELFFile(cubin).iter_sections()}

    monkeypatch.setattr(nvcc_steps, "LARGE_PTX", large_ptx)
    more = (f"__global__ void add{n}(float* out) {{ out[threadIdx.x] += {n}; }}\n" for n in range(8))
    (tmp_path / "kernel.cu").write_text(KERNEL + "".join(more))
    alone, with_threads = sections(None), sections(slots.IdleSlots(f"test-{os.getpid()}", 3))
    options = with_threads.pop(".note.nv.tkinfo")
    assert (b"-split-compile 4" in options) == (large_ptx == 0)
    del alone[".note.nv.tkinfo"]
    assert with_threads == alone and sum(name.startswith(".text.") for name in alone) == 9


def test_a_core_is_idle_only_while_no_file_waits_for_it():
    idle = slots.IdleSlots(f"test-{os.getpid()}", 2)
    with slots.one_of(*idle), contextlib.ExitStack() as held:
        with contextlib.ExitStack() as waiting:
            assert slots.take(waiting, f"{idle.name}-waiting", range(1))
            assert idle.take_share(held) == 0
        assert idle.take_share(held) == 1


@pytest.mark.parametrize("shares", [[15], [7, 7], [5, 4, 4]], ids=str)
def test_the_files_that_have_yet_to_reach_ptxas_share_all_the_idle_cores(shares):
    idle, claims = slots.IdleSlots(f"test-{os.getpid()}", 16), []
    with contextlib.ExitStack() as held:
        for _ in shares:
            held.enter_context(slots.one_of(*idle))
            claims.append(held.enter_context(contextlib.ExitStack()))
            idle.claim(claims[-1])
        for claim, share in zip(claims, shares, strict=True):
            assert idle.take_share(held) == share
            claim.close()


def test_a_replay_leaves_a_share_of_the_idle_cores_to_another_file(command, tmp_path, monkeypatch):
    monkeypatch.setattr(nvcc_steps, "LARGE_PTX", 0)
    idle = slots.IdleSlots(f"test-{os.getpid()}", 8)
    plan = nvcc_steps.plan(command, str(tmp_path / "steps"))
    with contextlib.ExitStack() as other_file:
        idle.claim(other_file)
        assert nvcc_steps.Replay(plan, "_an_id", None, idle).run(workers=1)
        assert idle.take_share(other_file) == 8
    assert b"-split-compile 5" in Path(plan.chains[-1][-1].files[-1]).read_bytes()


def test_no_step_runs_twice_for_a_file_of_templates(command, tmp_path):
    (tmp_path / "kernel.cu").write_text(ONLY_TEMPLATES)
    plan = nvcc_steps.plan(command, str(tmp_path / "steps"))
    counted = [[step._replace(line=f"{COUNTING} {step.line}") for step in chain] for chain in plan.chains]
    assert nvcc_steps.Replay(plan._replace(chains=counted), "_an_id", None).run(workers=3)
    assert len(plan.chains) == 3 and len((tmp_path / "ran").read_text()) == sum(map(len, plan.chains))


def test_two_files_of_one_name_link_as_relocatable_code(command, tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name / "steps").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / name)
        (tmp_path / name / "kernel.cu").write_text(KERNEL.replace("start", name))
        relocatable = [*command, "-rdc=true", "-Xcompiler=-fPIC"]
        assert replay(relocatable, tmp_path / name, nvcc_steps.module_id(relocatable)).run(workers=3)
    sh(command[0], *TWO_GPUS, "-shared", "../first/kernel.o", "kernel.o", "-o", "both.so")
    assert fatbin.architectures(tmp_path / "second/both.so") == {80, 86}


def test_a_step_that_fails_ends_the_replay_with_its_message(command, tmp_path):
    (tmp_path / "kernel.cu").write_text(KERNEL.replace("*= scale", "*= undefined_scale"))
    failing = replay(command, tmp_path)
    assert not failing.run(workers=3) and not (tmp_path / "kernel.o").exists()
    assert b'kernel.cu(3): error: identifier "undefined_scale" is undefined' in failing.messages


def test_a_plan_with_any_step_that_is_not_known_is_refused(command, tmp_path):
    folder = str(tmp_path / "steps")
    asked = subprocess.run(["env", f"TMPDIR={folder}", *command, "--dryrun"], capture_output=True, text=True)
    assert nvcc_steps.read_plan(asked.stderr, folder)
    assert not nvcc_steps.read_plan(asked.stderr.replace("#$ ptxas", "#$ newtool x\n#$ ptxas", 1), folder)
    assert not nvcc_steps.read_plan(asked.stderr.replace("#$ fatbinary", "#$ nvlink"), folder)
    assert not nvcc_steps.read_plan("", folder)
    assert not nvcc_steps.plan([*command, "--no-such-option"], folder)
