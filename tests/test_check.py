"""A package that is reported as installed works in its env, and the report claims no more than was seen."""

import shutil

import pytest

from orchestrator.payload.base import fatbin
from tests.beds import libraries, pretend, stacks
from tests.beds.machine import PROJECT, sh
from tests.beds.researcher import NO_GPU, contents, site_packages
from tests.faults.envs import wheel

# Each registers itself once in a process, as torch's operators do.
TWIN = """\
#include <stdlib.h>
__attribute__((constructor)) static void add(void) { if (getenv("REGISTERED")) abort(); putenv("REGISTERED=1"); }
"""
BINDINGS = """\
#include <torch/extension.h>
void fill(float* values, int count);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("twice", [](const at::Tensor& values) { return values * 2; });
    module.def("fill", [](at::Tensor values) { fill(values.data_ptr<float>(), values.numel()); });
}
"""
KERNEL = (
    "__global__ void k(float* v) { v[threadIdx.x] = 1; }\nvoid fill(float* v, int n) { k<<<1, n>>>(v); }\n"
)


def with_extension(origin, name, source, *linked):
    origin.commit({f"{name}.c": source})
    origin.edit(
        "setup.py",
        "ext_modules=[",
        f'ext_modules=[Extension("tinykernel.{name}", ["{name}.c"], libraries={[*linked, "stdc++", "cudart"]}), ',
    )


def refused(person, *request, **options):
    before = contents(person.env)
    document = person.json("submit", *request, status=1, **options)
    assert contents(person.env) == before
    return document


def test_libraries_that_cannot_share_a_process_pass(user):
    origin = user.repository()
    for name in ("cpu", "cuda"):
        with_extension(origin, name, TWIN)
    assert user.json("submit", origin.url, *NO_GPU)["state"] == "installed"


def test_a_library_that_the_package_never_loads_must_still_resolve_even_without_a_driver(user):
    origin = user.repository()
    source = "int cuInit(int), missing(void);\nint call(void) { return cuInit(0) + missing(); }\n"
    with_extension(origin, "extra", source, "cuda")
    refused(user, origin.url, *NO_GPU)
    assert "undefined symbol: missing" in user.run("logs").stdout
    origin.commit({"extra.c": source + "int missing(void) { return 0; }\n"})
    user.run("submit", origin.url, *NO_GPU)


def test_a_wheel_finds_a_library_from_a_module_with_no_variable_set(user):
    folder = user.write("module/outer.c", "int outer(void) { return 42; }\n").parent
    sh("gcc", "-shared", "-fPIC", "outer.c", "-o", "libouter.so", cwd=folder)
    origin = user.repository()
    origin.commit({"native.c": "int outer(void);\nint answer(void) { return outer(); }\n"})
    origin.edit("setup.py", 'libraries=["', 'libraries=["outer", "')
    user.site(f"stacks: {{name: a, env: {{LIBRARY_PATH: {folder}, LD_LIBRARY_PATH: {folder}}}}}")
    assert user.json("submit", origin.url, *NO_GPU)["run_time"] == []
    assert user.edition() == 1

    # Opened by name, it can only be found through the variable, and then the user is told so.
    sh("gcc", "-shared", "-fPIC", "outer.c", "-o", "libplugin.so", cwd=folder)
    origin.edit("tinykernel/__init__.py", "EDITION", "ctypes.CDLL('libplugin.so')\nEDITION")
    assert f"export LD_LIBRARY_PATH={folder}" in user.json("submit", origin.url, *NO_GPU)["run_time"]


def test_a_store_hit_is_imported_in_its_own_env_and_a_copy_that_shadows_it_is_named(user):
    origin = user.repository()
    origin.edit("tinykernel/__init__.py", "import glob", "import glob, undeclared")
    user.write(site_packages(user.env) / "undeclared.py", "")
    user.run("submit", origin.url, *NO_GPU)

    user.env = user.new_env("other")
    assert refused(user, origin.url, *NO_GPU)["cached"]
    assert "No module named 'undeclared'" in user.run("logs").stdout
    user.write(site_packages(user.env) / "undeclared.py", "")
    copy = user.write("elsewhere/tinykernel/__init__.py", "")
    shadowed = refused(user, origin.url, *NO_GPU, env={"PYTHONPATH": copy.parents[1]})
    assert shadowed["cause"] == "install-shadowed" and str(copy) in shadowed["summary"]
    assert (
        "in this folder Python imports tinykernel"
        in user.run("submit", ".", *NO_GPU, cwd=origin.folder).stdout
    )


def test_a_package_that_breaks_the_import_of_torch_is_refused(user):
    torch = pretend.torch(user.env) / "__init__.py"
    optional = "try:\n    from plugin import register\nexcept ImportError:\n    pass\nelse:\n    register()\n"
    torch.write_text(torch.read_text() + optional)
    origin = user.repository()
    origin.edit("setup.py", "import os", "import os, torch")
    # The package and its plug-in both import. Only torch no longer would.
    origin.commit({"extra/__init__.py": "def register():\n    raise RuntimeError('it breaks torch')\n"})
    origin.edit("setup.py", "packages=[", 'package_dir={"plugin": "extra"}, packages=["plugin", ')
    assert refused(user, origin.url, *NO_GPU)["cause"] == "check-failed"
    assert "it breaks torch" in user.run("logs").stdout


def test_a_module_that_only_the_old_version_has_does_not_pass_the_check(user):
    for version, modules in ((1, ["package", "gone"]), (2, ["package"])):
        user.write(
            "package/setup.py",
            f"import setuptools as s\ns.setup(name='package', version='{version}', py_modules={modules})",
        )
        user.write("package/package.py", "import gone")
        user.write("package/gone.py", "")
        done = user.json("submit", "./package", status=version - 1)
    assert "only the old version has" in done["summary"]


def test_a_package_whose_pth_file_imports_it_at_every_start_can_be_replaced(user):
    for version in (1, 2):
        members = {"hook/__init__.py": f"VERSION = {version}", "hook.pth": "import hook\n"}
        check = f"python -c 'import hook; assert hook.VERSION == {version}'"
        user.run("submit", wheel(user.folder, "hook", version, members), "--check", check, "--no-gpu-check")
    assert user.python("import hook; print(hook.VERSION)").strip() == "2"


MODULE = """\
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "any", 0, -1};
PyMODINIT_FUNC PyInit_%s(void) { return %s; }
"""
SOUND = "PyModule_Create(&definition)"


def write_package(user, extension, source, packages):
    """Write a distribution named pointops, with one C extension and the given `__init__.py` files."""
    shutil.rmtree(user.folder / "ops", ignore_errors=True)
    user.write("ops/module.c", source)
    for name, text in packages.items():
        user.write(f"ops/{name}/__init__.py", text)
    user.write(
        "ops/setup.py",
        "from setuptools import Extension, find_packages, setup\n"
        f"setup(name='pointops', packages=find_packages(), ext_modules=[Extension('{extension}', ['module.c'])])\n",
    )
    return "./ops"


HIDES_THE_ERROR = "try:\n    from . import _C\nexcept ImportError:\n    pass\n"
BROKEN = {
    "renamed": ("pointops_cuda", MODULE % ("old_name", SOUND), {}, "PyInit_pointops_cuda"),
    "fails to start": (
        "pointops_cuda",
        MODULE % ("pointops_cuda", 'PyErr_Format(PyExc_RuntimeError, "ops_cuda is too old")'),
        {"pointops": ""},
        "ops_cuda is too old",
    ),
    "renamed inside": ("pointops._C", MODULE % ("old", SOUND), {"pointops": HIDES_THE_ERROR}, "PyInit__C"),
    "a second package is broken": (
        "pointops",
        MODULE % ("pointops", SOUND),
        {"layers": "from pointops import gone"},
        "lacks gone",
    ),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_module_that_cannot_be_imported_is_refused_without_a_word_about_gpus(user, case):
    *package, error = BROKEN[case]
    failed = refused(user, write_package(user, *package), *NO_GPU)
    cause = "dependency-too-new" if "lacks" in error else "check-failed"
    assert failed["cause"] == cause and error in failed["summary"]
    assert "gpu" not in failed["fix"].lower()


def test_stray_packages_are_named_and_do_not_stop_the_install(user):
    strays = {
        "upper": "from ..lower import kernel",
        "lower": "import pointops",
        "tools": "import the_project",
    }
    said = user.run("submit", write_package(user, "pointops", MODULE % ("pointops", SOUND), strays)).stdout
    assert "it imports" in said and "also installs lower" not in said
    assert "also installs upper, which does not import" in said and "also installs tools" in said
    assert user.python("import pointops; print(pointops.__name__)") == "any"


@pytest.mark.parametrize(
    ("folder", "is_stray"), [("kits/adam", True), ("kits", False), ("trainer/adam", False)]
)
def test_a_broken_package_is_stray_only_in_a_folder_that_is_no_package(user, folder, is_stray):
    members = {
        "trainer.py" if "kits" in folder else "other.py": "",
        f"{folder}/__init__.py": "from .gone import x",
    }
    path = wheel(user.folder, "trainer", 1, members)
    done = user.json("submit", path, "--no-gpu-check", status=0 if is_stray else 1)
    assert is_stray or "gone" in done["summary"]
    assert (user.shell(user.env / "bin/python", "-c", "import trainer").returncode == 0) == is_stray


def test_only_a_missing_module_makes_such_a_package_stray(user):
    members = {"trainer.py": "", "kits/adam/__init__.py": "raise ValueError('numpy.dtype size changed')"}
    failed = user.json("submit", wheel(user.folder, "trainer", 1, members), "--no-gpu-check", status=1)
    assert "size changed" in failed["summary"]


def test_a_package_that_parses_the_command_line_sees_none_of_the_checks(user):
    path = wheel(
        user.folder, "flags", 1, {"flags.py": "import argparse\nargparse.ArgumentParser().parse_args()"}
    )
    user.run("submit", path, "--no-gpu-check")
    assert user.python("import flags; print(flags.__name__)") == "flags"


def test_many_packages_are_imported_a_few_at_a_time(user):
    code = f"""
import os, time
mark = os.path.join({str(user.folder / "running")!r}, __name__)
os.mkdir(mark)
time.sleep(0.3)
at_once = len(os.listdir(os.path.dirname(mark)))
os.rmdir(mark)
assert at_once <= 4, at_once
"""
    (user.folder / "running").mkdir()
    paths = [wheel(user.folder, f"part{number}", 1, {f"part{number}.py": code}) for number in range(12)]
    done = user.json("submit", *paths, "--no-gpu-check")
    assert len(done["packages"]) == 12


def test_a_recipe_can_say_what_to_import(user):
    folder = write_package(user, "kernels", MODULE % ("kernels", SOUND), {"tools": "import the_project"})
    failed = refused(user, folder)
    assert failed["cause"] == "import-undeclared" and "`imports`" in failed["fix"]
    recipe = user.write("pointops.yaml", "imports: [kernels]\narchitectures: {compiled: no}\n")
    assert "it imports" in user.run("submit", folder, "--recipe", recipe, *NO_GPU).stdout


def test_a_library_that_is_opened_by_its_path_need_not_be_a_module(user):
    opens = "import ctypes, glob\nctypes.CDLL(glob.glob(__path__[0] + '/../operators*.so')[0])\n"
    folder = write_package(user, "operators", MODULE % ("placeholder", "NULL"), {"pointops": opens})
    assert "it imports" in user.run("submit", folder).stdout
    said = user.run("submit", write_package(user, "operators", "int answer;\n", {})).stdout
    assert "its libraries load" in said and "it imports" not in said


@pytest.mark.parametrize("options", [[], ["-lineinfo", "-Xptxas=-O1"]])
def test_the_architectures_of_a_concatenated_fat_binary_are_read(tmp_path, options):
    (tmp_path / "kernel.cu").write_text(KERNEL)
    codes = ["80,code=sm_80", "86,code=sm_86", "90a,code=sm_90a", "75,code=compute_75", "89,code=compute_89"]
    targets = [f"-gencode=arch=compute_{code}" for code in codes]
    sh(libraries.nvcc_13_5(), "--concat", *options, *targets, "-c", "kernel.cu", cwd=tmp_path)
    assert fatbin.architectures(tmp_path / "kernel.o") == {80, 86, 90}


def test_a_package_that_concatenates_its_gpu_code_is_installed(user):
    origin = user.repository()
    origin.edit("setup.py", '["nvcc", "-c"', '["nvcc", "--concat", "-c"')
    user.site(f"stacks: {{name: newest, cuda_home: {libraries.nvcc_13_5().parents[1]}}}")
    assert user.json("submit", origin.url, "--arch", "80,86", "--no-gpu-check")["state"] == "installed"
    assert "the wheel holds sm_80, sm_86" in user.run("logs").stdout


def test_a_vendored_library_does_not_count_as_the_packages_gpu_code(user):
    origin = user.repository()
    sh(
        "nvcc",
        "-shared",
        "-Xcompiler=-fPIC",
        "-arch=sm_86",
        "kernel.cu",
        "-o",
        "tinykernel/vendor.so",
        cwd=origin.folder,
    )
    origin.edit("setup.py", 'cmdclass={"build_ext": BuildWithNvcc}', 'package_data={"tinykernel": ["*.so"]}')
    assert refused(user, origin.url, *NO_GPU)["cause"] == "built-without-cuda"


def test_on_a_gpu_the_code_is_loaded_and_the_users_command_decides(researcher):
    researcher.use_fake_gpus()
    origin = researcher.repository()
    not_loading = refused(researcher, origin.url, env={"FAKE_GPU_REFUSES_CODE": "1"})
    assert "does not load on Fake A40" in not_loading["summary"]

    # From the source folder, whose own copy of the package has no library.
    test = "python -c 'import os, tinykernel; assert os.environ[\"SLURM_JOB_ID\"] and tinykernel.native.answer() == {}'"
    failed = refused(researcher, origin.url, "--check", test.format(41), cwd=origin.folder)
    assert (failed["cause"], failed["cached"]) == ("check-failed", True)
    done = researcher.run("submit", origin.url, "--check", test.format(42), cwd=origin.folder).stdout
    assert (
        "its GPU code loads on Fake A40, and the test passed, but none of its kernels was seen to run" in done
    )
    assert "module load" not in done


def test_a_check_on_one_gpu_type_does_not_count_for_another(researcher):
    researcher.use_fake_gpus()
    url = researcher.repository().url
    researcher.run("submit", url, "--arch", "80,86", "--partition", "gpuA40x4")

    researcher.env = researcher.new_env("unchecked")
    unchecked = researcher.json("submit", url, "--arch", "80", "--no-gpu-check")
    assert (unchecked["cached"], unchecked["gpu_checked"]) == (True, False)

    # The site's first queue has A40s, which could run this code too.
    researcher.env = researcher.new_env("a100")
    said = researcher.run("submit", url, "--arch", "80").stdout
    assert "its GPU code loads on Fake A100," in said and "A40" not in said

    researcher.env = researcher.new_env("again")
    again = researcher.json("submit", url, "--partition", "gpuA100x4")
    assert (again["jobs"], again["gpu_checked"]) == ([], True)


OPT_IN = """\
import os, setuptools
legacy = [setuptools.Extension("solver._old", ["src/old.cu"])] if os.environ.get("LEGACY") else []
setuptools.setup(name="solver", version="1.0", packages=["solver"], ext_modules=legacy)
"""
FALLS_BACK = OPT_IN.replace('os.environ.get("LEGACY")', 'os.path.exists("/dev/nvidia-absent")')


def test_unused_cuda_files_are_accepted_only_with_proof_that_they_are_meant_to_be(user):
    user.write("solver-1.0/src/old.cu", KERNEL)
    user.write("solver-1.0/solver/__init__.py", "")
    user.write("solver-1.0/setup.py", FALLS_BACK)
    assert "its build compiles none" in user.run("submit", "./solver-1.0", *NO_GPU, status=1).stdout

    user.write("solver-1.0/setup.py", OPT_IN)
    index = user.folder / "index"
    shutil.make_archive(index / "solver-1.0", "gztar", user.folder, "solver-1.0")
    pure = wheel(index, "solver", "1.0", {"solver/__init__.py": ""})
    compiled = shutil.copy(pure, index / "solver-1.0-cp38-cp38-win32.whl")
    user.variables.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(index))
    from_source = ("submit", "solver", "--force", *NO_GPU)
    assert "its build compiles none" in user.run(*from_source, status=1).stdout
    compiled.unlink()
    assert user.json(*from_source)["state"] == "installed"

    user.write(
        "solver-1.0/setup.py", "import setuptools\nsetuptools.setup(name='solver', packages=['solver'])"
    )
    assert user.json("submit", "./solver-1.0")["state"] == "installed"


def test_a_real_pybind11_torch_extension_is_built_and_works(user):
    user.env = user.new_env("torch", torch=True)
    user.write("ops/bindings.cpp", BINDINGS)
    user.write("ops/kernel.cu", KERNEL)
    user.write(
        "ops/setup.py",
        "import os, torch.utils.cpp_extension as cpp, setuptools\n"
        "extension = cpp.CUDAExtension('ops', ['bindings.cpp', 'kernel.cu'], extra_compile_args=['-O0'])\n"
        "setuptools.setup(name='ops', ext_modules=[extension], cmdclass={'build_ext': cpp.BuildExtension})\n",
    )
    user.run("submit", "./ops", *NO_GPU)
    assert user.python("import torch, ops; print(ops.twice(torch.tensor([1, 2])).tolist())") == "[2, 4]"


ON_THE_CPU = """
import runpy, sys, types, torch
rand = torch.rand
torch.rand = lambda *size, device: rand(*size)
torch.cuda.get_device_capability = lambda: (8, 6)

class Model(torch.nn.Module):
    def __init__(self, *_):
        super().__init__()
        self.params = torch.nn.Parameter(torch.zeros(3, 32))

    def forward(self, points):
        if IGNORES_INPUT:
            return self.params[:, 0].expand_as(points)
        return 2 * self.params[torch.arange(3), (32 * points).long()]

def check(ignores_input):
    global IGNORES_INPUT
    IGNORES_INPUT = ignores_input
    # Before 1.6 the extension's name held no architecture.
    modules = types.SimpleNamespace(_C=types.ModuleType("tinycudann_bindings._C"))
    sys.modules["tinycudann"] = types.SimpleNamespace(modules=modules, NetworkWithInputEncoding=Model)
    try:
        runpy.run_path(sys.argv[1])
    except AssertionError as error:
        return str(error)

print([check(False), check(True)])
"""


def test_tiny_cuda_nns_check_fails_a_model_that_ignores_its_input():
    said = sh(
        stacks.torch_env() / "bin/python", "-c", ON_THE_CPU, PROJECT / "recipes/tiny-cuda-nn.py", cwd="/"
    )
    assert said.endswith("[None, 'the model did not learn from its input']\n")
