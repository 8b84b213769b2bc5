"""Parsing a compiler command, and the changes that are made to it."""

import re
import shlex
import subprocess
from types import SimpleNamespace

import pytest

from orchestrator.payload.launcher import architectures, flags, includes
from orchestrator.payload.launcher.command import CompilerCommand
from tests.beds.machine import require, sh


def parsed(line):
    argv = shlex.split(line)
    return CompilerCommand.parse(argv[0], argv)


def test_every_option_in_the_help_of_nvcc_is_in_the_table():
    listed = re.findall(
        r"^(--[\w-]+)( \S+(?: name>)?)? *\((-[\w-]+)\)", sh(require("nvcc"), "--help"), re.MULTILINE
    )
    assert len(listed) > 100
    unknown = set()
    for long, value, short in listed:
        taken = " x" if value or short == "-MF" else ""
        first, second = (parsed(f"nvcc {spelling}{taken}").arguments[0] for spelling in (long, short))
        assert first.name == second.name, long
        if first.name != short:
            unknown.add(short)
    # For Windows, for QNX, one that moves the output, and a file of options that is not there.
    assert unknown <= {"-idp", "-ddp", "-dp", "-qpp-config", "-odir", "-optf"}


@pytest.mark.parametrize("driver", ["gcc", "g++"])
def test_a_file_has_the_language_that_the_compiler_gives_it(driver, tmp_path):
    programs = {"c": "cc1", "c++": "cc1plus", "assembler-with-cpp": "cc1", None: None}
    names = [f"a.{suffix}" for suffix in "c C cc cp cxx cpp CPP c++ S s cu o txt".split()]
    for words in [*names, "-x c++ a.txt", "-xc a.cpp", "a.c -x c++", "-x c -x none a.C"]:
        command = parsed(f"{driver} -c {words}")
        (tmp_path / next(iter(command.languages))).touch()
        steps = subprocess.run([*command.argv, "-###"], cwd=tmp_path, capture_output=True, text=True).stderr
        ran = re.search(r"/(cc1\w*) ", steps)
        assert programs[command.language] == (ran and ran[1]), words


def test_values_are_not_taken_for_files_or_options():
    command = parsed(
        "nvcc -lineinfo -lcuda -I a,b -Xcompiler -isystem,c -Xptxas -v -MT x.cu -c k.cpp -x cu -o k.c"
    )
    assert (command.source, command.language, command.output) == ("k.cpp", "cu", "k.c")
    assert command.listed("-l") == ["cuda"] and command.include_dirs == ["a", "b", "c"]
    assert not command.has("-v") and command.not_understood is None
    assert parsed("nvcc --compiler-options \"'-march=native'\" -c a.cu").is_native
    assert not parsed("nvcc -rdc=false -c a.cu").is_relocatable
    assert parsed("g++ a.o libb.so.1 -shared -oc.so").is_link
    assert parsed("g++ -c -E a.cpp").source is parsed("g++ -c a.cpp b.cpp").source is None


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("g++ -c a.cpp -wrapper gdb", "-wrapper"),
        ("g++ -c a.cpp -Wp,-MD,a.d", "-Wp,-MD,a.d"),
        ("g++ -c a.cpp -fplugin=p.so", "-fplugin=p.so"),
        ("g++ -c a.cpp -o", "-o"),
        ("g++ -c @absent", "@absent"),
        ("nvcc -c a.cu --of-next-year 3", "--of-next-year"),
        ("nvcc -c a.cu -Xcompiler=--of-next-year", "--of-next-year"),
    ],
)
def test_a_word_that_is_not_understood_is_named_and_kept(line, word):
    command = parsed(line)
    assert (command.not_understood, command.argv) == (word, line.split())
    assert not command.is_question


def test_a_file_of_options_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "options").write_text('-I"a b"\n-c a.cpp\n')
    (tmp_path / "endless").write_text("@endless")
    assert parsed("g++ @options").words == parsed("nvcc -optf options").words == ["-Ia b", "-c", "a.cpp"]
    assert parsed("g++ @endless").not_understood == "@endless"


def test_flags_are_mended_from_outside():
    old_torch = parsed("nvcc -c a.cu --generate-dependencies-with-compile --dependency-output a.d")
    assert old_torch.has("-MD") and old_torch.values("-MF") == ["a.d"]
    assert flags.naming_dependency_list(old_torch) == old_torch
    assert flags.with_host_compiler(parsed("nvcc -ccbin cc -c -ccbin=cc"), "/g++") == parsed(
        "nvcc -ccbin /g++ -c"
    )
    assert flags.for_machine(parsed("nvcc -Xcompiler=-mf16c -c"), "aarch64").words == ["-c"]
    two = "nvcc -gencode=arch=compute_80,code=sm_80 --generate-code=arch=compute_86,code=[compute_86,sm_86]"
    lines = (two, f"{two} --threads 4", "nvcc -c")
    assert [architectures.parallel_passes(parsed(line)) for line in lines] == [2, 1, 1]


@pytest.mark.parametrize(
    ("asked", "ptx"),
    [
        ("-gencode=arch=compute_80,code=sm_80", []),
        ("-arch=native", []),
        ("-arch=compute_75 -code=sm_75", []),
        ("-arch=sm_75", ["90"]),
        ("-arch=all-major", ["90"]),
        ("-gencode arch=compute_75,code=[sm_75,compute_75]", ["90"]),
        ("-gencode=arch=compute_80,code=compute_80 -gencode=arch=compute_90,code=compute_90", ["80", "90"]),
    ],
)
def test_ptx_is_kept_where_the_package_asks_for_it(asked, ptx):
    targets = [architectures.GpuTarget(number) for number in (80, 86, 90)]
    command = architectures.CommandArchitectures(parsed(f"nvcc -c a.cu {asked}")).command_for(targets)
    assert re.findall(r"code=compute_(\d+)", " ".join(command.words)) == ptx


def test_torch_is_found_behind_a_header(tmp_path):
    (tmp_path / "a.cu").write_text('#include "a.h"\n')
    (tmp_path / "a.h").write_text('#include "a.h"\n#include <vector>\n')
    settings, command = SimpleNamespace(work=str(tmp_path)), parsed(f"nvcc -c {tmp_path}/a.cu")
    assert not includes.torch_headers(settings, command)
    (tmp_path / "a.h").write_text("  # include <ATen/ATen.h>\n")
    assert includes.torch_headers(settings, command) == ["ATen/ATen.h"]


def test_relative_includes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inc").mkdir()
    given = parsed("nvcc -I. -I inc --include-path=inc -isysteminc -Xcompiler=-Iinc -Iabsent inc")

    assert " ".join(flags.with_absolute_includes(given).words).replace(str(tmp_path), "@") == (
        "-I@ -I @/inc --include-path=@/inc -isystem@/inc -Xcompiler=-I@/inc -Iabsent inc"
    )
