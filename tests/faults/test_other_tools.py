"""After a change of many packages, pip, uv and conda see the env as it is."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from orchestrator.payload.install import changes, installed
from orchestrator.payload.records.spec import InstallRecord
from tests.beds import stacks
from tests.beds.machine import sh
from tests.beds.researcher import contents
from tests.faults.envs import Env, many_packages, new_env, pip, put, put_all, two_versions, wheel

UV = Path(sys.executable).with_name("uv")


def with_stray_tests(folder, name, version=1):
    strays = {"tests/__init__.py": f"# {name} {version}", f"tests/test_{name}.py": "", "README.md": name}
    return wheel(folder, name, version, {f"{name}.py": "", **strays})


@pytest.mark.parametrize("together", [True, False])
def test_stray_tests_in_two_wheels_are_no_conflict(tmp_path, together):
    env = new_env(tmp_path / "env")
    empty, pair = contents(env.prefix), [with_stray_tests(tmp_path, name) for name in ("one", "two")]
    for change in [pair] if together else [pair[:1], pair[1:]]:
        put_all(env, change)
    assert (env.site_packages / "tests/__init__.py").read_text() == "# one 1"
    assert installed.is_whole(env.layout, "one") and installed.is_whole(env.layout, "two")

    put(env, with_stray_tests(tmp_path, "two", 2))
    assert installed.is_whole(env.layout, "one")
    while changes.rollback(env.prefix, None):
        pass
    assert contents(env.prefix) == empty


def test_a_rollback_leaves_a_stray_file_to_the_package_that_has_it_now(tmp_path):
    env = new_env(tmp_path / "env")
    put(env, with_stray_tests(tmp_path, "one"))
    put(env, wheel(tmp_path, "one", 2, {"one.py": ""}))
    put(env, with_stray_tests(tmp_path, "two"))
    changes.rollback(env.prefix, "one")
    assert (env.site_packages / "tests/test_one.py").exists() and installed.is_whole(env.layout, "two")


def install_a_paper(env, folder):
    """Return the versions that the env should then list."""
    old, new, helper = two_versions(folder)
    put_all(env, [old, *many_packages(folder, 1)])
    origin = {"url": "https://git.example.org/demo", "vcs_info": {"vcs": "git", "commit_id": "a" * 40}}
    others = [*many_packages(folder, 2), *(with_stray_tests(folder, name) for name in ("one", "two"))]
    incoming = [changes.IncomingWheel(path, InstallRecord(key=path.name), True, True) for path in others]
    incoming.append(changes.IncomingWheel(new, InstallRecord(key="new"), True, True, json.dumps(origin)))
    changes.install(env.layout, [*incoming, changes.IncomingWheel(helper)])
    return {"demo": "2", "helper": "1", "one": "1", "two": "1", **{f"part{n}": "2" for n in range(4)}}


def versions(listing):
    document = json.loads(listing)
    packages = document["packages"] if isinstance(document, dict) else document
    return {each["name"]: each["version"] for each in packages}


def test_pip_and_uv_list_check_and_uninstall(tmp_path):
    env = new_env(tmp_path / "env")
    expected = install_a_paper(env, tmp_path)
    uv = [UV, "--no-cache", "--offline", "pip"]
    assert versions(sh(*uv, "list", "--format=json", "--python", env.python)) == expected
    sh(*uv, "check", "--python", env.python)
    assert "No broken requirements" in pip(env, "check")
    frozen = {f"{name}=={version}" for name, version in expected.items() if name != "demo"}
    assert set(pip(env, "freeze").splitlines()) == {
        *frozen,
        f"demo @ git+https://git.example.org/demo@{'a' * 40}",
    }

    sh(*uv, "uninstall", "--python", env.python, "two", "part0")
    assert installed.is_whole(env.layout, "one") and installed.is_whole(env.layout, "part1")
    pip(env, "uninstall", "-y", *expected)
    left = {name for name, kind in contents(env.prefix).items() if kind != "folder"}
    assert left - set(contents(new_env(tmp_path / "empty").prefix)) <= {".lock"}  # uv leaves that.


def test_conda_lists_them_beside_its_own(tmp_path):
    prefix = tmp_path / "env"
    shutil.copytree(stacks.python("3.9"), prefix, symlinks=True)
    env = Env(prefix)

    def listed():
        command = [stacks.conda() / "bin/conda", "list", "--json", "--prefix", prefix]
        return versions(sh(*command, env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}))

    before = listed()
    expected = install_a_paper(env, tmp_path)
    assert listed() == {**before, **expected}
    for _ in range(2):
        changes.rollback(prefix, None)
    assert listed() == before
