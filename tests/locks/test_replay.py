"""An env is locked, and made again from the lock."""

import json
import os
import shutil
import sys

import pytest
import tomli_w

from orchestrator.config.lock import LockedBuild
from orchestrator.locks.builds import masked_addresses
from orchestrator.payload.base.fatbin import architectures_in, containers
from orchestrator.projects.pyproject import tomllib
from orchestrator.secrecy import public_document
from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, Repository, Researcher, contents, site_packages
from tests.locks.conftest import setup_py, wheel

RELEASES = [f"release{number}" for number in range(20)]
# nvcc fails on it without the researcher's own fix.
KERNEL = 'extern "C" int scaled() { return LAB_OLD_UNIT * SCALE * TOOL; }\n'
FIX = "fixes:\n  lab-unit:\n    undeclared: LAB_OLD_UNIT\n    code: {LAB_OLD_UNIT: '7'}\n"
RESULTS = f"""
import importlib, importlib.metadata, json, tinykernel
names = {RELEASES!r}
versions = [(importlib.metadata.version(name), importlib.import_module(name).VERSION) for name in names]
print(json.dumps([tinykernel.native.scaled(), tinykernel.EDITION, versions]))
"""
FAKE_TORCH = {
    "torch/__init__.py": "import helper\n",
    "torch/version.py": "__version__ = '2.99.0'\ncuda = None\n",
}


def read(file):
    return tomllib.loads(file.read_text())


def entry(lock, name):
    return next(package for package in lock["packages"] if package["name"] == name)


def causes(result):
    return [finding["cause"] for finding in result["findings"] if finding["level"] == "error"]


def neighbour(user, index, name="other"):
    """Somebody with a home, a store and an env of their own."""
    (user.folder / name).mkdir()
    other = Researcher(user.folder / name)
    index.serve(other)
    return other


def publish_releases(index, version):
    for number, name in enumerate(RELEASES):
        index.release(name, version, requires=RELEASES[number + 1 : number + 2])
    index.release("labtool", version)


def scaled_kernel(index):
    """tinykernel, with a result that depends on a setting, a build tool and a source fix."""
    repository = Repository(index.folder / "tinykernel")
    repository.edit("setup.py", "import os\n", "import os\nimport labtool\n")
    defines = 'f"-DSCALE={os.environ[\'SCALE\']}", f"-DTOOL={labtool.VERSION[0]}"'
    repository.edit("setup.py", '"-Xcompiler=-fPIC",', f'"-Xcompiler=-fPIC", {defines},')
    repository.commit(
        {
            "kernel.cu": (repository.folder / "kernel.cu").read_text() + KERNEL,
            "pyproject.toml": '[build-system]\nrequires = ["setuptools", "labtool"]\n',
        }
    )
    return repository


def test_a_colleague_replays_an_env_after_its_sources_have_moved_on(researcher, colleague, index, tmp_path):
    index.serve(researcher, colleague)
    publish_releases(index, "1.0")
    repository = scaled_kernel(index)
    researcher.write("hpcbuild/config/fixes/lab.yaml", FIX)
    index.pip_install(researcher.env, RELEASES[15])
    url = f"git+{index.address}/tinykernel/.git@main"
    researcher.run("submit", url, "--set", "SCALE=3", *NO_GPU)
    researcher.run("submit", "-r", researcher.write("requirements.txt", RELEASES[0]))
    written = researcher.json("lock")
    assert not [gap for gap in written["not_reproducible"] if gap["package"] in ("tinykernel", *RELEASES)]
    lock = read(researcher.folder / "pylock.toml")
    assert entry(lock, "tinykernel")["vcs"]["commit-id"] == repository.git("rev-parse", "HEAD")
    assert entry(lock, "tinykernel")["tool"]["hpcbuild"]["build"]["gpus"] == ["sm_86"]

    repository.release(2)
    publish_releases(index, "2.0")
    shutil.copy(researcher.folder / "pylock.toml", colleague.folder)
    index.server.requests.clear()
    colleague.run("submit", "-r", "pylock.toml", "--arch", "80", "--no-gpu-check")
    assert not [path for path in index.server.requests if path.startswith("/simple/") and path.endswith("/")]
    expected = [21, 1, [["1.0", "1.0"]] * 20]
    assert json.loads(colleague.python(RESULTS)) == json.loads(researcher.python(RESULTS)) == expected
    (library,) = site_packages(colleague.env).glob("tinykernel/_native*.so")
    assert list(map(architectures_in, containers(library))) == [{80}]

    colleague.run("lock", "-o", "pylock.again.toml")
    entry(lock, "tinykernel")["tool"]["hpcbuild"]["build"]["gpus"] = ["sm_80"]
    assert read(colleague.folder / "pylock.again.toml") == lock
    again = colleague.json("submit", "-r", "pylock.toml", "--arch", "80", "--no-gpu-check", "--dry-run")
    assert again["cached"]

    plain = tmp_path / "pylock.toml"
    plain.write_text(
        tomli_w.dumps({**lock, "packages": [each for each in lock["packages"] if "wheels" in each]})
    )
    by_uv = researcher.new_env("by-uv", bare=True)
    sh(sys.executable, "-m", "uv", "pip", "install", "--no-cache", "--no-index", "-p", by_uv, "-r", plain)
    installed = sorted(path.name for path in site_packages(by_uv).glob("*.dist-info"))
    assert installed == sorted(f"{name}-1.0.dist-info" for name in RELEASES)


@pytest.fixture
def locked(user, index):
    """A lock of an env into which pip has put a stand-in for torch, and two releases."""
    index.serve(user)
    index.release("helper", "1.0")
    index.release("torch", "2.99.0", FAKE_TORCH, requires=["helper"])
    index.release("plain", "1.0")
    user.env = user.new_env("bare", bare=True)
    index.pip_install(user.env, "torch", "plain")
    assert user.json("lock")["not_reproducible"] == []
    return user.folder / "pylock.toml"


def test_a_wrong_hash_or_another_torch_is_refused_before_any_job(user, index, locked):
    other = neighbour(user, index)
    refused = other.json("submit", "-r", locked, status=1)
    assert (refused["cause"], refused["run"]) == ("lock-mismatch", None)
    assert "the env has no torch" in refused["findings"][0]["found"]

    index.release("torch", "2.98.0", {**FAKE_TORCH, "torch/version.py": "__version__ = '2.98.0'\n"})
    index.pip_install(other.env, "torch==2.98.0")
    assert "the env has torch 2.98.0" in other.run("submit", "-r", locked, status=1).stdout

    index.pip_install(other.env, "torch==2.99.0")
    index.release("plain", "1.0", {"plain.py": "VERSION = 'replaced'\n"})
    before = contents(other.env)
    refused = other.json("submit", "-r", locked, status=1)
    assert (refused["cause"], refused["run"]) == ("lock-mismatch", None)
    assert "plain-1.0-py3-none-any.whl has the SHA-256 hash" in refused["findings"][0]["found"]
    assert contents(other.env) == before and not list(other.home.glob("runs/*"))


def test_setup_makes_the_whole_env_from_a_projects_lock(user, index, locked):
    index.release("torch", "3.0.0", FAKE_TORCH)
    index.release("helper", "2.0")
    index.release("pip", "99.0")  # Never to be fetched: hpcbuild's own pip fills the env.
    other = neighbour(user, index)
    other.write("paper/requirements.txt", "helper==2.0\n")
    shutil.copy(locked, other.folder / "paper")
    other.run("setup", "paper", "--create", "./made")
    code = (
        "import torch.version, helper, plain; print(torch.version.__version__, helper.VERSION, plain.VERSION)"
    )
    assert other.python(code, other.folder / "made") == "2.99.0 1.0 1.0"
    other.run("lock", "--env", "./made")
    assert read(other.folder / "pylock.toml")["packages"] == read(locked)["packages"]


def test_a_copy_of_the_same_version_with_other_files_is_replaced(user, index, locked):
    other = neighbour(user, index)
    fork = wheel(other.folder / "forks", "plain", "1.0", {"plain.py": "VERSION = 'fork'\n"})
    index.pip_install(other.env, "torch", fork)
    # The lock's address is gone too, and the user's own index has the file.
    locked.write_text(locked.read_text().replace("/simple/plain/", "/retired/plain/"))
    result = other.json("submit", "-r", locked)
    assert other.python("import plain; print(plain.VERSION)") == "1.0"
    assert {each["name"]: each["how"] for each in result["packages"]}["plain"] == "index"
    assert not (site_packages(other.env) / "helper-1.0.dist-info/hpcbuild.json").exists()


def test_what_cannot_be_made_again_is_named_and_no_secret_is_written(user, index):
    index.serve(user)
    index.release("edited", "1.0")
    index.release("labops", "1.0")
    private = wheel(user.folder / "private", "labops", "1.0", {"labops.py": "VERSION = 'ours'\n"})
    index.pip_install(user.env, "edited")
    index.pip_install(user.env, "--no-index", "--find-links", private.parent, "labops")
    (site_packages(user.env) / "edited.py").write_text("VERSION = 'mine'\n")
    repository = Repository(user.folder / "draft")
    setup = setup_py("draft", more="description=os.environ['API_TOKEN'], author=os.getenv('LAB')")
    repository.git("rm", "-r", ".")
    repository.commit({"setup.py": setup})
    (repository.folder / "setup.py").write_text(setup + "\n")
    user.run("submit", "./draft", "--set", "API_TOKEN=hunter2hunter2", env={"LAB": "ours"})

    written = user.json("lock")
    reasons = [(gap["package"], gap["reason"]) for gap in written["not_reproducible"]]
    for package, words in [
        ("edited", "'edited.py' changed"),
        ("labops", "its files are not those of the package index's release"),
        ("draft", "uncommitted changes"),
        ("draft", "read LAB from your shell"),
        ("draft", "--set API_TOKEN"),
    ]:
        assert any(name == package and words in reason for name, reason in reasons), reasons
    assert "hunter2" not in (user.folder / "pylock.toml").read_text()

    other, replay = neighbour(user, index), ["submit", "-r", user.folder / "pylock.toml"]
    assert causes(other.json(*replay, status=1)) == ["not-reproducible"]
    replay += ["--skip", "labops"]
    assert "Add --set API_TOKEN=VALUE" in other.run(*replay, status=2).stderr
    assert "would change what the lock builds" in other.run(*replay, "--set", "A=1", status=2).stderr
    assert "uncommitted changes" in other.run(*replay, "--set", "API_TOKEN=mine").stdout
    assert (
        other.python("from importlib.metadata import metadata; print(metadata('draft')['Summary'])") == "mine"
    )


def test_a_bundle_carries_a_lock_with_a_recipe_a_patch_and_a_source_release(user, index):
    index.serve(user)
    index.release("pip", "25.0")
    for name in ("setuptools", "wheel", "packaging", "ninja", "plain"):
        index.release(name, "1.0")
    index.source_release("sourced", "1.0")
    repository = Repository(index.folder / "pure")
    repository.git("rm", "-r", ".")
    repository.commit({"setup.py": setup_py("pure"), "pure.py": "A = 1\n\n\n\n\nB = 1\n"})
    recipe = f"source: {{git: '{index.address}/pure/.git'}}\ntime: 10m\n"
    recipe += "edits: {file: pure.py, find: B = 1, replace: B = 2}\n"
    user.write("hpcbuild/config/recipes/pure.yaml", recipe)
    patch = user.write("a.patch", "--- a/pure.py\n+++ b/pure.py\n@@ -1,2 +1,2 @@\n-A = 1\n+A = 2\n \n")
    user.run("submit", "pure", "--patch", patch)
    user.run("submit", "-r", user.write("requirements.txt", "sourced\nplain\n"))
    user.run("lock")
    index.source_release("sourced", "2.0")
    user.run("bundle", "-r", "pylock.toml", "-o", "env.bundle")

    other = neighbour(user, index)
    patch.unlink()
    index.server.requests.clear()
    other.run("submit", "-r", user.folder / "pylock.toml", "--source", user.folder / "env.bundle")
    assert index.server.requests == []
    assert other.python("import pure, sourced, plain; print(pure.A, pure.B, sourced.VERSION)") == "2 2 1.0"
    other.run("lock")
    assert read(other.folder / "pylock.toml")["packages"] == read(user.folder / "pylock.toml")["packages"]
    other.run("rollback")
    assert not list(site_packages(other.env).glob("*.dist-info"))


def test_a_projects_own_folders_follow_its_checkout(user, index):
    index.serve(user)
    project = Repository(user.folder / "paper")
    project.git("rm", "-r", ".")
    files = {"setup.py": setup_py("paper"), "paper.py": "", "requirements.txt": "./ops\n"}
    project.commit({**files, "ops/setup.py": setup_py("ops"), "ops/ops.py": ""})
    user.run("setup", "paper")
    written = user.json("lock", cwd=project.folder)
    assert not [gap for gap in written["not_reproducible"] if not gap["left_out"]]
    assert written["on_this_machine"] == []
    project.commit({})

    other = neighbour(user, index)
    sh("git", "clone", project.folder, other.folder / "clone")
    shutil.rmtree(project.folder)
    assert "lock-mismatch" not in other.run("setup", "clone").stdout
    assert other.python("import ops, paper; print(paper.__file__)") == str(other.folder / "clone/paper.py")


def test_the_lock_of_another_tool_is_replayed(user, index):
    index.serve(user)
    index.release("helper", "1.0")
    index.release("plain", "1.0", requires=["helper", "colours; sys_platform == 'win32'"])
    index.release("colours", "1.0")
    compiling = [
        "pip",
        "compile",
        "--no-cache",
        "--universal",
        "--index-url",
        index.variables["PIP_INDEX_URL"],
    ]
    wanted, lock = user.write("wanted.in", "plain\n"), user.folder / "pylock.toml"
    sh(sys.executable, "-m", "uv", *compiling, "--python", user.env, wanted, "-o", lock)
    assert len(read(lock)["packages"]) == 3
    index.release("helper", "2.0")
    user.run("submit", "-r", lock)
    assert sorted(path.stem for path in site_packages(user.env).glob("*.dist-info")) == [
        "helper-1.0",
        "plain-1.0",
    ]
    assert "hpcbuild did not write it" in user.run("lock", status=2).stderr


def test_conda_packages_are_locked_and_their_lack_is_refused(user, index):
    index.serve(user)
    user.env = user.new_env("conda", bare=True)
    metadata = site_packages(user.env) / "plain-1.0.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text("Name: plain\nVersion: 1.0\n")
    record = {"name": "py-plain", "version": "1.0", "build": "py_0", "sha256": "0" * 64}
    record["url"] = f"{index.address}/channel/noarch/py-plain-1.0-py_0.conda"
    for name in ("python", "pip"):
        user.write(f"conda/conda-meta/{name}.json", json.dumps({**record, "name": name}))
    record["files"] = [os.path.relpath(metadata, user.env)]
    user.write("conda/conda-meta/py-plain-1.0-py_0.json", json.dumps(record))
    assert [each["source"] for each in user.json("lock")["packages"]] == ["conda"] * 3
    refused = neighbour(user, index).run("submit", "-r", user.folder / "pylock.toml", status=1)
    assert "plain 1.0 from conda, which the env lacks" in refused.stdout
    planned = user.run("setup", "--create", "./made", "--dry-run")
    assert f"py-plain=1.0=py_0 from {index.address}/channel" in planned.stdout


HEAD = 'lock-version = "1.0"\ncreated-by = "hpcbuild"\n'
GIT = '[[packages]]\nname = "a"\nvcs = {type = "git", url = "file:///nowhere", commit-id = "%s"}\n'
BAD_LOCKS = {
    "lock-version = ": "pylock.toml:1",
    HEAD.replace("1.0", "2.0") + "packages = []": "version 2.0 is not supported",
    HEAD + '[[packages]]\nname = "a"\n': "packages[0]",
    HEAD + "packages = []\n[tool.hpcbuild]\nformat = 2": "tool.hpcbuild.format: this hpcbuild reads format 1",
    HEAD + GIT % "main": "pylock.toml:3: a is not at a commit",
    HEAD
    + GIT % ("0" * 40)
    + 'tool.hpcbuild.build.set.IFS = "1"': "pylock.toml:3: a: tool.hpcbuild.build.set",
    HEAD + GIT % ("0" * 40) + "tool.hpcbuild.build.recipe.values.env = 1": "pylock.toml:3: a: tool.hpcbuild",
    HEAD + '[[packages]]\nname = "a"\narchive = {url = "file:///a.zip", hashes.md5 = "0"}': "no SHA-256",
}


def test_an_extra_that_names_another_extra_of_its_package_is_followed(user, index):
    index.serve(user)
    index.release("plots", "1")
    index.release("kit", "1", requires=['kit[viz]; extra == "all"', 'plots; extra == "viz"'])
    index.release("app", "1", requires=["kit[all]"])
    index.pip_install(user.env, "kit", "plots")
    index.pip_install(user.env, "--no-deps", "app")

    user.run("lock")

    assert entry(read(user.folder / "pylock.toml"), "kit")["dependencies"] == [{"name": "plots"}]


def test_a_bad_lock_is_refused_with_its_place(user):
    for text, words in BAD_LOCKS.items():
        assert words in user.run("submit", "-r", user.write("pylock.toml", text), status=2).stderr
    user.write("pylock.toml", HEAD + 'requires-python = "==3.6.*"\n' + GIT % ("0" * 40))
    assert user.json("submit", "-r", "pylock.toml", status=1)["cause"] == "lock-mismatch"
    assert "replayed by itself" in user.run("submit", "-r", "pylock.toml", "plain", status=2).stderr


@pytest.mark.parametrize("place", ["patch", "recipe's patch", "edit", "fix"])
def test_an_address_that_was_masked_in_a_change_to_the_source_is_found(place):
    def locked(address):
        text = f"// {address}\n/********/\n"
        patches = [{"name": "a.patch", "text": text}]
        edits = [{"file": "a.cu", "find": "A", "replace": text}]
        builds = {
            "patch": {"patches": patches},
            "recipe's patch": {"recipe": {"values": {"name": "a"}, "patches": patches}},
            "edit": {"recipe": {"values": {"name": "a", "edits": edits}}},
            "fix": {"fixes": {"a": {"undeclared": "A", "code": {"A": text}}}},
        }
        return LockedBuild.model_validate(public_document(builds[place]))

    assert masked_addresses(locked("https://lab.example/data/mesh")) == []
    assert masked_addresses(locked("https://lab.example/9f8e7d6c5b4a/mesh")) == [
        "https://lab.example/****/mesh"
    ]


def test_a_replay_stops_at_a_patch_with_a_masked_address(user):
    patch = "[[packages.tool.hpcbuild.build.patches]]\nname = 'a.patch'\ntext = '+https://lab.example/****/mesh'\n"
    lock = user.write("pylock.toml", HEAD + GIT % ("0" * 40) + "\n" + patch)
    assert "Write the whole address" in user.run("submit", "-r", lock, status=2).stderr
