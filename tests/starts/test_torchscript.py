"""The proof gives the verdict of a real import on a project's TorchScript."""

import subprocess

import pytest

from tests.beds import stacks
from tests.starts.test_trial import try_project

GONE = "torch.rfft(x, 1)"
SCRIPTED = "@torch.jit.script\ndef f(x):\n    return {}\n"
CLASS = "class Box:\n    def __init__(self, x):\n        self.x = {}\n"
FAILING = {
    "own_function": SCRIPTED.format(GONE),
    "helper": f"def helper(x):\n    return {GONE}\n" + SCRIPTED.format("helper(x)"),
    "call": f"def f(x):\n    return {GONE}\ng = torch.jit.script(f)",
    "in_called_function": f"def f(x):\n    return {GONE}\ndef make():\n    torch.jit.script(f)\nmake()",
    "stacked": f"class A:\n    @staticmethod\n    @torch.jit.script\n    def f(x):\n        return {GONE}",
    "of_class": "@torch.jit.script\n" + CLASS.format(GONE),
}
STARTING = {
    "sound": "def helper(x):\n    return x * 2\n@torch.jit.script\n" + CLASS.format("helper(x)"),
    "computed_default": "@torch.jit.script\ndef f(x, by: float = torch.ones(1).item()):\n    return x * by",
    "computed_global": "act = {'a': torch.relu}.get(str(torch.ones(1).device), torch.tanh)\n"
    + SCRIPTED.format("act(x)"),
    "ignored_helper": "@torch.jit.ignore\ndef helper(x):\n    return (lambda: x)()\n"
    + SCRIPTED.format("helper(x)"),
    "ignored_by_call": "def helper(x):\n    return (lambda: x)()\ntorch.jit.ignore(helper)\n"
    + SCRIPTED.format("helper(x)"),
    "interface": "@torch.jit.interface\nclass Step:\n    def run(self) -> int:\n        pass\n"
    "@torch.jit.script\ndef f(step: Step):\n    return step.run()",
    "own_operator": "torch.library.define('lab::twice', '(Tensor x) -> Tensor')\n"
    + SCRIPTED.format("torch.ops.lab.twice(x)"),
    "closure": "def make(act):\n    @torch.jit.script\n    def f(x):\n        return act(x)\nmake(torch.relu)",
    "module": "model = torch.jit.script(torch.nn.Linear(1, 1))",
    "tried": f"def f(x):\n    return {GONE}\ntry:\n    f = torch.jit.script(f)\nexcept RuntimeError:\n    pass",
}
RUN_EACH = """
import importlib, sys
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except Exception:
        print(name)
"""


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """The scripts that fail in the proof, and those that really do."""
    folder, python = tmp_path_factory.mktemp("torchscript"), stacks.torch_env() / "bin/python"
    cases = {**FAILING, **STARTING}
    files = {f"{name}.py": f"import torch\n{text}\n" for name, text in cases.items()}
    starts = try_project(folder, files, python=python, sees_own_packages=True)
    command = [python, "-B", "-c", RUN_EACH, *cases]
    really = subprocess.run(command, cwd=folder / "paper", capture_output=True, text=True, check=True)
    return {name for name in cases if starts[f"{name}.py"].failures}, set(really.stdout.split())


@pytest.mark.parametrize("name", [*FAILING, *STARTING])
def test_the_proof_agrees_with_a_real_import(verdicts, name):
    in_proof, really = verdicts
    assert (name in in_proof) == (name in really) == (name in FAILING)
