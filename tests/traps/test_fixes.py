"""The rules behind architectures and source fixes, without a build."""

import re
from types import SimpleNamespace

import pytest

from orchestrator.config.fixes import known_fixes
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.gpus import for_torch, parse_target
from orchestrator.home import Home
from orchestrator.payload.launcher import architectures
from orchestrator.payload.launcher.architectures import CommandArchitectures, GpuTarget
from orchestrator.payload.launcher.command import CompilerCommand
from orchestrator.payload.launcher.fixes.compiler_errors import errors_in
from orchestrator.planning import compatibility
from tests.beds.machine import PROJECT, require, sh


def asked_by(words):
    return CommandArchitectures(CompilerCommand.parse("nvcc", [require("nvcc"), *words]))


def compiled_for(arguments, wanted):
    command = asked_by(["-c", "a.cu", *arguments])
    return " ".join(target.name for target in command.targets(list(map(GpuTarget.parse, wanted.split()))))


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("A40", "a40"),
        ("8.6", 86),
        ("9.0a", "90a"),
        ("sm_100f", "100f"),
        ("8.6+ptx", "86+PTX"),
        ("a40+PTX", "a40+PTX"),
    ],
)
def test_spellings_of_a_target(text, target):
    assert parse_target(text) == target


@pytest.mark.parametrize("text", ["86a", "90f", "+PTX", "90aa"])
def test_targets_that_do_not_exist(text):
    with pytest.raises(ValueError, match="sm_"):
        parse_target(text)


def test_a_request_keeps_its_suffixes_in_json():
    recorded = Request(arch=["8.6", "90a"]).model_dump(mode="json")

    assert recorded["arch"] == [86, "90a"]
    assert Request(**recorded).archs == (86, 90)
    assert [for_torch(arch, ["86+PTX", "90a", "100f"]) for arch in (86, 90, 100)] == [
        "8.6+PTX",
        "9.0a",
        "10.0",
    ]


def test_sm_103_needs_cuda_12_9():
    assert compatibility.cuda_covering("12.8", [103]) == "12.9"


@pytest.mark.parametrize(
    "words",
    [
        ["-gencode arch=compute_50,code=sm_50"],
        ["--generate-code=arch=compute_50,code=[compute_50,sm_50]"],
        ["--generate-code", 'arch=compute_50,code="sm_50,sm_52"'],
        ["--gpu-architecture", "compute_50", "--gpu-code=sm_50"],
        ["-arch", "all-major"],
        ["--options-file", "options"],
        [],
    ],
)
def test_spellings_of_an_architecture_option(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "options").write_text("-arch=sm_50\n")
    rest = ["-c", "a.cu", "-Xcompiler", "-arch=other"]

    assert asked_by([*words, *rest]).command_for([GpuTarget.parse("86+PTX")]).words == [
        *rest,
        "-gencode=arch=compute_86,code=sm_86",
        "-gencode=arch=compute_86,code=compute_86",
    ]


@pytest.mark.parametrize(
    ("named", "wanted", "expected"),
    [
        ("80 90a", "86 90", "86 90a"),
        ("90a", "86 90", "90a"),
        ("90a", "86", "90a"),
        ("90", "90a", "90a"),
        ("80 100f", "103", "103f"),
        ("100a", "100f", "100a"),
        ("990a", "86", "86"),
    ],
)
def test_suffixes_that_a_source_needs(named, wanted, expected):
    assert compiled_for(architectures.options_for(map(GpuTarget.parse, named.split())), wanted) == expected


def test_separate_ptx_keeps_an_architecture_that_nvcc_knows():
    assert compiled_for(["-ptx", "-arch=compute_80"], "86 90") == "80"
    assert compiled_for(["-ptx", "-arch=compute_30"], "86") == "86"


def test_link_time_optimization_survives(tmp_path):
    (tmp_path / "a.cu").write_text("__global__ void a() {}\n")
    command = asked_by(["-dc", "a.cu", "-o", "a.o", "-dlto", "-arch=sm_50"])
    arguments = command.command_for([GpuTarget(86)]).words

    assert "-gencode=arch=compute_86,code=lto_86" in arguments
    sh("nvcc", *arguments, cwd=tmp_path)


def test_a_part_for_one_architecture_gets_only_that(monkeypatch):
    settings = SimpleNamespace(targets=["86", "90a"])
    for part, names in (("sm_90", "sm_90a"), ("cmake", "sm_86, sm_90a")):
        monkeypatch.setenv(architectures.PART_VARIABLE, part)
        assert architectures.listed(architectures.planned(settings)) == names


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ('a.cu(3): error: namespace "thrust" has no member "sort"', "thrust::sort"),
        ("a.h:3:1: \x1b[01;31merror: \x1b[m\u2018uint32_t\u2019 does not name a type", "uint32_t"),
        ("a.cpp:3:1: error: 'CUDAGuard' in namespace 'at::cuda' does not name a type", "at::cuda::CUDAGuard"),
        ("a.cpp:3:1: error: 'cout' is not a member of 'std'", "std::cout"),
    ],
)
def test_names_in_errors(line, name):
    assert [error.undeclared for error in errors_in(f"{line}\na.cu(1): warning: x".encode())] == [name]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("{error: '(', include: a}", "not a regular expression"),
        ("{include: a}", "which error"),
        ("{error: a, code: {'': b}}", "starts with a name"),
        ("{error: a}", "what it does"),
        (r"{error: a, edits: {find: b, replace: '\2'}}", "does not fit"),
    ],
)
def test_a_mistake_in_a_fix_is_named_with_its_line(entry, complaint):
    home = Home.from_environment()
    (home.config[0] / "fixes").mkdir(parents=True)
    (home.config[0] / "fixes/mine.yaml").write_text(f"fixes:\n  mine: {entry}\n")

    with pytest.raises(InputError, match=f"mine.yaml:2.*{complaint}"):
        known_fixes(home)


def test_the_manuals_example_adds_one_fix_and_turns_one_off():
    home = Home.from_environment()
    shipped = {fix.name for fix in known_fixes(home)}
    (example,) = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs/fixes.md").read_text(), re.DOTALL)
    (home.config[0] / "fixes").mkdir(parents=True)
    (home.config[0] / "fixes/lab.yaml").write_text(example)

    assert {fix.name for fix in known_fixes(home)} ^ shipped == {"lab-check", "own-lerp"}
