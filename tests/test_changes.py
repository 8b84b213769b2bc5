"""Several packages and their dependencies as one change."""

import json
import shutil

import pytest

from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, Repository, contents, site_packages
from tests.faults.envs import wheel

SETUP = "from setuptools import Extension, setup\n{before}\nsetup(name={name!r}, version={version!r}, {arguments})\n"


@pytest.fixture
def index(user):
    """A folder that pip takes for its only index."""
    folder = user.folder / "index"
    folder.mkdir()
    user.variables.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(folder))
    return folder


def project(person, name, version="1", compiled=False, before="", arguments="", module=""):
    """Write a package whose module has VERSION, and return its folder."""
    extension = f"ext_modules=[Extension('_{name}', ['{name}.c'])], " if compiled else ""
    arguments = f"py_modules=[{name!r}], {extension}{arguments}"
    person.write(f"{name}/{name}.c", "int answer(void) { return 42; }\n")
    person.write(f"{name}/{name}.py", f"VERSION = {version!r}\n{module}\n")
    return person.write(f"{name}/setup.py", SETUP.format(**locals())).parent


def release(index, folder, version="1"):
    shutil.make_archive(index / f"{folder.name}-{version}", "gztar", folder.parent, folder.name)


def ways(document):
    return {package["name"]: package["how"] for package in document["packages"]}


def pip(person, *words):
    return person.shell(person.env / "bin/python", "-m", "pip", *words).stdout


def test_several_packages_are_one_job_and_one_rollback(researcher):
    index = researcher.write("index/README", "").parent
    researcher.variables.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(index))
    wheel(index, "plain", 1, {"plain.py": ""}, requires=["native"])
    log = "import os; print('native is built on', os.uname().nodename)"
    release(index, project(researcher, "native", compiled=True, before=log))
    computed = "needs = ['pl' + 'ain']"
    second = project(researcher, "second", compiled=True, before=computed, arguments="install_requires=needs")
    origin, before = researcher.repository(), contents(researcher.env)

    done = researcher.json("submit", origin.url, second, *NO_GPU)

    assert ways(done) == {"tinykernel": "built", "second": "built", "native": "built", "plain": "index"}
    assert len(done["jobs"]) == 1
    assert "native is built on gpu" in researcher.run("logs").stdout
    assert researcher.edition() == 1 and "No broken requirements" in pip(researcher, "check")
    assert f"tinykernel @ {origin.url}@{origin.git('rev-parse', 'HEAD')}" in pip(researcher, "freeze")
    marked = {path.parent.name for path in site_packages(researcher.env).glob("*/REQUESTED")}
    assert marked == {"tinykernel-1.0.dist-info", "second-1.dist-info"}
    assert len(list(researcher.run_folder(done).rglob("*"))) < 15
    researcher.run("rollback")
    assert contents(researcher.env) == before


def test_if_one_package_fails_none_is_installed_and_the_other_stays_in_the_store(user):
    good, bad, before = (
        project(user, "good", compiled=True),
        project(user, "bad", compiled=True),
        contents(user.env),
    )
    user.write("bad/bad.c", "int x = undeclared_name;\n")
    assert "undeclared_name" in str(user.json("submit", good, bad, status=1)["evidence"])
    assert contents(user.env) == before
    user.write("bad/bad.c", "")
    assert ways(user.json("submit", good, bad)) == {"good": "store", "bad": "built"}


def test_a_build_sees_the_new_version_of_a_package_that_it_imports(user):
    user.run("submit", project(user, "base", "1", compiled=True))
    version = "import base\nopen('top.py', 'a').write('BUILT_WITH = %r\\n' % base.VERSION)"
    top, base = project(user, "top", compiled=True, before=version), project(user, "base", "2", compiled=True)
    assert len(user.json("submit", top, base)["jobs"]) == 1
    assert user.python("import top; print(top.BUILT_WITH)") == "2"
    assert user.json("submit", top, base)["cached"]


def test_a_build_tool_that_needs_compiling_is_built_in_the_job_and_not_installed(user, index):
    release(index, project(user, "tool", compiled=True))
    package = project(user, "package", compiled=True, before="import tool")
    user.write("package/pyproject.toml", '[build-system]\nrequires = ["setuptools", "tool"]\n')
    assert ways(user.json("submit", package)) == {"package": "built"}
    assert not list(site_packages(user.env).glob("*tool*"))


def test_nothing_to_compile_needs_no_job_no_gpu_and_no_toolchain(user, index):
    user.site("stacks: {name: none, cuda_home: /nonexistent}")
    wheel(index, "listed", 1, {"listed.py": ""}, requires=['more; extra == "all"\nProvides-Extra: all'])
    wheel(index, "more", 1, {"more.py": ""})
    file = wheel(user.folder, "given", 1, {"given.py": ""})
    done = user.json("submit", project(user, "pure"), file, "listed[all]", "--no-fetch")
    assert done["jobs"] == [] and ways(done) == {
        "pure": "built",
        "given": "index",
        "listed": "index",
        "more": "index",
    }
    assert user.python("import pure, given, listed, more; print(pure.VERSION)") == "1"
    assert ways(user.json("submit", "listed", "./pure")) == {"listed": "present", "pure": "store"}
    assert "no source distribution" in user.run("submit", "nowhere", status=2).stderr


def test_a_dependency_at_a_git_tag_is_that_revision(user):
    project(user, "dep", "1")
    origin = Repository(user.folder / "origin")
    origin.git("rm", "-r", ".")
    files = {name: (user.folder / "dep" / name).read_text() for name in ("setup.py", "dep.py")}
    tagged = origin.commit(files)
    origin.git("tag", "v1")
    origin.commit({"dep.py": "VERSION = 'newest'\n"})
    user.run("submit", project(user, "package", arguments=f"install_requires=['dep @ {origin.url}@v1']"))
    assert user.python("import dep; print(dep.VERSION)") == "1"
    noted = json.loads(next(site_packages(user.env).glob("dep-*/direct_url.json")).read_text())
    assert noted["vcs_info"]["commit_id"] == tagged


def test_a_pin_on_another_torch_is_said_and_changes_nothing(user):
    user.write(site_packages(user.env) / "torch/version.py", "__version__ = '2.14.1'\n")
    user.write(site_packages(user.env) / "torch/__init__.py", "")
    done = user.run("submit", project(user, "package", arguments="install_requires=['torch<2']"))
    assert "package requires torch<2, and the env has torch 2.14.1" in done.stdout
    assert user.python("import torch.version as v; print(v.__version__)") == "2.14.1"


def test_a_dependency_changes_version_only_if_no_other_package_objects(user, index):
    for version in (1, 2):
        wheel(index, "shared", version, {"shared.py": f"VERSION = {version}"})
    wheel(index, "strict", 1, {"strict.py": ""}, requires=["shared<2"])
    pip(user, "install", "shared==1")
    package, before = project(user, "package", arguments="install_requires=['shared>=2']"), contents(user.env)
    assert "changes  shared 1 to 2" in user.run("submit", package).stdout
    assert user.python("import shared; print(shared.VERSION)") == "2"
    user.run("rollback")
    assert contents(user.env) == before

    pip(user, "install", "strict")
    assert "shared 1, which hpcbuild leaves alone" in user.run("submit", package).stdout
    assert user.python("import shared; print(shared.VERSION)") == "1"


def test_a_requirement_that_only_the_job_learns_of_is_met_by_the_next_submit(user, index):
    wheel(index, "late", 1, {"late.py": ""})
    only_in_jobs = "import os\nassert 'HPCBUILD_ASKING' not in os.environ, 'no GPU'\nneeds = ['la' + 'te']"
    package = project(user, "package", compiled=True, before=only_in_jobs, arguments="install_requires=needs")
    assert user.json("submit", package, status=1)["cause"] == "dependency-missing"
    assert ways(user.json("submit", package)) == {"package": "store", "late": "index"}


def test_prune_covers_snapshots_mirrors_and_tools_but_not_the_users_own_files(user, index):
    wheel(index, "plain", 1, {"plain.py": ""})
    user.run("doctor", project(user, "package", arguments="install_requires=['plain']"))
    assert not list(user.home.glob("snapshots/*"))
    user.run("submit", "./package", user.repository().url, *NO_GPU)
    mine = user.write("hpcbuild/tools/mine/notes.txt", "")
    kinds = ("snapshots/*.tar", "mirrors/*.git", "tools/wheels/*/*/*.whl")
    user.run("store", "prune")
    assert all(list(user.home.glob(kind)) for kind in kinds)
    user.run("store", "prune", "--max-size", "0")
    assert not any(list(user.home.glob(kind)) for kind in kinds) and mine.exists()
    assert sh(user.env / "bin/python", "-c", "import tinykernel, package, plain; print('whole')") == "whole\n"
