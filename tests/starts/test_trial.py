"""The proof's own process, on projects whose packages are a few files."""

import select
import socket
import subprocess
import sys

import pytest

from orchestrator.env import PAYLOAD
from orchestrator.payload.base import typed_json
from orchestrator.payload.records.starts import Question, Starts, words_of
from orchestrator.projects import entry_points
from tests.beds import stacks
from tests.beds.researcher import contents
from tests.starts.projects import write

PACKAGES = {
    "net/__init__.py": "__version__ = '0.21.0'\nclass Module: pass\nclass Data:\n def __init__(s): fetch()\n"
    "def fetch(*a, **k): open(__file__ + '.fetched', 'w')\ndef run_now(f): fetch()",
    "broken/__init__.py": "from . import part\nraise RuntimeError('made for another day')",
    "broken/part.py": "x = 1",
    "crashing.py": "import os; os.abort()",
    "on_gpu.py": "raise RuntimeError('Found no NVIDIA driver on your system')",
    "wraps_kernel.py": "try:\n import fast_kernel\nexcept ImportError:\n raise ImportError('build it')",
    "old.py": "",
    "datasets.py": "from_the_hub = True",
}


def try_project(folder, files, named=(), python=sys.executable, sees_own_packages=False, **more):
    """Return what became of each script."""
    prefix, project = folder / "env", write(folder / "paper", files)
    site = write(prefix / "lib/site-packages", PACKAGES)
    entries = entry_points.find(project, named)
    question = Question(
        str(project), entries, str(prefix), str(site), "/none", [str(site / "old.py")], **more
    )
    typed_json.write(folder / "question.json", question)
    before = contents(project), contents(prefix)
    command = [python, *([] if sees_own_packages else ["-S"]), PAYLOAD, "starts", folder]
    subprocess.run(command, env={"PYTHONPATH": str(site)}, check=True, timeout=120)
    assert (contents(project), contents(prefix)) == before and not list(project.rglob("__pycache__"))
    return {start.entry.script: start for start in typed_json.read(folder / "starts.json", Starts).entries}


# Each is the text of a module that a script imports, with what it lacks.
MODULES = {
    "absent": ("import bpy, net\nfrom mathutils.noise import fractal", ["bpy", "mathutils"]),
    "name": ("from net import Module, cached_download", ["net.cached_download"]),
    "submodule": ("from net._six import inf", ["net._six"]),
    "leaving": ("import old", ["old"]),
    "base_class": ("import net\nclass A(net.Gone): pass", ["net.Gone"]),
    "default": ("import net\nclass A(net.Module):\n def f(self, kind=net.float): pass", ["net.float"]),
    "argument": ("import net\nTABLE = net.fetch(3, dtype=net.int)", ["net.int"]),
    "decorator": ("import net\n@net.gone()\ndef f(): pass", ["net.gone"]),
    "by_version": ("import net\nif float(net.__version__[:3]) < 0.5:\n from net import Empty", ["net.Empty"]),
    "not_by_version": (
        "import net\nif tuple(map(int, net.__version__.split('.'))) < (0, 5):\n import bpy",
        [],
    ),
    "refusing": ("import net\nassert net.__version__ < '0.1', 'too new'", ["lib/refusing.py:2"]),
    "raising": ("raise RuntimeError('never works')", ["lib/raising.py:1"]),
    "tried": ("try:\n import bpy\nexcept ImportError:\n bpy = None", []),
    "tried_through": ("try:\n from . import absent\nexcept Exception:\n pass", []),
    "suppressed": ("import contextlib\nwith contextlib.suppress(ImportError):\n import bpy", []),
    "fallback": ("try:\n import bpy\nexcept ImportError:\n import blender", ["blender"]),
    "insisting": ("try:\n import bpy\nexcept ImportError:\n raise RuntimeError('get it')", ["bpy"]),
    "exiting": ("import sys\ntry:\n import bpy\nexcept:\n print('get it')\n sys.exit(1)", ["bpy"]),
    "other_error": ("try:\n import bpy\nexcept KeyError:\n pass", ["bpy"]),
    "typed": ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n import bpy", []),
    "late": ("def plot():\n import bpy\nif __name__ == '__main__':\n import ipdb", []),
    "called": ("def load(name='x'):\n import bpy\nload()", ["bpy"]),
    "by_string": ("import importlib\nfor name in ['net', 'bpy']:\n importlib.import_module(name)", ["bpy"]),
    "patched": ("import net\nnet.bool = bool\nx = net.bool\nfrom net import bool", []),
    "undecided": ("import net\nx = net.fetch()\nif x is not None:\n import bpy\nelse:\n import gl", []),
    "data": (
        "import os\nassert os.path.isdir('data')\nif not os.getenv('ROOT'):\n raise KeyError('ROOT')",
        [],
    ),
    "own_name": ("from .late import plot, gone", ["lib.late.gone"]),
    "passed_over": ("from .undecided import x, bpy\nfrom .made import anything", []),
    "made": ("globals().update(anything=1)", []),
    "python_2": ("print 'x'", ["lib.python_2"]),
    "package": ("import broken.part", ["broken.part"]),
    "package_again": ("from broken.part import x", ["broken.part"]),
    "crash": ("import crashing", ["crashing"]),
    "deep": (
        "import bpy\n" + "".join(f"{' ' * n}if True:\n" for n in range(30)) + " " * 30 + "pass",
        ["bpy"],
    ),
    "future": ('"""Text."""\nfrom __future__ import annotations\nimport net\ndef f(x: net.Gone): pass', []),
}


@pytest.fixture(scope="module", params=["this Python", "3.7"])
def outcomes(tmp_path_factory, request):
    python = stacks.python("3.7") / "bin/python" if request.param == "3.7" else sys.executable
    files = {"lib/__init__.py": ""}
    for name, (text, _) in MODULES.items():
        files.update({f"lib/{name}.py": text, f"use_{name}.py": f"import lib.{name}"})
    return try_project(tmp_path_factory.mktemp("modules"), files, python=python)


@pytest.mark.parametrize("name", MODULES)
def test_a_script_lacks_what_a_real_start_would(outcomes, name):
    assert outcomes[f"use_{name}.py"].lacks == MODULES[name][1]


def test_a_failure_tells_its_place_and_is_the_same_for_each_script(outcomes):
    (first,), (second,) = outcomes["use_package.py"].failures, outcomes["use_package_again.py"].failures
    assert (first.place, second.place) == ("lib/package.py:1", "lib/package_again.py:1")
    assert first.error == second.error == "RuntimeError: made for another day"
    assert "SIGABRT" in outcomes["use_crash.py"].failures[0].error


def test_no_work_is_done_by_a_script_or_by_what_it_imports(tmp_path):
    work = """
        import argparse, os, pathlib, subprocess, sys, net
        parser = argparse.ArgumentParser()
        parser.add_argument("--data", required=True)
        args = parser.parse_args()
        if len(sys.argv) < 2:
            sys.exit("usage")
        os.makedirs("logs")
        pathlib.Path("written").write_text("x")
        subprocess.run("touch ran", shell=True)
        with open("log", "w") as log:
            log.write("x")
        weights = net.fetch("weights")
        class Mine(net.Data):
            table = net.fetch()
        Mine()
        list(map(net.fetch, ["a"]))
        sorted(["a"], key=lambda name: net.fetch())
        [net.fetch() for _ in "ab"]
        exec("net.fetch()")
        @net.run_now
        def main(): pass
        def train():
            net.fetch()
            train()
        train()
        for epoch in range(10**12):
            net.fetch()
        while True:
            pass
    """
    files = {"train.py": f"{work}\n        import config\n        import last", "config.py": work}
    assert try_project(tmp_path, files)["train.py"].lacks == ["last"]


def test_nor_by_an_installed_copy_of_the_project_or_a_folder_beside_it(tmp_path):
    config = "import argparse\nargparse.ArgumentParser().error('--data is required')\nimport last"
    write(tmp_path, {"env/lib/site-packages/paper/config.py": config, "common/flags.py": f"{config}_too"})
    script = "import sys, paper.config\nsys.path.append('../common')\nimport flags"
    starts = try_project(tmp_path, {"train.py": script, "src/paper/config.py": config})
    assert starts["train.py"].lacks == ["last", "last_too"]


def test_each_script_searches_its_own_path(tmp_path):
    readme = (
        "```\npython a/hub.py\npython b/own.py\npython -m pkg.run\npython c/edits.py\npython c/plain.py\n"
    )
    files = {
        "README.md": readme + "python c/rooted.py\nPYTHONPATH=lib python c/told.py\npython c/vague.py\n```",
        "a/hub.py": "from datasets import from_the_hub",
        "b/own.py": "from datasets import of_the_paper",
        "b/datasets.py": "of_the_paper = 1",
        "pkg/__init__.py": "",
        "pkg/run.py": "from . import part\nif __name__ == '__main__':\n import bpy",
        "pkg/part.py": "",
        "c/paths.py": "import sys, pathlib\ndef add(p):\n sys.path.insert(0, str(p))\n"
        "add(pathlib.Path(__file__).resolve().parents[1] / 'lib')",
        "c/edits.py": "import paths, inner",
        "c/plain.py": "import inner",
        "c/told.py": "import inner",
        "c/rooted.py": "import pkg.part",
        "c/vague.py": "import sys, net\nsys.path.append(net.fetch())\nimport inner",
        "lib/inner.py": "",
    }
    starts = try_project(tmp_path, files)
    assert {script: start.lacks for script, start in starts.items() if start.lacks} == {
        "pkg/run.py": ["bpy"],
        "c/plain.py": ["inner"],
    }
    assert (len(starts), starts["c/rooted.py"].python_path) == (8, ["."])


def test_what_a_build_or_a_gpu_may_bring_is_left_to_the_job(tmp_path):
    script = "import fast_kernel, wraps_kernel, on_gpu\nfrom ops import _C\nclass A(fast_kernel.Base): pass\nimport bpy"
    unbuilt = sorted(words_of("Extension('fast_kernel'), Extension('ops._C')"))
    start = try_project(tmp_path, {"train.py": script, "ops/__init__.py": ""}, unbuilt=unbuilt)["train.py"]
    assert (start.lacks, start.untried) == (["bpy"], ["fast_kernel", "on_gpu", "ops", "wraps_kernel"])


def test_in_a_job_with_a_gpu_nothing_is_left_untried(tmp_path):
    start = try_project(tmp_path, {"train.py": "import fast_kernel, on_gpu"}, on_gpu=True)["train.py"]
    assert (start.lacks, start.untried) == (["fast_kernel", "on_gpu"], [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_an_import_reaches_no_server_and_is_left_untried_if_it_needs_one(tmp_path, monkeypatch, host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://{host}:{server.getsockname()[1]}"
        code = f"import urllib.request\nurllib.request.urlopen({url!r}, timeout=1)"
        monkeypatch.setitem(PACKAGES, "reporting.py", code)
        start = try_project(tmp_path, {"train.py": "import reporting"})["train.py"]
        assert not select.select([server], [], [], 0)[0]
    assert (start.failures, start.untried) == ([], ["reporting"])


def test_an_assertion_that_says_nothing_is_quoted(tmp_path):
    start = try_project(tmp_path, {"train.py": "import net\nassert net.__version__ == '0.3'"})["train.py"]
    assert str(start.failures[0]) == "train.py:2: AssertionError: assert net.__version__ == '0.3'"


def test_what_a_script_puts_in_the_place_of_stdout_fails_no_later_import(tmp_path, monkeypatch):
    monkeypatch.setitem(PACKAGES, "pretty.py", "import sys\n'x'.encode(sys.stdout.encoding)")
    script = "import sys, net\nclass Stamped: pass\nsys.stdout = Stamped()\nnet.extra = Stamped()\n"
    start = try_project(tmp_path, {"train.py": script + "import pretty\nfrom net import extra"})["train.py"]
    assert start.failures == []
