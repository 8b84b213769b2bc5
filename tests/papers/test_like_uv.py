"""Projects of uv's get what uv itself would give them. A local folder stands for the public index."""

import http.server
import os
import sys
import threading
from pathlib import Path

import pytest
from packaging.version import Version
from pip._internal.network.session import PipSession

from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.home import Home
from orchestrator.payload.in_pip.rules import _may_have
from orchestrator.payload.records.index_rules import ProjectIndex
from orchestrator.projects import fitting
from orchestrator.projects.listing import Listing
from orchestrator.projects.reading import read_install_files
from orchestrator.sources.index import Index
from orchestrator.sources.target import resolve_target
from tests.beds.machine import sh
from tests.faults.envs import wheel
from tests.papers.lookalikes import write

PROJECT = """\
[project]
name = "p"
version = "1"
requires-python = ">=3.9"
dependencies = [
    "pinned", "twin", "flat", "mac", "tool", "ranged>=1",
    "p[Fast_Math]", "p[win]; sys_platform == 'win32'", "old; python_version < '3.10'",
]
optional-dependencies = {fast-math = ["fast"], win = ["colorama"]}

[dependency-groups]
gpu = ["grouped"]
docs = ["colorama"]

[tool.uv]
package = false
default-groups = ["gpu"]
override-dependencies = ["strict==1"]
index = [
    {name = "first", url = "TOP/first"},
    {name = "lab", url = "TOP/lab", explicit = true},
    {name = "mac", url = "TOP/mac", explicit = true},
    {name = "flat", url = "TOP/flat", explicit = true, format = "flat"},
    {url = "TOP/public", default = true},
]

[tool.uv.sources]
pinned = {index = "lab"}
twin = {index = "lab"}
flat = {index = "flat"}
mac = [{index = "mac", marker = "sys_platform == 'darwin'"}]
"""
RELEASES = {
    "public": "pinned-2 twin-1 flat-2 mac-1 tool-1 indirect-2 strict-1 strict-2 ranged-1 ranged-2 "
    "fast-1 colorama-1 grouped-1 old-1",
    "lab": "pinned-0.5 twin-1 tool-9",
    "first": "indirect-1",
    "mac": "mac-99",
    "flat": "flat-1",
}


def publish(top):
    """Write the indexes and the project. Each module says which index it is from."""
    for index, releases in RELEASES.items():
        for release in releases.split():
            name, version = release.split("-")
            folder = top / index if index == "flat" else top / index / name
            folder.mkdir(parents=True, exist_ok=True)
            requires = ["indirect", "strict>=2"] if name == "tool" else []
            wheel(folder, name, version, {f"{name}.py": f"ORIGIN = '{index} {version}'"}, requires)
            if index != "flat":
                links = [f'<a href="{file.name}">{file.name}</a>' for file in folder.glob("*.whl")]
                (folder / "index.html").write_text("\n".join(links))
    return write(top / "paper", {"pyproject.toml": PROJECT.replace("TOP", top.as_uri())})


def uv(project, *words):
    options = ["--project", project, "--offline", "--no-cache", "--python", sys.executable, "--quiet"]
    return sh(Path(sys.executable).with_name("uv"), *words, *options)


def origins(python):
    code = """
import importlib, importlib.util
for name in 'pinned twin flat mac tool indirect strict ranged fast colorama grouped old'.split():
    print(name, importlib.util.find_spec(name) and importlib.import_module(name).ORIGIN)
"""
    return python(code).strip().split("\n")


def test_setup_installs_the_very_files_that_uv_does(user):
    project = publish(user.folder)
    uv(project, "sync")
    expected = origins(lambda code: sh(project / ".venv/bin/python", "-c", code))
    assert {"pinned lab 0.5", "twin lab 1", "indirect first 1", "strict public 1"} <= set(expected)
    (project / "uv.lock").unlink()
    user.run("submit", next((user.folder / "public/pinned").glob("*.whl")))

    user.run("setup", project)

    assert origins(user.python) == expected


@pytest.mark.parametrize(("lab", "refusal"), [("lab", "pinned must come from"), ("first", "has no release")])
def test_the_public_index_does_not_stand_in_for_one_that_is_gone(user, lab, refusal):
    project = publish(user.folder)
    os.rename(user.folder / lab, user.folder / "gone")
    said = user.run("setup", project, "--dry-run", status=1).stdout
    assert refusal in said


def test_a_recipes_repository_does_not_stand_in_for_a_labs_index():
    options = ProjectIndex("https://lab.example.org").options_for("tiny-cuda-nn")
    home = Home.from_environment()
    assert resolve_target(home, Request(what="tiny-cuda-nn")).location.kind == "git"
    assert resolve_target(home, Request(what="tiny-cuda-nn", pip_options=options)).location.kind == "index"


def test_only_a_server_that_answers_can_say_that_it_lacks_a_package():
    class Answers(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response({"/lacking/": 404, "/closed/": 401, "/broken/": 500}.get(self.path, 200))
            self.end_headers()
            self.wfile.write(b'<a href="My_Tool-1.0-py3-none-any.whl">')

    session = PipSession()
    session.trust_env = session.auth.prompting = False
    with http.server.HTTPServer(("127.0.0.1", 0), Answers) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        index = ProjectIndex(f"http://127.0.0.1:{server.server_port}")
        names = ["my-tool", "tool", "lacking", "closed", "broken"]
        assert [name for name in names if _may_have(session, index, name)] == ["my-tool", "closed", "broken"]
        server.shutdown()


def test_a_lock_gives_what_uv_exports(tmp_path):
    project = publish(tmp_path)
    uv(project, "lock", "--upgrade-package", "ranged==1")
    uv(project, "export", "--frozen", "--no-hashes", "--no-header", "--no-annotate", "-o", tmp_path / "r")
    exported, listing = Listing(), Listing()
    read_install_files([tmp_path / "r"], exported, project)
    read_install_files([project / "pyproject.toml"], listing, project)
    for python in ("3.9.1", "3.12.0"):
        ours, uvs = (
            {each.what for each in fitting.merged(fitting.for_python(read.requirements, python))}
            for read in (listing, exported)
        )
        assert ours == uvs and "ranged==1" in ours
    assert not listing.findings

    index = Index(Network(), listing.pip_options)
    for name, version, origin in (("twin", "1", "lab"), ("flat", "1", "flat"), ("indirect", "1", "first")):
        (url,) = index.files(name, Version(version))
        assert url.startswith(f"{tmp_path.as_uri()}/{origin}/")
    assert not index.files("pinned", Version("2"))


def test_the_sources_of_a_workspaces_member_hold_too(tmp_path):
    member = """
        [project]
name = "inner"
dependencies = ["private", "sibling"]
[tool.uv]
        sources = {private = {index = "lab"}, sibling = {workspace = true}}
        index = [{name = "lab", url = "https://lab.example.org", explicit = true}]
    """
    top = """
        project = {name = "p", dependencies = ["inner"]}
        tool.uv = {workspace.members = ["*"], sources.inner.workspace = true}
    """
    sibling = '[project]\nname = "sibling"'
    write(
        tmp_path, {"pyproject.toml": top, "inner/pyproject.toml": member, "sibling/pyproject.toml": sibling}
    )
    listing = Listing()
    read_install_files([tmp_path / "pyproject.toml"], listing, tmp_path)
    assert "--index-of=private=https://lab.example.org" in listing.pip_options
    assert [each.path for each in listing.requirements] == [tmp_path / "inner", tmp_path / "sibling"]
