"""What a pinned source says beyond its files: tags, origin, backend and CUDA code."""

import json
import shutil

import pytest

from orchestrator.sources import direct_url, git
from tests.beds.machine import sh
from tests.beds.researcher import Repository
from tests.sources.test_snapshots import fetcher, pin, write


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "project")


def described(source, folder):
    """What `git describe` says in a job's clone."""
    shutil.rmtree(folder, ignore_errors=True)
    branch = git.pinned_branch(source.commit or source.identity)
    sh("git", "clone", "--no-checkout", "--branch", branch, source.history_mirror or source.mirror, folder)
    return sh("git", "-C", folder, "describe", "--tags", "--always", "--abbrev=0").strip()


@pytest.mark.parametrize("form", ["url", "full commit", "clean", "changed"])
def test_history_follows_the_tags_that_lead_to_the_commit(repository, tmp_path, form):
    commit = repository.release(2)
    what = {"url": repository.url, "full commit": f"{repository.url}@{commit}"}.get(form, repository.folder)
    if form == "changed":
        write(repository.folder, {"new.h": ""})
    identities = set()

    def state():
        fetching = fetcher(what)
        pinned = fetching.pin()
        source = fetching.complete(pinned)
        assert source.history == pinned.history
        identities.add(source.identity)
        return source.history, described(source, tmp_path / "clone")

    states = [state()]
    for words in (["v1", "HEAD~"], ["-f", "v1", "HEAD"], ["-a", "-m", "Two", "v2"]):
        repository.git("tag", *words)
        states.append(state())
    assert [name for _, name in states] == [commit, "v1", "v1", "v2"]
    assert len({history for history, _ in states}) == 4
    later = repository.git("commit-tree", "-p", "HEAD", "-m", "Later", "HEAD^{tree}")
    repository.git("tag", "v3", later)
    assert state() == states[-1]
    repository.git("tag", "-d", "v1", "v2")
    assert state() == states[0]
    assert len(identities) == 1


def test_a_mirrored_commit_keeps_its_history_with_the_origin_gone(repository, tmp_path):
    repository.git("tag", "v1")
    what = f"{repository.url}@{repository.git('rev-parse', 'HEAD')}"
    before = pin(what)
    shutil.rmtree(repository.folder)
    fetching = fetcher(what)
    after = fetching.complete(fetching.pin())
    assert (after.history, described(after, tmp_path / "clone")) == (before.history, "v1")


def test_a_changed_worktree_or_shallow_clone_has_its_history(repository, tmp_path):
    repository.release(2)
    repository.git("tag", "v2")
    repository.git("worktree", "add", "--detach", str(tmp_path / "worktree"))
    repository.git("clone", "--depth=1", repository.folder.as_uri(), str(tmp_path / "shallow"))
    for name in ("worktree", "shallow"):
        write(tmp_path / name, {"new.h": ""})
        fetching = fetcher(tmp_path / name)
        pinned = fetching.pin()
        assert fetching.complete(pinned) == pinned
        assert described(pinned, tmp_path / "clone") == "v2"


def test_a_known_repository_is_pinned_with_one_git_command(repository, monkeypatch):
    repository.git("tag", "v1")
    first, commands, run_git = pin(repository.url), [], git.run_git
    monkeypatch.setattr(
        git, "run_git", lambda *words, **more: commands.append(words[0]) or run_git(*words, **more)
    )
    assert pin(repository.url) == first
    assert commands == ["ls-remote"]


@pytest.mark.parametrize(
    ("names", "subdirectory", "expected"),
    [
        (["csrc/a.cu"], ".", True),
        (["tests/a.cu", "third_party/x/a.cu", "Examples/b.cu", "a.cuh"], ".", False),
        (["src/a.cu", "bindings/torch/setup.py"], "bindings/torch", True),
        (["examples/mine/a.cu", "examples/mine/setup.py"], "examples/mine", True),
        (["other/a.cu", "other/setup.py", "mine/setup.py"], "mine", False),
    ],
)
def test_cuda_files_count_if_they_are_the_packages_own(repository, names, subdirectory, expected):
    (repository.folder / "kernel.cu").unlink()
    repository.commit(dict.fromkeys(names, "CUDAExtension"))
    write(repository.folder, {"new.h": ""})
    for what in (repository.url, repository.folder):
        assert pin(f"{what}#subdirectory={subdirectory}").has_cuda_files is expected


def test_the_backend_and_version_come_from_pyproject(repository):
    assert pin(repository.url).backend == "setuptools.build_meta:__legacy__"
    text = '[build-system]\nbuild-backend = "own"\nbackend-path = ["tools"]\n[project]\nversion = "2.5"\n'
    repository.commit({"pyproject.toml": text})
    source = pin(repository.url)
    assert (source.backend, source.backend_path, source.version) == ("own", ("tools",), "2.5")


def test_direct_url_names_the_commit_the_folder_or_the_archive(repository, server, tmp_path):
    commit, uri = repository.commit({"inner/setup.py": "pass"}), repository.folder.as_uri()
    server.login = "me:SECRET"
    remote = pin(f"git+http://me:SECRET@{server.address}/project@main#subdirectory=inner")
    assert json.loads(remote.direct_url) == {
        "url": f"http://{server.address}/project",
        "vcs_info": {"vcs": "git", "commit_id": commit, "requested_revision": "main"},
        "subdirectory": "inner",
    }
    clean = json.loads(pin(repository.folder).direct_url)
    assert clean == {"url": uri, "vcs_info": {"vcs": "git", "commit_id": commit}}
    write(repository.folder, {"new.h": ""})
    assert json.loads(pin(repository.folder).direct_url) == {"url": uri, "dir_info": {}}
    archive = shutil.make_archive(tmp_path / "packed", "zip", repository.folder)
    checksum = sh("sha256sum", archive).split()[0]
    assert json.loads(pin(archive).direct_url)["archive_info"]["hash"] == f"sha256={checksum}"


def test_an_scp_style_address_becomes_a_url():
    text = direct_url.of_commit("git@example.org:lab/repo.git", "0" * 40, None, "")
    assert json.loads(text)["url"] == "ssh://git@example.org/lab/repo.git"
