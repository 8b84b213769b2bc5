"""A download is known by its hash, never by its name and version. These use the real pip."""

import hashlib
import json
import sys
from pathlib import Path

import pytest

from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.probe.env import probe_env
from orchestrator.toolchains import wheel_index
from tests.beds.researcher import site_packages
from tests.faults.envs import wheel
from tests.sources.servers import serving
from tests.test_changes import index, project, release, ways  # noqa: F401


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    with serving(tmp_path, tmp_path / "server-home") as running:
        yield running


def index_at(*options):
    env = probe_env(Path(sys.executable))
    return wheel_index.WheelIndex(Home.from_environment(), Network(), env, None, ["--no-index", *options])


def fetched(wheels, *requirements):
    return wheels.fetch([each.pin for each in wheels.resolve(requirements, [], {})])


def test_missing_wheels_come_in_one_call_and_one_that_a_server_replaces_comes_again(
    tmp_path, server, monkeypatch
):
    (folder := tmp_path / "wheels").mkdir()
    kept = wheel(folder, "kept", 1, {"kept.py": ""})
    odd = wheel(folder, "Odd.Name_here", 2, {"odd.py": ""})
    top = wheel(folder, "top", 3, {"top.py": ""}, requires=["kept", "odd-name-here"])
    page = "".join(f'<a href="{each.name}">{each.name}</a>' for each in (kept, odd, top))
    (folder / "index.html").write_text(page)
    links = f"--find-links=http://{server.address}/wheels/index.html"
    calls, run_pip = [], wheel_index.run_pip
    monkeypatch.setattr(wheel_index, "run_pip", lambda *given: calls.append(given[1][0]) or run_pip(*given))

    assert {path.read_bytes() for path in fetched(index_at(links), "top")} == {
        each.read_bytes() for each in (kept, odd, top)
    }
    assert calls == ["install", "download"]

    wheel(folder, "kept", 1, {"kept.py": "REBUILT = True"})
    assert [path.read_bytes() for path in fetched(index_at(links), "kept")] == [kept.read_bytes()]


def test_a_wheel_that_changes_after_it_was_chosen_is_refused(tmp_path):
    wheel(tmp_path, "dep", 1, {"dep.py": ""})
    wheels = index_at(f"--find-links={tmp_path.as_uri()}")
    (chosen,) = wheels.resolve(["dep"], [], {})
    wheel(tmp_path, "dep", 1, {"dep.py": "OTHER = True"})
    with pytest.raises(HpcbuildError, match="hash differs"):
        wheels.fetch([chosen.pin])


def test_a_rebuilt_wheel_and_a_second_index_give_their_own_files(user, index):  # noqa: F811
    file = user.write("requirements.txt", "top\n")

    def installs(value, folder):
        wheel(folder, "top", 1, {"top.py": ""}, requires=["labops==1.0"])
        made = wheel(folder, "labops", "1.0", {"labops.py": f"VALUE = {value}"})
        user.env = user.new_env(f"env{value}")
        user.run("submit", "-r", file, env={"PIP_FIND_LINKS": folder})
        assert user.python("import labops; print(labops.VALUE)") == str(value)
        return made

    installs(1, index)
    installs(2, index)
    (second := user.folder / "second").mkdir()
    made = installs(3, second)

    record = json.loads(next(site_packages(user.env).glob("labops-*/hpcbuild.json")).read_text())
    assert (record["node"]["url"], record["node"]["sha256"]) == (
        made.as_uri(),
        hashlib.sha256(made.read_bytes()).hexdigest(),
    )
    assert [edge["reason"] for edge in record["edges"]] == [
        {"asked_by": "package", "asker": "top", "requirement": "labops==1.0"}
    ]


def test_a_repacked_release_and_a_second_index_give_their_own_sources(user, index, tmp_path):  # noqa: F811
    (second := user.folder / "second").mkdir()
    for value, folder in enumerate([index, index, second]):
        release(folder, project(user, "labops", "1.0", module=f"VALUE = {value}"), "1.0")
        user.run("submit", "labops==1.0", env={"PIP_FIND_LINKS": folder})
        assert user.python("import labops; print(labops.VALUE)") == str(value)


def test_a_new_release_of_a_build_requirement_is_built_with(user, index):  # noqa: F811
    package = project(
        user, "package", before="import gen\nopen('package.py', 'w').write(f'BUILT_WITH = {gen.VALUE}')"
    )
    user.write("package/pyproject.toml", '[build-system]\nrequires = ["setuptools", "gen"]\n')
    wheel(index, "gen", 1, {"gen.py": "VALUE = 1"})
    assert [ways(user.json("submit", package))["package"] for _ in range(2)] == ["built", "store"]

    wheel(index, "gen", 2, {"gen.py": "VALUE = 2"})
    assert "the build tool gen changed" in user.run("submit", package).stdout
    assert user.python("import package; print(package.BUILT_WITH)") == "2"
    used = {tool["version"] for entry in user.json("store", "list")["entries"] for tool in entry["tools"]}
    assert used == {"1", "2"}
