"""The package index, proxies, rewrites and retries, against servers on loopback."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from tests.beds.machine import PROJECT, sh
from tests.beds.researcher import Repository
from tests.faults.envs import wheel
from tests.sources import servers
from tests.sources.test_git import NESTED


@pytest.fixture
def index(tmp_path, server, monkeypatch):
    """tinykernel 1.0, a 1.1 for Python 3.10 on, a yanked 1.2, a 2.0rc1, and a 0.9 with a wrong checksum."""
    (tmp_path / "simple/tinykernel").mkdir(parents=True)
    links = [
        '<a href="tinykernel-3.0-py3-none-any.whl">',
        '<a href="tinykernel-1.0-cp38-cp38-win32.whl">',
        '<a href="http://[broken">',
    ]
    for version in ("0.9", "1.0", "1.1", "1.2", "2.0rc1"):
        file = Path(
            shutil.make_archive(
                tmp_path / f"tinykernel-{version}", "gztar", PROJECT / "tests/packages", "tinykernel"
            )
        )
        checksum = hashlib.sha256(b"" if version == "0.9" else file.read_bytes()).hexdigest()
        place = f"http://{server.address}" if version == "1.0" else "../.."
        marks = {"1.0": 'data-requires-python="odd"', "1.2": "data-yanked"}
        mark = marks.get(version, 'data-requires-python="&gt;=3.10"')
        links.append(f'<a href="{place}/{file.name}#sha256={checksum}" {mark}>')
    (tmp_path / "simple/tinykernel/index.html").write_text("\n".join(links))
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("PIP_INDEX_URL", f"http://{server.address}/simple")
    return server


def test_the_index_gives_the_release_that_pip_would_choose(index, fetch, checkout):
    for what, version in {"TinyKernel": "1.1", "tinykernel<1.1": "1.0", "tinykernel==1.2": "1.2"}.items():
        assert fetch(what).revision == version
    index.requests.clear()
    assert (checkout(fetch("tinykernel==1.2")) / "kernel.cu").is_file()
    assert index.requests == [
        "/simple/tinykernel/"
    ]  # It could have replaced the file, whose hash says it has not.


@pytest.mark.parametrize(
    ("what", "python", "version"),
    [
        ("tinykernel", "3.9.18", "1.0"),
        ("tinykernel", "3.10.0rc1", "1.1"),
        ("tinykernel>1.0", "3.9.18", "1.1"),
    ],
)
def test_the_index_prefers_a_release_that_accepts_the_envs_python(index, fetch, what, python, version):
    assert fetch(what, python=python).revision == version


def test_a_release_says_whether_it_has_a_wheel_and_has_no_direct_url(index, fetch):
    for _ in ("fresh", "remembered"):
        old, new = fetch("tinykernel==1.0"), fetch("tinykernel")
        assert (old.has_wheel, old.version, old.direct_url) == (True, "1.0", None)
        assert (new.has_wheel, new.version, new.direct_url) == (False, "1.1", None)


def test_a_download_records_its_url_and_hash_but_not_its_token(index, fetch, tmp_path):
    index.login = "SECRET:"
    url = f"{index.address}/tinykernel-1.0.tar.gz"
    recorded = json.loads(fetch(f"http://SECRET@{url}").direct_url)
    checksum = hashlib.sha256((tmp_path / "tinykernel-1.0.tar.gz").read_bytes()).hexdigest()
    assert (recorded["url"], recorded["archive_info"]["hashes"]) == (f"http://{url}", {"sha256": checksum})


def test_folders_serve_as_an_index_and_as_find_links(index, fetch, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "simple").as_uri())
    assert fetch("tinykernel").revision == "1.1"
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert fetch("tinykernel").revision == "1.2"
    assert index.requests == []


def test_an_index_that_is_down_or_lacks_the_name_leaves_the_others(index, fetch, monkeypatch):
    with servers.closed_port() as closed:
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"http://{closed}/simple http://{index.address}/other")
        assert fetch("tinykernel").revision == "1.1"
        with pytest.raises(fetch.Failure, match="no-network"):
            fetch("unknown")


def test_what_the_index_lacks_or_garbles_is_named(index, fetch):
    with pytest.raises(InputError) as refusal:
        fetch("tinykernel==3.0")
    assert "1.1, 1.2, 2.0rc1" in refusal.value.fix
    with pytest.raises(fetch.Failure, match="does not match its checksum"):
        fetch("tinykernel==0.9")
    with pytest.raises(InputError, match=r"there is no http"):
        fetch(f"http://{index.address}/gone.zip")


def test_a_private_index_takes_its_login_from_the_url_or_netrc(index, fetch, monkeypatch, tmp_path):
    index.login = "me:s/cret"
    with pytest.raises(InputError, match="401"):
        fetch("tinykernel")
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password s/cret\n")
    assert fetch("tinykernel").revision == "1.1"
    (tmp_path / "netrc").unlink()
    monkeypatch.setenv("PIP_INDEX_URL", f"http://me:s%2Fcret@{index.address}/simple")
    assert fetch("tinykernel==1.0").revision == "1.0"


def test_the_proxy_comes_from_the_site_or_the_environment(index, fetch, tmp_path, monkeypatch):
    index.only_by_proxy = True
    repository = f"git+http://{index.address}/{Repository(tmp_path / 'repo').folder.name}"
    with servers.proxy(tmp_path, "me", "s3cret") as address:
        for what in ("tinykernel", repository):
            assert fetch(what, {"proxy": f"me:s3cret@{address}"}).distribution == "tinykernel"
            with pytest.raises(fetch.Failure, match="403"):
                fetch(what, {"proxy": f"me:s3cret@{address}", "no_proxy": "127.0.0.1"})
        monkeypatch.setenv("HTTP_PROXY", f"http://me:s3cret@{address}")
        assert fetch("tinykernel").revision == "1.1"


def test_fetches_retry_and_then_say_what_to_try(index, fetch, tmp_path):
    Repository(tmp_path / "repo")
    for what in (
        "tinykernel",
        f"http://{index.address}/tinykernel-1.0.tar.gz",
        f"git+http://{index.address}/repo",
    ):
        index.outages = 2
        assert fetch(what).distribution == "tinykernel"
        index.outages = 3
        with pytest.raises(fetch.Failure, match=r"(?s)\[no-network\].*503.*network\.proxy.*hpcbuild bundle"):
            fetch(what)


def test_a_centres_certificate_bundle_serves_the_index_git_and_pip(index, fetch, user, tmp_path, monkeypatch):
    bundle, key = tmp_path / "centre.pem", tmp_path / "centre.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=centre"
    sh(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-out", bundle, "-keyout", key)
    key.write_text(key.read_text() + bundle.read_text())
    Repository(tmp_path / "repo")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "GIT_SSL_CAINFO"):
        monkeypatch.delenv(name, raising=False)
    with servers.serving(tmp_path, tmp_path / "server-home", key) as secure:
        monkeypatch.setenv("PIP_INDEX_URL", f"https://{secure.address}/simple")
        sources = ("tinykernel", f"git+https://{secure.address}/repo")
        for what in sources:
            with pytest.raises(fetch.Failure, match="REQUESTS_CA_BUNDLE=FILE"):
                fetch(what)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle))
        assert [fetch(what).distribution for what in sources] == ["tinykernel"] * 2

        (tmp_path / "simple/helper").mkdir()
        wheel(tmp_path / "simple/helper", "helper", 1, {"helper.py": ""})
        needy = wheel(tmp_path, "needy", 1, {"needy.py": ""}, requires=["helper"])
        assert len(user.json("submit", needy)["packages"]) == 2

        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "gone.pem"))
        with pytest.raises(InputError, match=r"gone\.pem"):
            fetch("tinykernel==1.2")


def test_a_wrong_url_is_not_taken_for_a_network_fault(server, fetch):
    with pytest.raises(InputError, match="not found"):
        fetch(f"git+http://{server.address}/OpenSSL-proxy")
    assert len(server.requests) == 1


def test_rewrites_reach_submodules_and_leave_the_users_git_config_alone(
    origin, recipe, server, fetch, checkout, tmp_path, monkeypatch
):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    (origin.folder / "origin").rename(tmp_path / "moved")
    rewrites = {
        "file:///": "file:///wrong/",
        (origin.folder / "origin").as_uri(): f"http://{server.address}/moved",
    }
    source = fetch("tiny-cuda-nn", {"rewrites": rewrites})
    assert (source.origin, len(source.submodules)) == (origin.url, 4)
    assert (checkout(source) / NESTED).is_file()
    assert not list(home.iterdir())


def test_a_remote_repository_cannot_name_a_local_folder_as_a_submodule(origin, recipe, server, fetch):
    with pytest.raises(fetch.Failure, match="a local path"):
        fetch(f"git+http://{server.address}/upstream/origin/tiny-cuda-nn#subdirectory=bindings/torch")


@pytest.fixture
def private(server, tmp_path, monkeypatch):
    """A repository's address, for a user whose credential helper keeps what it is told."""
    Repository(tmp_path / "repo")
    (tmp_path / ".gitconfig").write_text("[credential]\nhelper = store\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    return f"{server.address}/repo"


@pytest.mark.parametrize(
    ("in_url", "login"),
    [("me:SECRET%2F%25s%20'$(x)%5C", "me:SECRET/%s '$(x)\\"), ("SECRET", "SECRET:"), ("SECRET:", "SECRET:")],
)
def test_a_git_login_is_on_no_command_line_and_is_not_stored(
    private, server, fetch, tmp_path, monkeypatch, in_url, login
):
    server.login = login
    (wrapper := tmp_path / "bin/git").parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/commands\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
    assert fetch(f"git+http://{in_url}@{private}").distribution == "tinykernel"
    commands = (tmp_path / "commands").read_text()
    assert "ls-remote" in commands and "fetch -q" in commands and "SECRET" not in commands
    assert not (tmp_path / ".git-credentials").exists()


def test_a_name_alone_gets_its_password_from_the_users_helper(private, server, fetch, tmp_path):
    server.login = "me:right"
    (tmp_path / ".git-credentials").write_text(f"http://me:right@{server.address}\n")
    with pytest.raises(InputError, match="Authentication failed"):
        fetch(f"git+http://me:wrong@{private}")
    assert fetch(f"git+http://me@{private}").distribution == "tinykernel"
