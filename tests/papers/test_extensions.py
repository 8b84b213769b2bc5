"""Which of a project's extensions are built, and where they can then be imported."""

import json
import re
import shlex
from types import SimpleNamespace

import pytest

from orchestrator.config.recipe import Recipe
from orchestrator.model.project import Project
from orchestrator.model.source import Source
from orchestrator.payload.install import in_place_finder
from orchestrator.payload.records.spec import Answer
from orchestrator.planning import refusals
from orchestrator.projects.extensions import Extensions
from orchestrator.projects.listing import Listed
from orchestrator.sources import metadata
from tests.beds.researcher import NO_GPU, contents, site_packages
from tests.papers.lookalikes import below, write

CYTHON = "from distutils.core import setup\nfrom Cython.Build import cythonize\n"
CYTHON += "setup(name='align', ext_modules=cythonize('fast.pyx'))\n"


def script(module, kind="Extension", more=""):
    name = module.partition(".")[0]
    return f"from setuptools import *\nsetup(name={name!r}, {more}ext_modules=[{kind}({module!r}, ['{name}.c'])])\n"


def c_module(name):
    return (
        f'#include <Python.h>\nstatic PyModuleDef def = {{PyModuleDef_HEAD_INIT, "{name}", 0, -1, 0}};\n'
        f"PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&def); }}\n"
    )


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


OPS = {"ops/setup.py": script("fast", "CUDAExtension")}
CHOICES = {
    "plain": ({"ops/setup.py": script("fast"), "train.py": "import fast"}, ["ops/setup.py"]),
    "another name": ({"make_ops.py": script("fast"), "train.py": "import fast"}, ["make_ops.py"]),
    "cython": (
        {"a/setup.py": CYTHON, "a/fast.pyx": "", "a/__init__.py": "", "train.py": "from a import fast"},
        ["a/setup.py"],
    ),
    "nothing imports it": ({**OPS, "train.py": "import os"}, []),
    "only its own test does": ({**OPS, "ops/check.py": "import fast", "train.py": ""}, []),
    "an unused file may": ({**OPS, "x/corr.py": "try: import fast\nexcept: pass", "train.py": ""}, []),
    "a script may": ({**OPS, "train.py": "try: import fast\nexcept: pass"}, ["ops/setup.py"]),
    "a plug-in does": ({**OPS, "models/head.py": "import fast", "train.py": ""}, ["ops/setup.py"]),
    "the README builds it": (
        {**OPS, "ops/make.sh": "", "README.md": "```\ncd ops\nsh make.sh\n```\n", "train.py": ""},
        ["ops/setup.py"],
    ),
    "its name is computed": (
        {"ops/setup.py": "setup(ext_modules=[Extension(n, []) for n in names])", "train.py": ""},
        ["ops/setup.py"],
    ),
    "no entry point": (OPS, ["ops/setup.py"]),
    "alternatives": (
        {**OPS, "ops/setup_cpu.py": script("fast"), "train.py": "import fast"},
        ["ops/setup.py"],
    ),
    "one within another": (
        {**OPS, "ops/a/setup.py": script("a"), "ops/b/setup.py": script("b"), "train.py": "import fast, b"},
        ["ops/setup.py", "ops/b/setup.py"],
    ),
    "not for use": (
        {f"{folder}/x/setup.py": script("fast") for folder in ("tests", "examples", ".venv")},
        [],
    ),
    "no extension": ({"tools/setup.py": "from setuptools import setup\nsetup()"}, []),
    "the project's own": ({"setup.py": script("fast"), "setup_win.py": script("fast")}, []),
}


@pytest.mark.parametrize(("files", "built"), CHOICES.values(), ids=CHOICES)
def test_what_is_built(project, files, built):
    chosen, _ = Extensions(write(project, files)).choose([])
    assert [each.place for each in chosen] == built


def test_what_a_file_lists_is_not_added_again_or_left_out(project):
    extensions = Extensions(write(project, {**OPS, "train.py": ""}))
    assert extensions.choose([Listed("r.txt:1", source=str(project / "ops"))]) == ([], [])
    assert [each.place for each in extensions.choose([Listed("r.txt:1", "fast")])[0]] == ["ops/setup.py"]


@pytest.mark.parametrize(
    ("first", "is_editable"), [("import sys; sys.path.insert(0, 'lib')", True), ("", False)]
)
def test_a_package_that_is_imported_from_the_checkout_is_editable(project, first, is_editable):
    files = {
        "lib/setup.py": script("model._C", more="packages=find_packages(), "),
        "lib/model/__init__.py": "from . import _C",
        "train.py": f"{first}\nimport model",
    }
    assert [each.editable for each in Extensions(write(project, files)).choose([])[0]] == [is_editable]


@pytest.mark.parametrize(
    ("code", "compiles"),
    [
        ("from torch.utils.cpp_extension import load\nload('x', [])", True),
        ("from torch.utils.cpp_extension import load_inline as jit\njit('x', [])", True),
        ("import torch.utils.cpp_extension\ntorch.utils.cpp_extension.load('x')", True),
        ("from torch.utils import cpp_extension as ce\ndef f(): return ce.load('x')", True),
        ("from pycuda.compiler import SourceModule\nSourceModule('')", True),
        ("from torch.utils.cpp_extension import CUDA_HOME\ntorch.load('x'); load('y')", False),
    ],
)
def test_code_that_compiles_at_first_use_is_named(project, code, compiles):
    findings = Extensions(write(project, {"op/__init__.py": code})).first_use()
    said = [("op/__init__.py:2" in each.found, 'eval "$(hpcbuild env)"' in each.fix) for each in findings]
    assert said == [(True, True)] * compiles


@pytest.mark.parametrize(
    ("files", "folder", "name", "expected"),
    [
        ({"pyproject.toml": "[project]", "k/setup.py": "", "k/a.cu": ""}, "", "setup.py", False),
        ({"setup.py": "CUDAExtension", "k/setup.py": "", "k/a.cu": ""}, "", "setup.py", True),
        ({"c/setup.py": "Extension", "a.cu": ""}, "c", "setup.py", False),
        ({"setup.py": "setup()", "setup_cuda.py": "nvcc", "a.cu": ""}, "", "setup.py", False),
        ({"setup.py": "setup()", "setup_cuda.py": "nvcc", "a.cu": ""}, "", "setup_cuda.py", True),
        ({"setup.py": "import helper", "csrc/a.cu": ""}, "", "setup.py", True),
    ],
)
def test_another_packages_cuda_files_do_not_count(files, folder, name, expected):
    assert metadata.describe(files.get, list(files), "", folder, (), name)["has_cuda_files"] is expected


def test_a_library_serves_only_its_own_source_and_hides_no_file(project):
    text = script("fast")
    write(project, {"clone/setup.py": "\ufeff" + text.replace("\n", "\r\n"), "other/setup.py": script("b")})
    write(project, {"clone/fast/a.c": "", "clone/own/fast.py": ""})
    finder = in_place_finder.Finder({"fast": "fast.so"}, "setup.py", in_place_finder.checksum_of(text), None)

    assert finder.find_spec("ops.fast", [str(project / "clone")]).origin.endswith("/fast.so")
    assert finder.find_spec("ops.fast", [str(project / "other")]) is None
    assert finder.find_spec("ops.own.fast", [str(project / "clone/own")]) is None


def failure(setup="", error="RuntimeError: no", has_all_needs=True, is_forced=False, **answer):
    source = Source(origin="", identity="", revision="", texts={"setup.py": setup})
    project = Project(recipe=Recipe(name="old"), source=source, uses_torch=False)
    answer = Answer(error=error, **{"fails_by_itself": True, **answer})
    finding = refusals.of_failure(project, answer, SimpleNamespace(version="3.11.2"), has_all_needs)
    return refusals.as_final([finding], is_forced)[0]


@pytest.mark.parametrize(
    ("given", "level"),
    [
        ({}, "error"),
        (
            {"error": "ModuleNotFoundError: No module named 'cuda_tools'", "missing_module": "cuda_tools"},
            "error",
        ),
        ({"error": "RuntimeError: Found no NVIDIA driver"}, "warning"),
        ({"error": "    assert has_device('/dev/nvidia0')\nAssertionError"}, "warning"),
        ({"fails_by_itself": False}, "warning"),
        ({"has_all_needs": False}, "warning"),
        ({"is_forced": True}, "warning"),
    ],
)
def test_only_a_failure_that_a_job_would_repeat_stops_the_plan(given, level):
    assert failure(**given).level == level


@pytest.mark.parametrize(
    ("setup", "python"),
    [
        ("if sys.version_info >= (3, 9): raise RuntimeError", ["3.8"]),
        ("if sys.version_info[:2] != (3, 10): sys.exit('no')", ["3.10"]),
        ("assert (3, 7) <= sys.version_info < (3, 10)", ["3.9"]),
        ("if sys.version_info.major == 3 and sys.version_info.minor < 12: exit(1)", ["3.12"]),
        ("if sys.version_info[0] < 3: raise RuntimeError\nif other(): raise RuntimeError", []),
    ],
)
def test_the_advice_names_a_python_that_the_script_takes(setup, python):
    assert re.findall(r"--create \S+ --python (\S+)", failure(setup).fix) == python


def test_a_project_starts_with_its_extensions_and_its_checkout_is_untouched(user):
    top = "[project]\nname = 'top'\nversion = '1'\n[tool.setuptools]\npackages = ['top']\n"
    files = {
        "pyproject.toml": top,
        "top/__init__.py": "",
        # It has no name, and its library belongs in the package above.
        "setup_nms.py": script("top.nms").replace("name='top', ", ""),
        "top.c": c_module("nms"),
        # Built in place, its library would be align/align/fast.so.
        **below("align", {"setup.py": CYTHON, "fast.pyx": "def one(): return 1\n"}),
        "align/__init__.py": "from .align.fast import one\n",
        **below("eval/flow", {"setup.py": script("flow"), "flow.c": c_module("flow"), "unused.cu": ""}),
        "train.py": "import align\nfrom top import nms\nprint('started', align.one())\n",
    }
    project = write(user.folder / "paper", files)
    before = contents(project), contents(user.env)

    said = user.run("setup", *NO_GPU, cwd=project).stdout

    assert user.shell(user.env / "bin/python", "-B", "train.py", cwd=project).stdout == "started 1\n"
    assert contents(project) == before[0]
    assert shlex.split(re.search("is not built. To add it: (.*)", said)[1])[2] == str(project / "eval/flow")
    assert not list(site_packages(user.env).glob("flow*"))
    user.run("rollback")
    assert (contents(project), contents(user.env)) == before


def test_builds_that_would_fail_are_not_queued(user):
    refusal = "import sys\nif sys.version_info >= (3, 9):\n    raise RuntimeError('too new')\n"
    files = {
        "requirements.txt": "./old\n./needs\n./spare\n",
        "old/setup.py": refusal + script("old"),
        "needs/setup.py": script("needs", more="include_dirs=['vendor/linalg'], "),
        "needs/needs.c": "#include <Linalg/Dense>\n",
        "spare/setup.py": script("spare", more="include_dirs=['gone'], "),
        "spare/spare.c": "#ifdef _WIN32\n#include <windows.h>\n#endif\n" + c_module("spare"),
    }
    plan = user.json("setup", write(user.folder / "paper", files), *NO_GPU, status=1)

    old, needs = (each for each in plan["findings"] if each["level"] == "error")
    assert "too new" in old["found"] and "--create ./env --python 3.8" in old["fix"]
    assert "needs.c includes Linalg/Dense, and the include folder vendor/linalg does not" in needs["found"]
    assert not list(user.home.glob("runs/*"))


def test_sync_names_an_editable_install_for_another_torch_and_leaves_it_alone(user):
    folder = write(user.folder / "kern", {"setup.py": script("kern"), "kern.c": c_module("kern")})
    user.run("submit", "-e", folder, *NO_GPU)
    (file,) = site_packages(user.env).glob("kern-*/hpcbuild.json")
    record = json.loads(file.read_text())
    record["build"]["parts"]["torch"] = "2.1.0"
    file.write_text(json.dumps(record))

    (event,) = user.json("sync", "--dry-run")["events"]

    assert event["subject"].startswith("kern in ") and "built for torch 2.1.0" in event["detail"]
    assert f"hpcbuild submit -e {folder}" in event["detail"]
    assert [len(user.json("sync")["events"]) for _ in range(2)] == [1, 0]
    assert json.loads(file.read_text()) == record
