"""What a setup.py learns from torch about the GPU must be true of every GPU that the build is for."""

import pytest

from orchestrator.gpus import COMPATIBILITY, find_model, parse_target
from orchestrator.model.facts import Gpu
from orchestrator.planning.devices import planned_devices

SETUP = """
import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

flags, command = [], BuildExtension
{lines}
extension = CUDAExtension("tuned", ["tuned.cu"], extra_compile_args={{"cxx": [], "nvcc": flags}})
setup(name="tuned", version="1.0", ext_modules=[extension], cmdclass={{"build_ext": command}})
"""
KERNEL = """
#include <Python.h>
__global__ void fill(float* x) { x[threadIdx.x] = VALUE; }
static PyObject* value(PyObject*, PyObject*) { return PyLong_FromLong(VALUE); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS, ""}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tuned", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_tuned() { return PyModule_Create(&definition); }
"""


@pytest.fixture
def submit(user):
    user.env = user.new_env("torch-env", torch=True)
    user.write("tuned/tuned.cu", KERNEL)

    def submit(lines, *options, **more):
        folder = user.write("tuned/setup.py", SETUP.format(lines=lines)).parent
        return user.json("submit", folder, "--no-gpu-check", *options, **more)

    return submit


def facts(name, offered=(), requested=()):
    gpus = [Gpu(name="", arch=arch, spelling=spelling) for spelling, arch in offered]
    devices = planned_devices(gpus, [parse_target(each) for each in requested])
    return [device.properties.get(name) for device in devices]


def test_a_device_has_the_facts_on_which_all_boards_of_its_name_agree():
    sms = "multi_processor_count"
    assert facts(sms, requested=["a100", "A30", "a40+PTX", "a10"]) == [108, 56, 84, 72]
    assert facts(sms, requested=["h100-pcie", "h100_sxm5"]) == [114, 132]
    assert facts(sms, requested=["h100"]) == facts(sms, [("a100_3g.20gb", 80)]) == [None]
    assert facts(sms, [("nvidia_h100_80gb_hbm3", 90), ("a40", 86)], ["h100"]) == [132]
    assert facts(sms, [("a10", 86), ("nvidia_a10", 86), ("a40", 86)], ["86"]) == [72, 84]
    assert facts(sms, requested=["rtx3090", "rtx3090ti"]) == [82, None]
    assert facts(sms, [("a10", 86)], ["80"]) == [108]
    assert facts("total_memory", [("a100", 80), ("a100_80gb", 80)]) == [None, 81050 << 20]
    assert facts("shared_memory_per_block_optin", requested=["80", "86"]) == [163 << 10, 99 << 10]


def test_each_board_is_found_by_its_own_name():
    for model, boards in COMPATIBILITY["boards"].items():
        for board in boards:
            assert find_model(board["name"]) == model
            assert facts("multi_processor_count", requested=[board["name"]]) == [board["sms"]]


def test_a_stored_wheel_serves_only_gpus_that_give_the_same_answers(user, submit):
    lines = """
gpu = torch.cuda.get_device_properties(0)
flags = [f"-DVALUE={gpu.multi_processor_count}"]
"""
    for model, how, sms in [("a40", "built", "84"), ("a10", "built", "72"), ("a6000", "store", "84")]:
        assert submit(lines, "--arch", model)["packages"][0]["how"] == how
        assert user.python("import torch, tuned; print(tuned.value())") == sms


@pytest.mark.parametrize(
    ("lines", "archs"),
    [
        ('flags = ["-DVALUE=" + {(8, 0): "163"}.get(torch.cuda.get_device_capability(), "99")]', "80,86"),
        (
            'open("tuned.h", "w").write(str(torch.cuda.get_device_properties(0).multi_processor_count))',
            "a40,a10",
        ),
        ("name = torch.cuda.get_device_name()\nclass command(BuildExtension): gpu = name", "a40,a10"),
        ("try: torch.cuda.get_device_properties(0).total_memory\nexcept RuntimeError: pass", "a100"),
    ],
    ids=["flag", "file", "own-command", "not-known"],
)
def test_a_build_for_one_of_several_gpus_is_refused_before_any_job(submit, lines, archs):
    findings = submit(lines, "--arch", archs, "--dry-run", status=1)["findings"]
    (error,) = [finding for finding in findings if finding["level"] == "error"]
    assert error["cause"] == "gpu-not-decided" and "--arch" in error["fix"]


def test_answers_that_hold_for_all_gpus_are_given(user, submit):
    lines = """
for name in dir(torch._C._CudaDeviceProperties):
    if not name.startswith("_"):
        values = [getattr(torch.cuda.get_device_properties(i), name) for i in range(torch.cuda.device_count())]
major, minor = torch.cuda.get_device_capability()
print("building for", torch.cuda.get_device_name())
flags = [f"-gencode=arch=compute_{major}{minor},code=sm_{major}{minor}", f"-DVALUE={int(major >= 8)}"]
"""
    submit(lines, "--arch", "a100-sxm4-40gb,a40")
    assert user.python("import torch, tuned; print(tuned.value())") == "1"
