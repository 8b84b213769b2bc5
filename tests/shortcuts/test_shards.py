"""A file's shards make what the whole file makes, or else they are refused."""

import contextlib
import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.payload.base import fatbin
from orchestrator.payload.launcher import slots
from orchestrator.payload.launcher.shortcuts import main as shortcuts
from orchestrator.payload.launcher.shortcuts import nvcc_steps, ways
from orchestrator.payload.launcher.shortcuts.shards.instantiations import Instantiations
from orchestrator.payload.launcher.shortcuts.shards.sharding import Race
from orchestrator.payload.records.settings import Settings
from tests.beds import stacks
from tests.beds.cubins import machine_code
from tests.beds.machine import require, sh, wait_for

TEMPLATES = """
#include <iostream>
template <int N> __global__ void scale(float* out) { out[threadIdx.x] *= N; ON_THE_GPU }
inline int next_call() { static int calls; return ++calls; }
template <int N> int start(float* out) {
  if (out) { scale<N><<<1, 1>>>(out); ON_THE_HOST }
  std::cout << N << ":" << next_call() << " ";
  return 0;
}
#define INSTANTIATE(N) template int start<N>(float*);
INSTANTIATE(2) INSTANTIATE(3) INSTANTIATE(4)
"""
PROGRAM = """
template <int N> int start(float*);
int main() { start<2>(nullptr); start<3>(nullptr); start<4>(nullptr); }
"""


def source(before="", on_the_gpu="", on_the_host="", after=""):
    return before + TEMPLATES.replace("ON_THE_GPU", on_the_gpu).replace("ON_THE_HOST", on_the_host) + after


def held_back(plan):
    """Return the plan with a cicc that waits for the file `go`, as a slow one would."""
    waiting = """sh -c 'until [ -e go ]; do sleep 0.1; done; exec "$@"' sh"""

    def slow(step):
        return step._replace(line=f"{waiting} {step.line}") if step.kind == "cicc" else step

    return plan._replace(chains=[list(map(slow, chain)) for chain in plan.chains])


def kernels_in(cubins):
    return sorted(kernel for cubin in cubins for kernel in machine_code(cubin))


class Bed:
    def __init__(self, folder):
        self.folder = folder
        self.idle = slots.IdleSlots(f"test-{uuid.uuid4()}", 4)
        self.command = [require("nvcc"), "-arch=sm_86", "-O2", "-c", "kernel.cu", "-o", "kernel.o"]

    def race(self, text, is_slow=True):
        (self.folder / "kernel.cu").write_text(text)
        (self.folder / "steps").mkdir()
        steps = str(self.folder / "steps")
        plan = nvcc_steps.plan(self.command, steps)
        whole = nvcc_steps.Replay(held_back(plan) if is_slow else plan, "_an_id", None)
        return Race(whole, self.command, "g++", steps, self.idle)

    def finished(self, race):
        """Run the race. The whole file goes on only once the shards are refused."""
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(race.run, workers=3)
            try:
                wait_for(lambda: race.objection or running.done(), seconds=240)
            finally:
                (self.folder / "go").touch()
        assert running.result(), race.messages
        return race

    def output_of_program(self):
        (self.folder / "main.cpp").write_text(PROGRAM)
        sh(require("nvcc"), "main.cpp", "kernel.o", "-o", "main")
        return sh("./main")


@pytest.fixture
def bed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bed(tmp_path)


@pytest.mark.parametrize("cuda", ["installed", pytest.param("11", marks=pytest.mark.slow)])
def test_shards_make_the_same_kernels_and_the_same_program(bed, tmp_path, cuda):
    bed.command[1:2] = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_86,code=sm_86"]
    if cuda == "11":
        toolkit, compiler = stacks.cuda11_toolkit()
        bed.command[:1] = [str(toolkit / "bin/nvcc"), "-ccbin", str(compiler)]
    assert bed.finished(bed.race(source())).is_sharded
    made = [fatbin.architectures_in(each) for each in fatbin.containers(tmp_path / "kernel.o")]
    assert made == [{80, 86}] * 3
    assert bed.output_of_program() == "2:1 3:2 4:3 "

    sh(*bed.command, "--keep")
    by_nvcc = kernels_in(tmp_path.glob("*.cubin"))
    assert len(by_nvcc) == 6 and kernels_in(tmp_path.glob("steps/shard-*/*.cubin")) == by_nvcc


# The shards of each of these compile and link with no error.
REFUSED = {
    "static variable": (
        source("static int count;", on_the_host="out[0] = ++count;"),
        "it has the variable _ZL5count",
    ),
    "initializer": (
        source("void enroll(); namespace { struct Once { Once() { enroll(); } } once; }"),
        "it has code that runs when the library is loaded",
    ),
    "GPU variable": (
        source("__device__ inline int& seen() { static int count; return count; }", "seen()++;"),
        "its kernels use the variable",
    ),
    "shared kernel": (
        source(on_the_host="scale<0><<<1, 1>>>(out);"),
        "several shards would have the kernel _Z5scaleILi0EE",
    ),
}
REFUSED_TOO = {
    "constant memory": (source("__constant__ float by;", "out[0] = by;"), "it has the variable"),
    "thread's variable": (
        source("static thread_local int count;", on_the_host="out[0] = ++count;"),
        "it has the variable _ZL5count",
    ),
    "static function's variable": (
        source("static int more() { static int count; return ++count; }", on_the_host="out[0] = more();"),
        "it has the variable _ZZL4morevE5count",
    ),
    "destructor": (
        source("void leave(); __attribute__((destructor)) static void last() { leave(); }"),
        "it has code that runs when the library is loaded",
    ),
    "static kernel": (
        source("static __global__ void clear(float* out) { *out = 0; }", on_the_host="clear<<<1, 1>>>(out);"),
        "several shards would have the kernel",
    ),
    "GPU function": (
        source("static __device__ __noinline__ float half(float x) { return x / 2; }", "*out = half(*out);"),
        "is not inlined",
    ),
    "string literal": (
        source(on_the_gpu='*out = "abcdefghijk"[blockIdx.x];'),
        "its kernels use the variable",
    ),
    "printf": (source(on_the_gpu='printf("%d", N);'), "the GPU function vprintf is not inlined"),
    "plain function": (source("int plain() { return 1; }"), "it defines _Z5plainv, which is no template"),
    "host only": (
        source(after="#ifndef __CUDA_ARCH__\ntemplate struct std::less<char>;\n#endif\n"),
        "its instantiations differ",
    ),
}


@pytest.mark.parametrize(
    "case", [*REFUSED, *(pytest.param(name, marks=pytest.mark.slow) for name in REFUSED_TOO)]
)
def test_a_file_whose_shards_could_differ_from_it_is_compiled_whole(bed, tmp_path, case):
    text, reason = {**REFUSED, **REFUSED_TOO}[case]
    race = bed.finished(bed.race(text))
    assert not race.is_sharded and reason in race.objection
    assert len(list(fatbin.containers(tmp_path / "kernel.o"))) == 1


def test_no_shard_starts_while_the_cores_are_busy(bed, tmp_path):
    with slots.one_of(*bed.idle), slots.one_of(*bed.idle):
        assert bed.race(source(), is_slow=False).run(workers=2)
    assert not list(tmp_path.glob("steps/shard-*"))


def test_shards_are_stopped_when_the_whole_file_wins(bed, tmp_path, monkeypatch):
    race, plan = bed.race(source()), nvcc_steps.plan
    stuck = nvcc_steps.Step("compile", "sh -c 'touch go; exec sleep 900'", [])
    monkeypatch.setattr(nvcc_steps, "plan", lambda *arguments: plan(*arguments)._replace(last=[stuck]))
    assert race.run(workers=2) and not race.is_sharded and not race.objection
    assert bed.idle.available() == 4 and bed.output_of_program() == "2:1 3:2 4:3 "


def test_an_error_is_told_once_as_nvcc_tells_it(bed):
    race = bed.race(source(on_the_host="undefined();"), is_slow=False)
    assert not race.run(workers=1)
    assert race.messages == subprocess.run(bed.command, capture_output=True).stderr


@pytest.mark.parametrize(
    ("text", "way"), [(source(), "overlapped+sharded"), (source("int plain() { return 1; }"), "overlapped")]
)
@pytest.mark.slow
def test_the_record_and_the_list_of_headers_hold_whichever_wins(bed, tmp_path, monkeypatch, text, way):
    given = {"work": str(tmp_path), "log": str(tmp_path / "log"), "nvcc": bed.command[0], "cxx": "g++"}
    settings = Settings(**{**dict.fromkeys(Settings._fields), **given})
    settings._replace(slots=4, slot_name=bed.idle.name).write()
    (tmp_path / "tmp").mkdir()
    (tmp_path / "kernel.cu").write_text('#include "kernel.h"\n')
    (tmp_path / "kernel.h").write_text(text)
    taken, plan, try_shards = ways.Shortcuts(lean=False, workers=2), nvcc_steps.plan, Race._try_shards

    def then_go_on(race):
        with contextlib.ExitStack() as afterwards:
            afterwards.callback((tmp_path / "go").touch)
            return try_shards(race)

    def slow_if_whole(command, folder):
        return plan(command, folder) if "shard-" in folder else held_back(plan(command, folder))

    monkeypatch.setattr(os, "environ", {**os.environ, **taken.as_variables()})
    monkeypatch.setattr(nvcc_steps, "plan", slow_if_whole)
    monkeypatch.setattr(Race, "_try_shards", then_go_on)
    assert shortcuts.main(["shortcuts", str(tmp_path), *bed.command, "-MD", "-MF", "kernel.d"]) == 0
    assert taken.way(ways.sharded_mark(settings, bed.command).exists()) == way
    assert "kernel.h" in (tmp_path / "kernel.d").read_text()
    reasons = [path.read_text() for path in tmp_path.glob("kernel.cu.shortcuts.txt")]
    assert ["is no template" in each for each in reasons] == ([] if "sharded" in way else [True])
    assert bed.output_of_program() == "2:1 3:2 4:3 "


def test_only_explicit_instantiations_are_shared_out():
    common = """
template <class T> void f(T x) { x.template get<1>(); typename T::template Of<1> y; puts("; template x;"); }
template <> void f<char>(char);
extern template void f<long>(long);
"""
    text = common + "template void f<int>(int);\nnamespace n { template\nclass Box<int>; }\n"
    found = Instantiations(text)
    assert [" ".join(each) for each in found.statements] == [
        "template void f<int>(int);",
        "template class Box<int>;",
    ]
    assert found.text_with(range(2)) == text
    assert found.text_with(range(1)) == common + "template void f<int>(int);\nnamespace n { \n }\n"
