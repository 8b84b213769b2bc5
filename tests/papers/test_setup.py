"""`setup` and `submit -r` beside the other commands and tools."""

import re
import shlex
import shutil
import sys
from pathlib import Path

from tests.beds.researcher import NO_GPU, contents
from tests.faults.envs import wheel
from tests.papers import lookalikes
from tests.papers.lookalikes import HOST, extension, git, write


def pure(name, origin="upstream"):
    """Return the files of a package with nothing to compile."""
    setup = f"from setuptools import setup\nsetup(name={name!r}, version='1', py_modules=[{name!r}])\n"
    return {"setup.py": setup, f"{name}.py": f"ORIGIN = {origin!r}\n"}


def how_of(run):
    return {each["name"]: each["how"] for each in run["packages"]}


def test_several_install_files_are_named(user):
    write(user.folder, {"requirements.txt": "a", "environment.yml": "dependencies: [b]"})
    said = user.run("setup", status=2).stderr
    assert "several install files: environment.yml, requirements.txt" in said and "-r environment.yml" in said


def test_a_conflict_names_its_lines_before_any_job(user, offline_forge):
    for version in (1, 2):
        wheel(offline_forge.releases, "base", version, {"base.py": ""})
    wheel(offline_forge.releases, "top", 1, {"top.py": ""}, requires=["base>=2"])
    write(user.folder, {"r.txt": "top\n-r pins.txt\n", "pins.txt": "# old\nbase==1\n"})

    said = user.run("submit", "-r", "r.txt", status=1).stdout

    assert "r.txt:1, pins.txt:2: " in said and "top 1 depends on base>=2" in said and "--skip NAME" in said
    assert not list(user.home.glob("runs/*"))


def test_many_wheels_are_one_change_and_may_share_a_tests_folder(user, offline_forge):
    for name in ("first", "second", "apex"):
        wheel(offline_forge.releases, name, 1, {f"{name}.py": "", "tests/__init__.py": f"# of {name}"})
    write(user.folder, {"a.txt": "first\napex\n", "b.yml": "dependencies:\n- pip: [second]\n"})
    before = contents(user.env)

    said = user.run("submit", "-r", "a.txt", "-r", "b.yml").stdout

    assert "a.txt:2: on the package index, apex is a toolkit for Pyramid" in said
    user.python("import first, second, apex")
    user.run("rollback")
    assert contents(user.env) == before


def test_a_plan_alone_changes_neither_the_clone_nor_the_env(user, offline_forge):
    user.env = user.new_env("splat", torch=True)
    wheel(offline_forge.releases, "tqdm", 1, {"tqdm.py": ""})
    clone = offline_forge.clone(lookalikes.gaussian_splatting(offline_forge))
    before = contents(clone), contents(user.env)

    plan = user.json("setup", clone, "--dry-run", *NO_GPU)
    report = user.run("doctor", "--project", clone, *NO_GPU)

    assert (how_of(plan)["simple-knn"], list(plan["scripts"])) == ("built", ["build"])
    assert "diff-gaussian-rasterization, simple-knn" in report.stdout and "ready to submit" in report.stdout
    assert (contents(clone), contents(user.env)) == before


def test_one_failure_installs_nothing_and_the_rest_stays_in_the_store(user, offline_forge):
    wheel(offline_forge.releases, "helper", 1, {"helper.py": ""})
    project = write(user.folder / "paper", {"requirements.txt": "helper\n"})
    write(project / "a/broken", {**extension("broken", torch=False), "kernel.cu": "no code\n"})
    write(project / "b/sound", extension("sound", torch=False))
    before = contents(user.env)

    assert "kernel.cu" in user.run("setup", project, *NO_GPU, status=1).stdout
    assert contents(user.env) == before

    write(project / "a/broken", {"kernel.cu": lookalikes.KERNEL})
    assert how_of(user.json("setup", project, *NO_GPU)) == {
        "helper": "index",
        "broken": "built",
        "sound": "store",
    }


def test_a_fork_with_the_same_name_and_version_replaces_the_other(user, offline_forge):
    for origin in ("upstream", "fork"):
        offline_forge.repository(f"{origin}/raster", pure("raster", origin))
        said = user.run("submit", "-r", user.write("r.txt", f"git+{HOST}{origin}/raster\n")).stdout
        assert user.python("import raster; print(raster.ORIGIN)") == origin
    assert f"the env's raster is from {HOST}upstream/raster, and is replaced" in said


def test_the_advice_for_a_uv_project_keeps_the_build(user, offline_forge):
    wheel(offline_forge.releases, "raster", 2, {"raster.py": "ORIGIN = 'index'"})
    offline_forge.repository("lab/raster", pure("raster"))
    settings = f"no-index = true\nfind-links = ['{offline_forge.releases}']\n"
    pyproject = f"[project]\nname = 'paper'\nversion = '1'\ndependencies = ['raster']\n[tool.uv]\n{settings}"
    project = write(user.folder / "paper", {"pyproject.toml": pyproject})
    user.env = user.new_env("paper/.venv")

    def origin_after(command):
        uv = Path(sys.executable).with_name("uv")
        variables = {"UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
        done = user.shell(uv, *shlex.split(command)[1:], cwd=project, env=variables)
        assert done.returncode == 0, done.stderr
        return user.python("import raster; print(raster.ORIGIN)")

    said = user.run("setup", "--with", f"raster @ git+{HOST}lab/raster", cwd=project).stdout

    run, sync = re.findall("`(uv .*?)`", re.search("fix: Use .*", said)[0])
    assert origin_after(f"{run} python -V") == origin_after(sync) == "upstream"
    assert origin_after("uv sync") == "index"


def test_sync_follows_a_projects_branches_and_a_manifests_install_file(user, offline_forge):
    forge = offline_forge
    wheel(forge.releases, "helper", 1, {"helper.py": ""})
    origin = forge.folder / forge.repository("lab/raster", pure("raster"))
    project = write(user.folder / "paper", {"requirements.txt": f"git+{HOST}lab/raster\n"})
    user.run("setup", project)
    assert user.run("sync").stdout == ""

    git(write(origin, pure("raster", "moved")), "commit", "-am", "Move")
    user.run("sync")
    assert user.python("import raster; print(raster.ORIGIN)") == "moved"

    manifest = user.write("lab.yaml", "packages:\n- {project: paper, envs: ./env}\n")
    assert user.run("sync", manifest).stdout == ""
    write(project, {"requirements.txt": f"git+{HOST}lab/raster\nhelper\n"})
    assert "helper 1" in user.run("sync", manifest, "--dry-run").stdout
    user.run("sync", manifest)
    user.python("import helper")
    assert user.run("sync", manifest).stdout == ""


def test_a_bundle_holds_all_that_a_project_fetches(user):
    forge = lookalikes.Forge(user)
    forge.release("only-source", "1", pure("only_source"))
    forge.repository("lab/raster", pure("raster"))
    submodules = {"ops": forge.repository("lab/ops", extension("ops", torch=False, requires=["addict"]))}
    files = {"requirements.txt": f"termcolor\nonly-source\ngit+{HOST}lab/raster\n./ops\n"}
    clone = forge.clone(forge.repository("lab/paper", files, submodules))
    user.run("bundle", "--project", clone, "--python", "3.11", "-o", "paper.bundle")
    for folder in (forge.folder, forge.releases, user.home / "mirrors"):
        shutil.rmtree(folder)

    user.run("setup", clone, "--source", "paper.bundle", *NO_GPU, env={"PIP_NO_INDEX": "1"})

    user.python("import addict, only_source, ops, raster, termcolor")
