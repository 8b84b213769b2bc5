"""`submit -e`: edits show, only the edited file is compiled, and the env's other tools understand the install."""

import itertools
import json
import os
import shutil
import sys
import sysconfig
import zipfile

import pytest

from orchestrator.payload.base.failure import StepError
from orchestrator.payload.install.editable import make_editable
from orchestrator.payload.steps.checkout import with_own_paths
from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, contents, site_packages
from tests.traps.test_traps import edit, plain_package

EXTENSION = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", "%s", -1, NULL};
PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&definition); }
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def extension(folder, doc):
    write(folder, {"c.c": EXTENSION % doc})
    sh("gcc", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "c.c", "-o", "c.so", cwd=folder)
    return (folder / "c.so").read_bytes()


def install(folder, members, checkout):
    """Returns a function that runs code with the editable wheel installed."""
    with zipfile.ZipFile(folder / "ops-1-py3-none-any.whl", "w") as wheel:
        for name, data in {**members, "ops-1.dist-info/METADATA": "Name: ops\nVersion: 1\n"}.items():
            wheel.writestr(name, data)
    libraries = [name for name in members if name.endswith(".so")]
    read = [path for path in checkout.rglob("*.py") if "build" not in path.relative_to(checkout).parts]
    made = make_editable(folder / "ops-1-py3-none-any.whl", libraries, checkout, read, folder / "scratch")
    shutil.unpack_archive(made, folder / "site", "zip")
    start = f"import site; site.addsitedir({str(folder / 'site')!r})\n"
    return lambda code, cwd="/": sh(sys.executable, "-B", "-S", "-c", start + code, cwd=cwd).strip()


@pytest.mark.parametrize(
    ("in_wheel", "in_checkout"),
    [("ops", "ops"), ("ops", "src/ops"), ("ops", "python/binding"), ("ops", "."), ("lab/ops", "lab/ops")],
)
def test_edits_and_new_files_show_wherever_the_package_lies(tmp_path, in_wheel, in_checkout):
    sources = {"__init__.py": "from .a import VALUE\n", "a.py": "VALUE = 1\n", "data.txt": "old"}
    checkout = write(tmp_path / "my checkout", {"tests/__init__.py": "", "build/lib/ops/__init__.py": ""})
    write(checkout / in_checkout, sources)
    members = {f"{in_wheel}/{name}": text for name, text in {**sources, "version.py": "V = 7\n"}.items()}
    python, name = install(tmp_path, members, checkout), in_wheel.replace("/", ".")

    write(checkout / in_checkout, {"a.py": "VALUE = 2\n", "new/b.py": "B = 3\n", "data.txt": "new"})
    code = f"""
import pathlib, {name} as ops, {name}.new.b, {name}.version
print(ops.VALUE, ops.new.b.B, ops.version.V, pathlib.Path(ops.__file__).with_name("data.txt").read_text())"""
    assert python(code) == python(code, cwd=checkout) == "2 3 7 new"
    (checkout / in_checkout / "a.py").unlink()
    assert python(f"try: import {name}\nexcept ImportError as error: print(error.name)") == f"{name}.a"


def test_the_envs_extension_wins_over_an_old_one_in_the_checkout_but_not_in_another_clone(tmp_path):
    sources = {"ops/__init__.py": "from . import _C\n", "loose.py": "A = 1\n"}
    old, new = extension(tmp_path, "old"), extension(tmp_path, "new")
    checkout = write(tmp_path / "checkout", {**sources, "ops/_C.so": old, "_C.so": old})
    python = install(tmp_path, {**sources, "ops/_C.so": new, "_C.so": new}, checkout)
    clone = shutil.copytree(checkout, tmp_path / "clone")

    code = "import ops, loose, _C; print(ops._C.__doc__, _C.__doc__, ops.__file__, loose.__file__)"
    assert python(code, cwd=checkout) == f"new new {checkout}/ops/__init__.py {checkout}/loose.py"
    assert python("import ops; print(ops._C.__doc__)", cwd=clone) == "old"


def test_a_library_that_is_loaded_by_its_path_is_found_beside_the_python_files(tmp_path):
    loader = "import os\nLIBRARY = open(os.path.dirname(__file__) + '/../libops.so').read()\ndef f(): pass\n"
    sources = {"ops/__init__.py": "", "ops/inner/__init__.py": loader}
    checkout = write(tmp_path / "checkout", {**sources, "ops/libops.so": "old"})
    python = install(tmp_path, {**sources, "ops/libops.so": "new"}, checkout)

    write(checkout, {"ops/inner/__init__.py": loader + "EDITED = True\n"})
    code = "from ops.inner import *; print(LIBRARY, EDITED, f.__code__.co_filename)"
    assert python(code, cwd=checkout) == f"new True {checkout}/ops/inner/__init__.py"


def test_two_equal_copies_that_the_build_has_both_read_are_refused(tmp_path):
    checkout = write(tmp_path / "checkout", {"one/ops/__init__.py": "", "two/ops/__init__.py": ""})
    with pytest.raises(StepError, match=r"from both .*one/ops and .*two/ops"):
        install(tmp_path, {"ops/__init__.py": ""}, checkout)


def test_a_checkout_that_the_node_cannot_see_is_refused(tmp_path):
    with pytest.raises(StepError, match="has no folder"):
        install(tmp_path, {"ops/__init__.py": ""}, tmp_path / "absent")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("{work}/wheel/lib/csrc/a.cu(3): error: x", "{root}/lib/csrc/a.cu:3: error: x"),
        ("../../csrc/a.cu:2:7: error: x", "{root}/lib/csrc/a.cu:2:7: error: x"),
        ("In file included from ../../../fixed.h:3,", "In file included from {root}/fixed.h:2,"),
        ('  File "{work}/wheel/lib/setup.py", line 1, in f', '  File "{root}/lib/setup.py", line 1, in f'),
        ("/usr/include/stdio.h:3: note: x", "/usr/include/stdio.h:3: note: x"),
        ("build/made.cpp:3: error: x", "build/made.cpp:3: error: x"),
    ],
)
def test_a_place_in_the_jobs_copy_is_shown_as_it_is_in_the_checkout(tmp_path, monkeypatch, said, shown):
    sources = {"lib/csrc/a.cu": "a\nb\nc\n", "lib/setup.py": "", "fixed.h": "a\nb\n"}
    root, work = write(tmp_path / "my checkout", sources), tmp_path / "work"
    write(work / "source", sources)
    write(work / "wheel", {**sources, "fixed.h": "#include <cfloat>\na\nb\n", "lib/build/made.cpp": ""})
    monkeypatch.chdir(work / "wheel/lib")
    assert with_own_paths(said.format(work=work), work, root) == shown.format(root=root)


def test_a_day_of_kernel_work(user):
    checkout = user.repository()
    before, untouched = contents(user.env), contents(checkout.folder)
    answer = "import tinykernel as t; print(t.EDITION, t.native.answer())"

    run = user.json("submit", "-e", checkout.folder, *NO_GPU)
    assert run["packages"] == [{"name": "tinykernel", "version": "1.0", "how": "editable"}]
    assert contents(checkout.folder) == untouched
    edit(checkout.folder / "tinykernel/__init__.py", "EDITION = 1", "EDITION = 2")
    assert user.python(answer) == "2 42"

    edit(checkout.folder / "native.c", "42", "43")
    run = user.json("submit", "-e", ".", *NO_GPU, cwd=checkout.folder)
    assert run["files"]["done"] - run["files"]["from_cache"] == 1 < run["files"]["done"]
    assert user.shell(user.env / "bin/python", "-B", "-c", answer, cwd=checkout.folder).stdout == "2 43\n"

    user.run("rollback")
    assert user.python(answer) == "2 42"
    pip = [user.env / "bin/python", "-B", "-m", "pip"]
    (listed,) = json.loads(user.shell(*pip, "list", "--editable", "--format=json").stdout)
    assert listed["editable_project_location"] == str(checkout.folder)
    assert user.shell(*pip, "uninstall", "-y", "tinykernel").returncode == 0
    assert contents(user.env) == before and (checkout.folder / "tinykernel/__init__.py").exists()


VALUE = """\
#include <shadowed.h>
#include <outer.h>
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 1
#endif
int value(void) { return 100 * SHADOWED + 10 * OUTER + OPTIONAL; }
"""
VALUE_SETUP = """\
from setuptools import Extension, setup
library = Extension("value._native", ["value.c", "edited.c"], include_dirs=["first", "second"])
setup(name="value", version="1", packages=["value"], ext_modules=[library])
"""


def test_an_unchanged_file_is_compiled_again_if_a_new_header_changes_it(user):
    sources = {"setup.py": VALUE_SETUP, "value/__init__.py": "", "value.c": VALUE}
    checkout = write(user.folder / "value", {**sources, "second/shadowed.h": "#define SHADOWED 1\n"})
    outside = write(user.folder / "outside", {"first/other.h": "", "second/outer.h": "#define OUTER 1\n"})
    user.variables["CPATH"] = f"{outside}/first:{outside}/second"
    library = site_packages(user.env)
    edits = itertools.count()

    def value_after_an_edit():
        write(checkout, {"edited.c": f"int edits = {next(edits)};\n"})
        user.run("submit", "-e", checkout, *NO_GPU)
        (path,) = library.rglob("_native*.so")
        return int(user.python(f"import ctypes; print(ctypes.CDLL({str(path)!r}).value())"))

    assert [value_after_an_edit(), value_after_an_edit()] == [111, 111]
    write(checkout, {"first/shadowed.h": "#define SHADOWED 2\n"})
    assert value_after_an_edit() == 211
    write(outside, {"first/outer.h": "#define OUTER 2\n"})
    assert value_after_an_edit() == 221
    # The header arrives while the file does not ask for it, and then the cached text comes back.
    write(
        checkout, {"optional.h": "#define OPTIONAL 2\n", "value.c": VALUE.replace("optional.h", "absent.h")}
    )
    assert value_after_an_edit() == 221
    write(checkout, {"value.c": VALUE})
    assert value_after_an_edit() == 222


def test_an_error_names_the_checkout_and_sync_leaves_the_work_alone(user):
    folder = plain_package(user, {"a.cu": "__global__ void a(float* x) { *x = FLT_MAX; }\n"})
    user.run("submit", "-e", folder, *NO_GPU)
    user.write("plain/a.cu", "__global__ void a(float* x) { *x = FLT_MAX; }\n\nint b = oops;\n")

    runs = os.listdir(user.home / "runs")
    user.run("sync")
    entry = {"what": str(folder), "envs": [str(user.env)], "arch": 86, "gpu_check": False}
    done = user.run("sync", user.write("lab.yaml", json.dumps({"packages": [entry]})), status=1)
    assert "plain is an editable install" in done.stdout + done.stderr
    assert os.listdir(user.home / "runs") == runs
    said = user.run("submit", "-e", folder, *NO_GPU, status=1).stdout
    assert f"{folder}/a.cu:3: error" in said and "checkout-error" in said and "--patch" not in said
    assert user.python("import plain; print(plain.__file__)") == f"{folder}/plain/__init__.py"


def test_an_ordinary_install_and_an_editable_one_replace_each_other(user):
    checkout = user.repository()
    edit(checkout.folder / "tinykernel/__init__.py", "EDITION = 1", "EDITION = 2")
    for what, edition in (([checkout.url], 1), (["-e", checkout.folder], 2), ([checkout.url], 1)):
        check = f"python -c 'import tinykernel; assert tinykernel.EDITION == {edition}'"
        user.run("submit", *what, *NO_GPU, "--check", check, cwd=checkout.folder)
        assert user.edition() == edition


def test_inside_an_allocation_no_job_is_queued(researcher):
    checkout = researcher.repository()
    srun = ["srun", "-A", "test-cpu", "-p", "cpu", "-c", "1", "--mem", "8G"]
    done = researcher.shell(
        *srun, *researcher.program, "submit", "-e", checkout.folder, "--no-gpu-check", "--json"
    )
    assert done.returncode == 0, done.stderr

    run = json.loads(done.stdout)
    job = json.loads((researcher.run_folder(run) / "job.json").read_text())
    assert "#SBATCH" not in (researcher.run_folder(run) / "build.sbatch").read_text()
    assert job["packages"][0]["build"]["provenance"]["archs"] == [80, 86]
    assert "up to 1 files at once" in (researcher.run_folder(run) / "build.log").read_text()
    assert researcher.edition() == 1


def test_an_allocations_gpu_checks_the_build_and_without_one_a_job_is_queued(researcher):
    researcher.use_fake_gpus()
    submit = [*researcher.program, "submit", "-e", researcher.repository().folder]
    srun = ["srun", "-A", "test-gpu", "-p", "gpuA40x4", "--gpus-per-node=1", "-c", "2", "--mem", "8G"]
    assert "A job is queued" in researcher.shell(*srun, *submit, "--dry-run").stdout

    fake = researcher.write("bin/nvidia-smi", "#!/bin/sh\necho 580.65.06, NVIDIA A40, 8.6\n", 0o755)
    done = researcher.shell(*srun, "bash", "-c", f'PATH={fake.parent}:$PATH exec "$@"', "-", *submit)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "on this node, in job" in done.stdout and "loads on Fake A40" in done.stdout


@pytest.mark.parametrize("option", [["--ref", "main"], ["--patch", "setup.py"]])
def test_options_that_would_build_something_else_are_refused(user, option):
    folder = user.repository().folder
    done = user.run("submit", "-e", ".", *option, *NO_GPU, status=2, cwd=folder)
    assert "-e installs your checkout as it is" in done.stderr
