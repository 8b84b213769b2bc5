"""Whatever a build reads, by whichever program, a change to it gives a new build, and nothing else does."""

import json
import os
import shutil
import subprocess

import pytest

from orchestrator.payload.base import watcher_calls
from tests.beds import debian, no_ptrace
from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, site_packages

SETUP = """\
import glob, os, subprocess
from setuptools import Extension, setup

def ask(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, **options).stdout.strip()

macros, flags, folders = [], [], []
{code}
native = Extension("p._n", [{source!r}], define_macros=macros, extra_compile_args=flags, include_dirs=folders)
setup(name="p", version="1", packages=["p"], ext_modules=[native])
"""
NATIVE = """\
{code}
#ifdef __cplusplus
extern "C" {{
#endif
int value(void) {{ return {value}; }}
void *PyInit__n(void) {{ return 0; }}
#ifdef __cplusplus
}}
#endif
"""
VALUE = "import ctypes, glob, p; print(ctypes.CDLL(glob.glob(p.__path__[0] + '/_n*.so')[0]).value())"
UNLESS_DEFINED = "#ifndef {0}\n#define {0} 0\n#endif\n"


def record_of(path):
    return json.loads(path.read_text())


class Package:
    """One C file. It is cheap to build, so each test can build it many times."""

    def __init__(self, user, python="", c="", value="0", source="n.c"):
        self.user = user
        self.folder = user.write("p/setup.py", SETUP.format(code=python, source=source)).parent
        user.write(f"p/{source}", NATIVE.format(code=c, value=value))
        user.write("p/p/__init__.py", "")
        user.variables["PATH"] = f"{user.folder}/bin:/usr/local/bin:/usr/bin:/bin"

    def submit(self, *options, env=None):
        """Return the installed value, and what was said."""
        done = self.user.run("submit", self.folder, *NO_GPU, *options, "--env", env or self.user.env)
        return int(self.user.python(VALUE, env)), done.stdout + done.stderr

    def is_stored(self, *options):
        return self.user.json("submit", self.folder, *NO_GPU, *options)["cached"]

    def compiles(self):
        """Return how the compiler cache did in the last run."""
        progress = max(self.user.home.glob("runs/*/build.progress"), key=lambda path: path.stat().st_mtime)
        return [line.split()[1] for line in progress.read_text().splitlines() if line.startswith("compiled ")]

    def follow(self, changes):
        """Each change adds 1 to the value. The plan must name it."""
        expected, _ = self.submit()
        assert self.is_stored()
        for name, change in changes.items():
            change()
            expected += 1
            value, said = self.submit()
            assert value == expected, name
            assert name in said, said


def test_files_count_whichever_process_reads_them(user):
    outside = user.folder / "sw"
    user.write(
        "reader.c",
        '#include <stdio.h>\nint main(int n, char **v) { return putchar(getc(fopen(v[1], "r"))) < 0; }',
    )
    sh("gcc", "-static", "reader.c", "-o", "reader", cwd=user.folder)
    for name in ("static", "cleared", "v0/tile", "listed/.keep"):
        user.write(f"sw/{name}", "0")
    user.write("sw/v1/tile", "1")
    (outside / "current").symlink_to("v0")
    user.write("sw/include/.keep", "")
    python = f"""
folders.append("{outside}/include")
macros += [
    ("STATIC", ask("{user.folder}/reader", "{outside}/static")),
    ("CLEARED", ask("/bin/cat", "{outside}/cleared", env={{}})),
    ("LINKED", open(os.path.realpath("{outside}/current/tile")).read()),
    ("LISTED", str(len(glob.glob("{outside}/listed/*")))),
    ("DATA", open("tuned.csv").read() if os.path.exists("tuned.csv") else "0"),
]
"""
    c = '#if __has_include("fast.h")\n#define FAST 1\n#else\n#define FAST 0\n#endif'
    package = Package(user, python, c, "STATIC + CLEARED + LINKED + LISTED + DATA + FAST", source="n.C")
    package.follow(
        {
            "sw/static changed": lambda: user.write("sw/static", "1"),
            "sw/cleared changed": lambda: user.write("sw/cleared", "1"),
            "sw/current changed": lambda: sh("ln", "-sfn", "v1", outside / "current"),
            "sw/listed changed": lambda: user.write("sw/listed/new", ""),
            "include/fast.h changed": lambda: user.write("sw/include/fast.h", ""),
            "tuned.csv changed": lambda: user.write("p/tuned.csv", "1"),
        }
    )


def test_variables_count_whichever_program_reads_them(user):
    for version in (0, 1):
        user.write(
            f"sw/{version}/foo.pc", f"Name: foo\nDescription: x\nVersion: 1\nCflags: -DFOO={version}\n"
        )
        user.write(f"home{version}/sdk/sdk.h", f"#define SDK {version}\n")
    user.write("p/tools/generate", '#!/bin/sh\necho "${TILE:-0}"\n', 0o755)
    python = """
flags.append(ask("pkg-config", "--cflags", "foo"))
folders.append(os.path.expanduser("~/sdk"))
macros += [("TILE", ask("./tools/generate")), ("MAMBA", os.getenv("MAMBA_FORCE_BUILD", "0"))]
macros += [("SESSION", str(len(os.getenv("SLURM_JOB_NAME", "") + os.getenv("DISPLAY", ""))))]
"""
    c = UNLESS_DEFINED.format("FLAG") + "#include <sdk.h>"
    package = Package(user, python, c, "FOO + SDK + TILE + MAMBA + FLAG + SESSION")
    user.variables.update(PKG_CONFIG_PATH=f"{user.folder}/sw/0", HOME=f"{user.folder}/home0")

    def export(**variables):
        return lambda: user.variables.update(variables)

    package.follow(
        {
            "the variable PKG_CONFIG_PATH changed": export(PKG_CONFIG_PATH=f"{user.folder}/sw/1"),
            "the variable HOME changed": export(HOME=f"{user.folder}/home1"),
            "the variable TILE changed": export(TILE="1"),
            "the variable MAMBA_FORCE_BUILD changed": export(MAMBA_FORCE_BUILD="1"),
            "the variable CFLAGS changed": export(CFLAGS="-DFLAG=1"),
        }
    )
    user.variables.update(UNRELATED="1", DISPLAY=":7")
    assert package.is_stored()
    assert package.submit("--force")[0] == 5, "a variable that is ignored does not reach the build"

    user.variables.update(CC="x86_64-conda-linux-gnu-cc", CFLAGS="-DFLAG=2")
    value, said = package.submit()
    assert value == 4 and "not given CFLAGS, which were set for x86_64-conda-linux-gnu-cc" in said


@pytest.mark.parametrize(
    "reading",
    [
        "sum(name.startswith('OP_') for name in os.environ.copy().keys())",
        "ask('awk', 'BEGIN { print (length(ENVIRON[\"OP_\" \"ADAM\"]) > 0) }')",
    ],
    ids=["a copy", "a program that is not known"],
)
def test_all_variables_count_once_they_are_gone_through_and_none_is_stored(user, reading):
    setup = SETUP.partition("macros,")[0] + f"setup(name='all', version=str({reading}), py_modules=[])\n"
    package = user.write("all/setup.py", setup).parent
    token = "t0ken-that-must-stay-secret"
    for variables, version, is_stored in (
        ({}, "0", False),
        ({"TERM": "vt52"}, "0", True),
        ({"OP_ADAM": token}, "1", False),
    ):
        run = user.json("submit", package, env=variables)
        assert (run["packages"][0]["version"], run["cached"]) == (version, is_stored)
    assert not [path for path in user.home.rglob("*.json") if token in path.read_text()]


def test_the_compiler_cache_serves_only_what_read_the_same(user):
    user.write("p/blob.ptx", "0")
    c = """
#if __has_include("fast.h")
#define FAST 1
#else
#define FAST 0
#endif
#include <found.h>
__asm__(".section .rodata\\nblob: .incbin \\"blob.ptx\\"\\n.text");
extern const char blob[] __attribute__((visibility("hidden")));
"""
    for number in (0, 1):
        user.write(f"cpath{number}/found.h", f"#define FOUND {number}\n")
    user.variables["CPATH"] = f"{user.folder}/cpath0"
    # Debian 12's ccache misses both `__has_include` and `.incbin`. It must not be used for being there.
    old = debian.unpacked("old-ccache", ["ccache", "libhiredis0.14"])
    libraries = next(old.glob("usr/lib/*-linux-gnu"))
    user.write(
        "bin/ccache", f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {old}/usr/bin/ccache "$@"\n', 0o755
    )
    assert "ccache version" in sh(user.folder / "bin/ccache", "--version")
    package = Package(user, c=c, value="FAST + FOUND + blob[0] - '0'")
    assert (package.submit()[0], package.compiles()) == (0, ["miss"])

    user.write("p/p/__init__.py", "# Only Python changes.")
    other = user.new_env("other")
    assert (package.submit(env=other)[0], package.compiles()) == (0, ["hit"])
    user.write("cpath0/found.h", "#define FOUND 1\n")
    assert package.submit()[0] == 1, "a build from the cache knows the headers of its objects"
    user.write("cpath0/found.h", "#define FOUND 0\n")

    user.variables["CPATH"] = f"{user.folder}/cpath1:{user.folder}/cpath0"
    assert package.submit()[0] == 1
    user.write("p/fast.h", "")
    assert (package.submit()[0], package.compiles()) == (2, ["miss"])
    user.write("p/blob.ptx", "1")
    assert (package.submit()[0], package.compiles()) == (3, ["miss"])
    assert (package.submit("--force")[0], package.compiles()) == (3, ["miss"])

    for entry in user.home.glob("ccache/hpcbuild-objects/*/*.zip"):
        entry.write_bytes(entry.read_bytes()[:-40])
    user.write("p/p/__init__.py", "# And again.")
    assert (package.submit()[0], package.compiles()) == (3, ["miss"])


def test_a_variable_that_setup_py_sets_for_nvcc_is_part_of_the_cache_s_key(user):
    python = """
os.environ["NVCC_APPEND_FLAGS"] = "-DANSWER=1"
if "bdist_wheel" in __import__("sys").argv:
    subprocess.check_call(["nvcc", "-c", "answer.cpp", "-o", "answer.o"])
    subprocess.check_call(["gcc", "answer.o", "-o", "answer"])
    macros.append(("ANSWER", str(subprocess.call("./answer"))))
"""
    user.write("p/answer.cpp", "int main() { return ANSWER; }\n")
    package = Package(user, python, value="ANSWER")
    assert package.submit()[0] == 1
    setup = package.folder / "setup.py"
    setup.write_text(setup.read_text().replace("ANSWER=1", "ANSWER=2"))
    assert package.submit()[0] == 2


def test_another_login_env_or_user_gets_the_stored_wheel(user):
    package = Package(user, 'macros.append(("ONE", ask("sh", "-c", "echo 1")))', "#include <Python.h>", "ONE")
    (user.folder / "store").mkdir()
    user.site(f"storage: {{shared_store: {user.folder}/store}}")
    package.submit()

    user.write(site_packages(user.env) / "unrelated-1.dist-info/METADATA", "Name: unrelated\nVersion: 1\n")
    user.write("bin/unrelated", "", 0o755)
    user.write("p/slurm-123.out", "log")
    user.write("lib/libunrelated.so", "")
    user.variables.update(
        UNRELATED="1", SSH_TTY="/dev/pts/9", LANG="de_DE.UTF-8", LD_LIBRARY_PATH=f"{user.folder}/lib"
    )
    assert package.is_stored()
    cron = ["env", "-i", "PATH=/usr/bin:/bin", f"HPCBUILD_HOME={user.home}", "HPCBUILD_SITE=local"]
    synced = subprocess.run([*cron, *user.program, "sync", "--json"], capture_output=True, cwd="/")
    assert json.loads(synced.stdout)["events"] == [], synced.stderr

    shutil.copytree(user.home / "config", user.folder / "colleague/config")
    user.variables.update(
        HPCBUILD_HOME=f"{user.folder}/colleague", HOME=f"{user.folder}/colleague", USER="other"
    )
    other = user.new_env("other")
    shutil.rmtree(user.env)
    user.env = other
    assert package.is_stored()


def test_a_build_that_uses_the_network_is_not_reused_and_says_so(user):
    python = """
import socket
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
"""
    package = Package(user, python)
    assert "will not be reused, since python" in package.submit()[1]
    _, said = package.submit()
    assert "used the network" in said and package.compiles() == ["hit"]
    assert user.json("sync")["events"] == []


def test_a_build_with_torch_serves_an_env_with_other_packages(user):
    """torch imports NumPy and more if they are there, which is none of the build's business."""
    user.env = user.new_env("torch", torch=True)
    user.write("p/kernel.cu", "__global__ void put(int* p) { *p = 1; }\n")
    python = """
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
import functools
setup = functools.partial(setup, cmdclass={"build_ext": BuildExtension})
Extension = lambda name, sources, **_: CUDAExtension(name, [*sources, "kernel.cu"])
"""
    package = Package(user, python, source="n.cpp")
    (package.folder / "n.cpp").write_text(
        "#include <Python.h>\n"
        'static PyModuleDef self = {PyModuleDef_HEAD_INIT, "_n"};\n'
        "PyMODINIT_FUNC PyInit__n() { return PyModuleDef_Init(&self); }\n"
    )
    assert not package.is_stored()
    user.env = user.new_env("other", torch=True)
    user.write(site_packages(user.env) / "tqdm.py", "tqdm = None\n")
    user.write(user.env / "bin/ninja", '#!/bin/sh\nexec /usr/bin/ninja "$@"\n', 0o755)
    user.variables["UNRELATED"] = "1"
    assert package.is_stored()
    user.write("p/p/__init__.py", "# Only Python changes.")
    assert not package.is_stored() and package.compiles() == ["hit", "hit"]


def test_a_cmake_build_follows_what_it_finds_and_serves_another_env(user):
    lists = """\
cmake_minimum_required(VERSION 3.18)
project(p LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
find_library(OPTIONAL nosuchlibrary)
find_file(TUNING tuning.h PATH_SUFFIXES include REQUIRED)
add_library(tiny STATIC tiny.cpp)
"""
    user.write("p/CMakeLists.txt", lists)
    user.write("p/tiny.cpp", "int tiny;\n")
    for version in (1, 2):
        user.write(f"sw/{version}/include/tuning.h", "")
    package = Package(user)
    recipe = [
        "--recipe",
        user.write("p.yaml", "{cmake: {}, architectures: {compiled: no}}"),
        "--source",
        package.folder,
        *NO_GPU,
    ]
    user.variables["CMAKE_PREFIX_PATH"] = f"{user.folder}/sw/1"
    user.run("submit", *recipe)

    user.env = user.new_env("other")
    user.write(user.env / "bin/some-script", "", 0o755)
    user.variables.update(UNRELATED="1", PATH=f"{user.env}/bin:{user.variables['PATH']}")
    said = user.run("submit", *recipe, "--dry-run").stdout
    assert "does not serve" not in said, said
    assert user.json("submit", *recipe)["cached"]
    user.variables["CMAKE_PREFIX_PATH"] = f"{user.folder}/sw/2"
    assert "the variable CMAKE_PREFIX_PATH changed" in user.run("submit", *recipe, "--dry-run").stdout


def test_where_ptrace_is_forbidden_a_build_works_but_is_not_reused(user):
    package = Package(user, value="7")
    done = user.shell(*no_ptrace.COMMAND, *user.program, "submit", package.folder, *NO_GPU)
    assert done.returncode == 0 and "does not let hpcbuild watch it" in done.stdout, done.stdout + done.stderr
    assert user.python(VALUE) == "7" and package.compiles() == ["uncached"]
    assert not package.is_stored() and package.compiles() == ["miss"]


def test_a_module_counts_by_its_source_wherever_its_byte_code_is_kept(user):
    user.write("sw/helper.py", "VALUE = 0\n")
    python = f"import sys; sys.path.append('{user.folder}/sw')\nimport helper\n"
    python += "macros.append(('V', str(helper.VALUE)))"
    python += "\n__import__('ctypes').CDLL(None).open(b'/proc/cpuinfo', 0)"
    package = Package(user, python, "#include <stdio.h>", "V")
    user.variables["PYTHONPYCACHEPREFIX"] = f"{user.folder}/byte-code"
    package.submit()
    (record,) = user.home.glob("store/*/*/inputs.json")
    files = record_of(record)["files"]
    assert {f"{user.folder}/sw/helper.py", "/usr/include/stdio.h"} <= set(files), "system folders count too"
    assert not [path for path in files if "byte-code" in path]
    assert "/proc/cpuinfo" not in files and record_of(record)["native_cpu"] is None, "only a library read it"
    del user.variables["PYTHONPYCACHEPREFIX"]
    assert package.is_stored()

    Package(user, "open('/proc/cpuinfo').close()").submit()
    (tuned,) = set(user.home.glob("store/*/*/inputs.json")) - {record}
    assert record_of(tuned)["native_cpu"]


def test_hpcbuilds_own_real_path_agrees_with_pythons(tmp_path, monkeypatch):
    (tmp_path / "real/inner").mkdir(parents=True)
    (tmp_path / "real/file.h").touch()
    (tmp_path / "link").symlink_to("real/inner")
    (tmp_path / "dangling").symlink_to("real/nowhere")
    monkeypatch.chdir(tmp_path)
    for path in ("link/../file.h", f"{tmp_path}/link", "dangling", "link/absent.h", "<built-in>", "", "."):
        assert watcher_calls.real_path(path) == os.path.realpath(path)
