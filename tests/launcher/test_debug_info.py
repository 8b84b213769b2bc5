"""An object has full debug information only if the package or the user asks for it."""

import sysconfig
from types import SimpleNamespace

import pytest

from orchestrator.payload.in_build import debug_info
from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, site_packages

PYTHONS = "-DNDEBUG -g -O2"
SETUP = """
from setuptools import Extension, setup

extensions = [Extension("asked", ["asked.c"], extra_compile_args=["-g"]), Extension("unasked", ["unasked.c"])]
setup(name="debugged", version="1.0", ext_modules=extensions)
"""
MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&definition); }
"""


@pytest.mark.parametrize(
    ("users", "words", "lowered"),
    [
        ("", f"gcc {PYTHONS} -fPIC", f"gcc {PYTHONS} -g1 -fPIC"),
        ("", f"gcc {PYTHONS} -fPIC -g", f"gcc {PYTHONS} -g1 -fPIC -g"),
        ("", f"gcc -g {PYTHONS}", None),
        ("", "gcc -O2 -g -DNDEBUG", None),
        (PYTHONS, f"gcc {PYTHONS} -fPIC", None),
    ],
)
def test_only_pythons_own_flag_is_lowered(monkeypatch, users, words, lowered):
    monkeypatch.setitem(sysconfig.get_config_vars(), "CFLAGS", PYTHONS)
    for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS"):
        monkeypatch.setenv(name, users)
    compiler = SimpleNamespace(compiler_so=words.split(), compiler_so_cxx=words.split())
    debug_info.lower_pythons(compiler)
    assert compiler.compiler_so == compiler.compiler_so_cxx == (lowered or words).split()


def test_a_build_has_types_only_where_it_asks_and_lines_everywhere(user):
    user.write("debugged/setup.py", SETUP)
    for name in ("asked", "unasked"):
        user.write(f"debugged/{name}.c", MODULE.replace("NAME", name))

    user.run("submit", user.folder / "debugged", *NO_GPU)

    for name in ("asked", "unasked"):
        (library,) = site_packages(user.env).glob(f"{name}.*.so")
        information = sh("readelf", "--debug-dump=info,decodedline", library)
        assert ("DW_TAG_structure_type" in information) == (name == "asked")
        assert f"{name}.c" in information.partition(".debug_line")[2]
