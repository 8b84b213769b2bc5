"""A build is given all that it reads of its folder, and its wheel belongs to no env."""

import shutil

import pytest

from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, contents, site_packages

SETUP = """\
import glob, os, subprocess, sys
from setuptools import Extension, find_packages, setup
{code}
setup(name="p", version="1", ext_modules=[Extension("p._n", ["n.c"], {extension})], {options})
"""
NATIVE = """\
#include <Python.h>
{code}
static PyModuleDef self = {{PyModuleDef_HEAD_INIT, "_n", 0, -1}};
PyMODINIT_FUNC PyInit__n(void) {{
    PyObject *module = PyModule_Create(&self);
    PyModule_AddIntConstant(module, "value", {value});
    return module;
}}
"""
VALUE = "import p; print(p.value)"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 7\n"


def project(user, python="", extension="", options="packages=find_packages()", c="", value="1"):
    user.write("p/p/__init__.py", "from ._n import value\n")
    user.write("p/n.c", NATIVE.format(code=c, value=value))
    return user.write("p/setup.py", SETUP.format(code=python, extension=extension, options=options)).parent


def is_stored(user, folder):
    return user.json("submit", folder, *NO_GPU)["cached"]


def library(user, path, value):
    sh(
        "gcc",
        "-shared",
        "-fPIC",
        "-xc",
        "-",
        "-o",
        user.folder / path,
        input=f"int v() {{ return {value}; }}",
    )


def git(folder, *words):
    sh("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *words, cwd=folder)


def test_what_looks_like_a_leftover_is_source_if_the_build_reads_it_and_never_stale(user):
    options = "packages=find_packages(), package_data={'p': ['*.so', '*.out']}"
    python = "glob.glob('**/*.cu', recursive=True); subprocess.check_call(['make', '-C', 'made'])"
    c = 'int v(), made();\n#include "made/table.h"'
    objects = "extra_objects=['build/vendor.o', 'made/made.o']"
    folder = project(user, python, objects, options, c, "v() + made() + TABLE")
    user.write("p/made/Makefile", "all: made.o table.h\ntable.h: table.txt\n\tcp $< $@\n")
    user.write("p/made/made.c", "int made() { return 10; }\n")
    user.write("p/made/table.txt", "#define TABLE 100\n")
    for name in ("p/reference.out", "p/build/__init__.py", "p/CMakeLists.txt", "build/notes.txt"):
        user.write(f"p/{name}", "")
    library(user, "p/p/_vendor.abi3.so", 1)
    sh("gcc", "-c", "-fPIC", "-xc", "-", "-o", folder / "build/vendor.o", input="int v() { return 1; }")
    user.write("p/p/removed.py", "")
    sh(user.env / "bin/python", "setup.py", "build", "build_ext", "--inplace", cwd=folder)
    (folder / "p/removed.py").unlink()
    user.write("p/made/made.c", "int made() { return 20; }\n")
    user.write("p/made/table.txt", "#define TABLE 200\n")

    before = contents(folder)
    assert not is_stored(user, folder)
    assert (user.python(VALUE), contents(folder)) == ("221", before)
    installed = site_packages(user.env) / "p"
    names = {path.name for path in installed.iterdir() if not path.name.startswith(("__", "_n."))}
    assert names == {"reference.out", "build", "_vendor.abi3.so"}

    for log in ("slurm-1.out", "train_7.out", "p/debug.log", "made/slurm-2_1.out"):
        user.write(f"p/{log}", "log")
    assert is_stored(user, folder)

    user.write("p/p/second.out", "")
    assert not is_stored(user, folder) and (installed / "second.out").exists()
    copy = shutil.copytree(folder, user.folder / "copy")
    assert is_stored(user, copy)
    (copy / "p/reference.out").write_text("other")
    assert not is_stored(user, copy) and (installed / "reference.out").read_text() == "other"


def test_a_copy_of_a_project_is_built_with_its_own_data(user):
    user.write("p/data/tuned.csv", "1")
    setup = (
        "from setuptools import setup\nsetup(name='p', version=open('data/tuned.csv').read(), py_modules=[])"
    )
    folder = user.write("p/setup.py", setup).parent
    user.run("submit", folder)
    copy = shutil.copytree(folder, user.folder / "copy")
    user.write("copy/data/tuned.csv", "2")
    assert user.json("submit", copy)["packages"][0]["version"] == "2"


def test_git_lfs_data_comes_from_the_checkout_and_a_pointer_is_refused_before_the_job(user):
    python = "assert 'dirty' not in subprocess.getoutput('git describe --always --dirty'); open('table.npy').read()"
    folder = project(user, python, options="packages=['p'], package_data={'p': ['*.pt']}")
    for name in ("p/weights.pt", "table.npy"):
        user.write(f"p/{name}", "weights")
    user.write("p/demo.pt", POINTER)
    user.write("p/.gitattributes", "*.pt filter=lfs\n*.npy filter=lfs\n")
    git(folder, "init")
    # As git-lfs does it, the commit gets a pointer and the folder keeps the data.
    git(folder, "config", "filter.lfs.clean", f"cat >/dev/null; cat {user.write('pointer', POINTER)}")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")

    refused = user.run("submit", f"git+{folder.as_uri()}", *NO_GPU, status=None)
    assert refused.returncode and "Git LFS pointer" in refused.stdout and "git lfs pull" in refused.stdout
    assert not list(user.home.glob("runs/*"))
    user.run("submit", folder, *NO_GPU)
    assert (site_packages(user.env) / "p/weights.pt").read_text() == "weights"

    user.write("p/p/weights.pt", POINTER)
    assert "p/weights.pt, which is a Git LFS" in user.run("submit", folder, *NO_GPU, status=None).stdout
    assert len(list(user.home.glob("runs/*"))) == 1


def test_an_editable_install_imports_the_folder_that_the_build_reads(user):
    folder = project(user, options="packages=['p'], package_dir={'': 'z/deep/down/python'}")
    shutil.copytree(folder / "p", folder / "baseline/p")
    shutil.copytree(folder / "p", folder / "z/deep/down/python/p")
    user.run("submit", "-e", folder, *NO_GPU)
    assert user.python("import p; print(p.__file__)") == f"{folder}/z/deep/down/python/p/__init__.py"


def test_a_bundle_has_the_leftovers_that_the_build_names_and_no_others(user):
    folder = project(user, options="packages=['p'], package_data={'p': ['*.out', '*.so']}")
    user.write("p/.gitignore", "*.out\n*.log\n*.so\nbuild/\n")
    sh(user.env / "bin/python", "setup.py", "build_ext", "--inplace", cwd=folder)
    user.write("p/n.c", NATIVE.format(code="", value="2"))
    for name in ("p/reference.out", "p/debug.log", "train.out"):
        user.write(f"p/{name}", f"text of {name}")
    user.run("bundle", folder, "--python", "3.11", "-o", "p.bundle")
    shutil.rmtree(folder)
    packed = user.shell("sh", "-c", "gzip -dc p.bundle | grep -ao 'text of [a-z/.]*'").stdout
    assert packed == "text of p/reference.out\n"
    user.run("submit", user.folder / "p.bundle", *NO_GPU)
    assert user.python(VALUE) == "2" and (site_packages(user.env) / "p/reference.out").exists()


@pytest.mark.parametrize("own_path", ["runtime_library_dirs=[sys.prefix + '/lib']", ""])
def test_a_stored_wheel_loads_the_libraries_of_the_env_that_it_is_in(user, own_path):
    extension = f"libraries=['v'], library_dirs=[sys.prefix + '/lib'], {own_path}"
    folder = project(user, extension=extension, c="int v();", value="v()")
    first = user.env
    library(user, "env/lib/libv.so", 1)
    user.run("submit", folder, *NO_GPU)

    user.env = user.new_env("second")
    shutil.copy(first / "lib/libv.so", user.env / "lib")
    assert is_stored(user, folder)
    library(user, "env/lib/libv.so", 2)
    assert (user.python(VALUE, first), user.python(VALUE)) == ("2", "1")
    shutil.rmtree(first)
    assert user.python(VALUE) == "1"


@pytest.mark.parametrize("compiles", [True, False])
def test_a_wheel_that_holds_a_path_into_its_env_serves_no_other(user, compiles):
    if compiles:
        macros = """define_macros=[("DATA", f'"{sys.prefix}/share"')]"""
        folder = project(user, extension=macros, c="const char data[] = DATA;")
    else:
        code = "open('p.py', 'w').write(f'DATA = {sys.prefix!r}'); setup(name='p', version='1', py_modules=['p'])"
        folder = user.write("p/setup.py", f"import sys\nfrom setuptools import setup\n{code}").parent
    first = user.env
    user.run("submit", folder, *NO_GPU)
    assert is_stored(user, folder)
    user.env = user.new_env("second")
    assert f"it holds a path into the env {first}" in user.run("submit", folder, *NO_GPU).stdout
    installed = [path for path in site_packages(user.env).rglob("*") if path.suffix in (".py", ".so")]
    assert any(bytes(user.env) in path.read_bytes() for path in installed)
