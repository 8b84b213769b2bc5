"""One input changes at a time. What is installed always equals what plain setuptools builds from scratch."""

import shutil

import pytest

from tests.beds import pretend
from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, Repository, site_packages

SETUP = """\
import importlib.metadata, os, shutil, subprocess, sys
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
import helper, numpy

OUTSIDE = {outside!r}
def ask(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.strip()

try:
    from optional import VALUE as optional
except ImportError:
    optional = None
asked = "--fast" in sys.argv
if asked:
    sys.argv.remove("--fast")
facts = [
    os.environ.get("OPTION"), os.environ.copy().get("COPIED"), os.getenv("GIVEN"), ask("make", "-s"),
    numpy.__version__, helper.torch.version.__version__, optional, importlib.metadata.version("metadata-only"),
    open(OUTSIDE + "/settings.txt").read(), os.path.exists(OUTSIDE + "/marker"), ask("generator"),
    bool(shutil.which("optional-tool")), ask("git", "describe", "--tags", "--abbrev=0"), asked,
    len(open("weights.npy").read()),
]

class Build(build_ext):
    def run(self):
        with open("facts.h", "w") as header:
            header.write('#define FACTS "%s"\\n' % " ".join(map(str, facts)))
        super().run()

native = Extension(
    "probe._native", ["native.c"], libraries=["outer"], extra_compile_args=["-march=native"],
    include_dirs=["first", "second", OUTSIDE + "/named", numpy.INCLUDE, numpy.INCLUDE + "/../vendor"],
)
setup(name="probe", version="1", packages=["probe"], ext_modules=[native], cmdclass={{"build_ext": Build}})
"""
NATIVE = """\
#include <stdio.h>
#include <shadowed.h>
#include <through_cpath.h>
#include <named.h>
#include <from_numpy.h>
#include <from_shared_folder.h>
#include "facts.h"
#include "linked.h"
#include "ignored.h"
int outer(void);
void report(void) {
    printf("%s: %d %d %d %d ", FACTS, 1, SHADOWED, CPATH, NAMED);
    printf("%d %d %d %d %d %d\\n", NUMPY, CUDNN, LINKED, IGNORED, CPU, outer());
}
"""
INIT = "import ctypes, glob\nctypes.CDLL(glob.glob(__path__[0] + '/_native*.so')[0]).report()\n"
# The compiler's idea of -march=native comes from a file, as if the build ran on another node.
ON_SOME_CPU = 'case "$*" in *-march=native*) set -- "$@" -DCPU="$(cat {})" ;; esac'
TOKEN = "t0ken-that-must-stay-secret"


class Probe:
    """A package that prints every input of its build."""

    def __init__(self, user):
        self.user, self.site, self.options, self.setup_options = user, site_packages(user.env), [], []
        self.outside = user.folder / "outside"
        for name, macro in {
            "cpath/through_cpath.h": "CPATH",
            "named/named.h": "NAMED",
            "real.h": "LINKED",
        }.items():
            self.define(self.outside / name, macro, 1)
        user.write("outside/settings.txt", "one")
        user.write("outside/cpu", "1")
        self.program("generator", "echo one")
        self.library(1)
        self.numpy(1)
        self.cudnn(1)
        self.distribution("metadata_only", 1)
        self.torch("2.14.1")
        self.cxx = pretend.gcc(user, "12.2.0", ON_SOME_CPU.format(self.outside / "cpu"))
        user.site(f"stacks: {{name: some-cpu, cxx: {self.cxx}}}")
        user.variables.update(
            CPATH=str(self.outside / "cpath"),
            LIBRARY_PATH=str(self.outside / "lib"),
            PATH=f"{self.outside}/bin:/usr/local/bin:/usr/bin:/bin",
        )
        self.origin = Repository(user.folder / "probe")
        self.tree = self.origin.folder
        self.origin.git("rm", "-r", ".")
        (self.tree / "linked.h").symlink_to(self.outside / "real.h")
        self.define(self.tree / "ignored.h", "IGNORED", 1)
        (self.tree / "weights.npy").write_text("1")
        self.origin.commit(
            {
                "setup.py": SETUP.format(outside=str(self.outside)),
                "helper.py": "import os, torch.version\n",
                "Makefile": "all:\n\t@echo $(FOR_MAKE)\n",
                "native.c": NATIVE,
                "second/shadowed.h": "#define SHADOWED 1\n",
                "probe/__init__.py": INIT,
                ".gitignore": "ignored.h\n*.npy\n",
            }
        )
        self.origin.git("tag", "v1")

    def define(self, header, macro, value):
        self.user.write(header, f"#define {macro} {value}\n")

    def program(self, name, body):
        self.user.write(f"outside/bin/{name}", f"#!/bin/sh\n{body}\n", 0o755)

    def library(self, value):
        folder = self.user.write("outside/lib/outer.c", f"int outer(void) {{ return {value}; }}\n").parent
        sh("sh", "-c", "gcc -fPIC -c outer.c && ar rcs libouter.a outer.o", cwd=folder)

    def distribution(self, name, version):
        for old in self.site.glob(f"{name}-*.dist-info"):
            shutil.rmtree(old)
        self.user.write(
            self.site / f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n"
        )

    def numpy(self, version):
        self.distribution("numpy", version)
        self.user.write(self.site / "numpy/__init__.py", f"__version__ = {version}\nINCLUDE = __path__[0]\n")
        self.define(self.site / "numpy/from_numpy.h", "NUMPY", version)

    def cudnn(self, version):
        """One of several packages that install into the folder `vendor`, as NVIDIA's do into theirs."""
        self.distribution("nvidia_cudnn", version)
        self.define(self.site / "vendor/from_shared_folder.h", "CUDNN", version)
        self.user.write(
            self.site / f"nvidia_cudnn-{version}.dist-info/RECORD", "vendor/from_shared_folder.h,,\n"
        )

    def torch(self, version):
        pretend.torch(self.user.env, f"{version}+cu130")

    def export(self, **variables):
        self.user.variables.update({name: str(value) for name, value in variables.items()})

    def other_cpath(self):
        self.define(self.outside / "earlier/through_cpath.h", "CPATH", 7)
        self.export(CPATH=f"{self.outside}/earlier:{self.outside}/cpath")

    def retag(self):
        self.origin.git("tag", "-a", "v2", "-m", "Two")

    def set_option(self):
        self.options += ["--set", "GIVEN=yes"]
        self.setup_variables = {"GIVEN": "yes"}

    setup_variables = {}

    def add_argument(self, *options):
        self.options += options
        self.setup_options = ["--fast"]

    def add_patch(self):
        (self.tree / "native.c").write_text(NATIVE.replace("FACTS, 1", "FACTS, 3"))
        self.patch = self.user.write("change.patch", self.origin.git("diff") + "\n")
        self.origin.git("checkout", "native.c")
        self.options += ["--patch", self.patch]

    patch = None

    def submit(self):
        run = self.user.json("submit", self.tree, *NO_GPU, *self.options)
        return self.user.python("import probe"), run["cached"]

    def built_from_scratch(self):
        copy = self.user.folder / "from-scratch"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.tree, copy, symlinks=True)
        if self.patch:
            sh("git", "apply", self.patch, cwd=copy)
        python, variables = (
            self.user.env / "bin/python",
            {**self.setup_variables, "CC": self.cxx.with_name("gcc")},
        )
        built = self.user.shell(
            python, "-B", "setup.py", "build_ext", "-i", *self.setup_options, cwd=copy, env=variables
        )
        assert built.returncode == 0, built.stderr
        return self.user.shell(python, "-B", "-c", "import probe", cwd=copy).stdout.strip()


READ = {
    "variables": {
        "an exported variable": lambda p: p.export(OPTION=TOKEN),
        "a variable that only make reads": lambda p: p.export(FOR_MAKE=1),
    },
    "settings": {
        "a variable read from a copy of the environment": lambda p: p.export(COPIED=1),
        "--set": Probe.set_option,
        "--build-option": lambda p: p.add_argument("--build-option=--fast"),
        "--patch": Probe.add_patch,
        "the CPU behind -march=native": lambda p: p.user.write("outside/cpu", "2"),
    },
    "headers and libraries": {
        "a header found through CPATH": lambda p: p.define(p.outside / "cpath/through_cpath.h", "CPATH", 2),
        "CPATH itself": Probe.other_cpath,
        "a header in a folder that setup.py names": lambda p: p.define(
            p.outside / "named/named.h", "NAMED", 2
        ),
        "a header that shadows one of the source": lambda p: p.origin.commit(
            {"first/shadowed.h": "#define SHADOWED 2\n"}
        ),
        "a header that shadows one of CPATH": lambda p: p.define(
            p.outside / "named/through_cpath.h", "CPATH", 9
        ),
        "a header behind a symlink": lambda p: p.define(p.outside / "real.h", "LINKED", 2),
        "a header that git ignores": lambda p: p.define(p.tree / "ignored.h", "IGNORED", 2),
        "a static library found through LIBRARY_PATH": lambda p: p.library(2),
    },
    "packages": {
        "a header of a package that is not imported": lambda p: p.cudnn(2),
        "NumPy": lambda p: p.numpy(2),
        "torch, imported through a helper": lambda p: p.torch("2.14.2"),
        "an optional module that appears": lambda p: p.user.write(p.site / "optional.py", "VALUE = 1"),
        "a module that belongs to no package": lambda p: p.user.write(p.site / "optional.py", "VALUE = 22"),
        "a package whose version alone is read": lambda p: p.distribution("metadata_only", 2),
        "-C": lambda p: p.add_argument("-C--build-option=--fast"),
    },
    "files, programs and git": {
        "a commit": lambda p: p.origin.edit("native.c", "FACTS, 1", "FACTS, 2"),
        "a new tag on the same commit": Probe.retag,
        "a file outside the source": lambda p: p.user.write("outside/settings.txt", "two"),
        "a path whose existence is tested": lambda p: p.user.write("outside/marker", ""),
        "a program that the build runs": lambda p: p.program("generator", "echo two"),
        "a program that the build looks for": lambda p: p.program("optional-tool", ""),
        "data that the snapshot leaves out": lambda p: (p.tree / "weights.npy").write_text("22"),
    },
}
NOT_READ = {
    "another variable": lambda p: p.export(UNRELATED=1),
    "another login's variables": lambda p: p.export(TERM="vt100", SSH_TTY="/dev/pts/9", COLUMNS=99),
    "another header in CPATH's folder": lambda p: p.define(p.outside / "cpath/unused.h", "UNUSED", 1),
    "another folder on CPATH": lambda p: p.export(CPATH=f"{p.outside}/bin:{p.outside}/cpath"),
    "another package": lambda p: p.distribution("unrelated", 1),
    "another program": lambda p: p.program("unrelated", ""),
    "a job's log beside the code": lambda p: p.user.write("probe/slurm-123.out", "log"),
    "a data set beside the code": lambda p: p.user.write("probe/data/scene/0001.png", "picture"),
    "a file's time": lambda p: (p.outside / "named/named.h").touch(),
}


@pytest.mark.long
@pytest.mark.parametrize("group", READ)
def test_each_input_that_was_read_gives_the_result_of_a_fresh_build(user, group):
    probe = Probe(user)
    before, _ = probe.submit()
    for kind, change in READ[group].items():
        change(probe)
        installed, _ = probe.submit()
        assert installed == probe.built_from_scratch() != before, kind
        before = installed
    # The package itself prints the token, and so holds it. hpcbuild's own records must not.
    records = [*user.home.rglob("*.json"), *user.home.glob("runs/*/*.sbatch"), *user.env.rglob("*.json")]
    assert not [path for path in records if TOKEN in path.read_text()]


def test_no_input_that_was_not_read_causes_a_build(user):
    probe = Probe(user)
    # make lists the top of the source, so the folder itself is an input. What it holds is not.
    user.write("probe/data/scene/0000.png", "picture")
    first, _ = probe.submit()
    for kind, change in NOT_READ.items():
        change(probe)
        assert probe.submit() == (first, True), kind
    probe.export(OPTION=1)
    assert probe.submit()[1] is False
    del user.variables["OPTION"]
    assert probe.submit() == (first, True), "both builds stay in the store"


def test_torch_in_a_test_extra_does_not_make_a_package_need_torch(user):
    origin = user.repository()
    origin.edit("setup.py", "packages=", 'extras_require={"test": ["torch"]}, packages=')
    user.run("submit", origin.url, *NO_GPU)
    assert user.json("store", "list")["entries"][0]["parts"]["torch"] == "none"


def test_sync_repeats_settings_and_notices_read_inputs_but_never_drops_a_variable(user):
    probe = Probe(user)
    probe.set_option()
    probe.submit()
    probe.numpy(2)
    assert "the package numpy changed" in user.run("sync").stdout
    assert user.python("import probe") == probe.built_from_scratch()

    probe.export(OPTION=1)
    with_option, _ = probe.submit()
    del user.variables["OPTION"]
    assert user.json("sync")["events"] == []
    probe.numpy(3)
    (event,) = user.json("sync", status=1)["events"]
    assert event["cause"] == "variable-needed" and "--set OPTION=VALUE" in event["detail"]
    assert user.python("import probe") == with_option


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--set", "NOVALUE"], 2, "NAME=VALUE"),
        (["--set", "1X=2"], 2, "--set: '1X' is not a variable name"),
        (["-C", "=x"], 2, "-C"),
        (["--patch", "nowhere.patch"], 2, "nowhere.patch: No such file"),
        (["--patch", "tinykernel/setup.py"], 2, "is not a patch"),
        (["--patch", "stale.patch"], 1, "stale.patch does not apply"),
        (["--ref", "main", "six"], 2, "--ref is for one package"),
    ],
)
def test_bad_settings_stop_before_any_job(user, words, status, said):
    user.write("stale.patch", "--- a/native.c\n+++ b/native.c\n@@ -1 +1 @@\n-int other;\n+int another;\n")
    done = user.run("submit", user.repository().folder, *NO_GPU, *words, status=status)
    assert said in done.stdout + done.stderr and not (user.home / "runs").exists()
