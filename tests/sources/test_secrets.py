"""Secrets and private sources, followed through whole runs."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from orchestrator.errors import InputError, InputWarning
from tests.beds.researcher import NO_GPU, Repository, site_packages
from tests.faults.envs import wheel
from tests.sources.bundles import bundle_of

TOKEN = "q7Zx4vTn2pLw"
WORD = "swordfish"


def holders(folder, secret):
    """Return the files below `folder` that hold the secret."""
    paths = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    return [path for path in paths if not path.is_symlink() and secret.encode() in path.read_bytes()]


def is_closed(path, top):
    """Return whether the file, or a folder between it and `top`, is for its owner alone."""
    way = [path, *(folder for folder in path.parents if top in folder.parents)]
    return any(each.stat().st_mode & 0o077 == 0 for each in way)


def command_lines_below(pid):
    try:
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
        own = Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
    except OSError:  # It has ended.
        return []
    return [own, *(line for child in children.split() for line in command_lines_below(child))]


@pytest.fixture
def seen_in_ps(server):
    """The command lines of all that the test has started, each time that the server is asked."""

    class Watching(list):
        def append(self, path):
            lines.extend(command_lines_below(os.getpid()))

    lines, server.requests = [], Watching()
    return lines


def test_a_secret_setting_reaches_the_build_and_sync_and_nobody_else(user):
    origin = user.repository()
    demand = f'assert os.environ["LAB"][::-1] == {f"it is $({TOKEN})"[::-1]!r} and os.environ["TILE"] == "32"'
    origin.edit("setup.py", "import subprocess\n", f"import subprocess\n{demand}\n")
    store = user.folder / "shared"
    store.mkdir()
    store.chmod(0o2770)
    user.site(f"storage: {{shared_store: {store}}}")
    settings = ["--set", f"LAB=it is $({TOKEN})", "--set", "TILE=32", f"-Clicence={TOKEN}"]

    with user.start("submit", origin.url, *NO_GPU, *settings, "--json") as submit:
        first = submit.stderr.readline()
        lines = command_lines_below(submit.pid)
        printed, said = submit.communicate()
    assert submit.returncode == 0, said
    assert "--set LAB=[hidden] --set TILE=32" in lines[0]
    run = user.run_folder(json.loads(printed))
    assert TOKEN not in "".join([first, printed, said, *lines, user.run("report", "-o", "-").stdout])
    assert "export TILE=32\n" in (run / "build.sbatch").read_text()
    kept = holders(user.folder, TOKEN)
    assert sorted(kept) == [run / "job.json", user.home / f"secrets/{run.name}.json"]
    assert {path.stat().st_mode & 0o777 for path in kept} == {0o600}
    for path in [
        run,
        *user.home.glob("mirrors/*.git"),
        user.home / "ccache",
        *store.glob("tinykernel/[!.]*"),
    ]:
        assert path.stat().st_mode & 0o077 == 0, path
    installed = site_packages(user.env) / "tinykernel/__init__.py"
    assert installed.stat().st_mode & 0o044 == site_packages(user.env).stat().st_mode & 0o044

    # The secret outlasts the run's folder.
    shutil.rmtree(run)
    origin.release(2)
    user.run("sync")
    assert user.edition() == 2

    # A colleague in the same env does not have it, and must not build without it.
    shutil.rmtree(user.home / "secrets")
    assert user.json("sync")["events"] == []
    origin.release(3)
    (event,) = user.json("sync", status=1)["events"]
    assert event["cause"] == "variable-needed" and "LAB" in event["detail"]


def test_tokens_in_the_urls_of_an_install_file_are_in_no_record_and_no_command_line(
    user, tmp_path, server, seen_in_ps
):
    for folder in (f"{WORD}/simple/listed", f"{TOKEN}/links", f"{TOKEN}/files"):
        (tmp_path / folder).mkdir(parents=True)
    served = f"http://{server.address}"
    named = wheel(tmp_path / f"{TOKEN}/files", "named", "1", {"named.py": ""})
    wheel(tmp_path / f"{WORD}/simple/listed", "listed", "1", {"listed.py": ""})
    wheel(tmp_path / f"{TOKEN}/links", "linked", "1", {"linked.py": ""})
    lines = [
        f"--index-url http://me:{TOKEN}@{server.address}/${{LAB}}/simple/",
        f"--find-links {served}/{TOKEN}/links/",
        f"named @ {served}/{TOKEN}/files/{named.name}?k={TOKEN}",
        "listed\nlinked\n",
    ]
    file = user.write("requirements.txt", "\n".join(lines), mode=0o600)
    variables = {"LAB": WORD, "PIP_CONFIG_FILE": "/dev/null", "PIP_EXTRA_INDEX_URL": ""}

    done = user.run("submit", "-r", file, *NO_GPU, env=variables)
    user.python("import listed, linked, named")
    assert any(" pip " in line for line in seen_in_ps)
    shown = "".join([done.stdout, done.stderr, user.run("report", "-o", "-").stdout, *seen_in_ps])
    for secret in (TOKEN, WORD):
        assert secret not in shown
        assert holders(user.env, secret) == []
        assert all(is_closed(path, user.folder) for path in holders(user.home, secret))
    direct_url = json.loads((site_packages(user.env) / "named-1.dist-info/direct_url.json").read_text())
    assert direct_url["url"] == f"{served}/****/files/{named.name}?k=****"


def test_git_is_given_a_token_in_a_path_unseen(tmp_path, server, seen_in_ps, fetch, monkeypatch):
    origin = Repository(tmp_path / TOKEN / "tinykernel")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
    source = fetch(f"git+http://{server.address}/{TOKEN}/tinykernel")
    assert source.identity == origin.git("rev-parse", "HEAD")
    assert any("remote-http" in line for line in seen_in_ps)
    assert TOKEN not in "".join([source.model_dump_json(), *seen_in_ps])


@pytest.mark.parametrize("folder", ["lab", TOKEN])
@pytest.mark.parametrize(
    "variables",
    [
        {"GIT_ALLOW_PROTOCOL": "ssh:https"},
        {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "protocol.http.allow", "GIT_CONFIG_VALUE_0": "never"},
    ],
)
def test_a_protocol_that_the_user_forbids_is_not_used(
    tmp_path, server, fetch, monkeypatch, folder, variables
):
    origin = Repository(tmp_path / folder / "tinykernel")
    monkeypatch.delenv("GIT_ALLOW_PROTOCOL", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=r"not (allowed|supported)"):
        fetch(f"git+http://{server.address}/{folder}/tinykernel")
    assert server.requests == []
    assert fetch(origin.folder).mirror


@pytest.mark.parametrize("is_checkout", [True, False])
def test_a_bundle_has_only_the_ignored_files_that_the_build_uses(tmp_path, fetch, is_checkout):
    origin = Repository(tmp_path / "tinykernel")
    used = ["generated.h", "VERSION", "table.txt", "tinykernel/_version.py"]
    unused = ["wandb_key.txt", "secrets.py", "local/settings.toml", "tinykernel/kaggle.json"]
    origin.edit("setup.py", "import os\n", 'import os\nopen("VERSION")\n')
    origin.commit({".gitignore": "\n".join([*used, *unused, "local/"]), "a.c": '#include "table.txt"\n'})
    for name in [*used, *unused, "new.txt"]:
        (origin.folder / name).parent.mkdir(exist_ok=True)
        (origin.folder / name).write_text("1")
    if not is_checkout:
        shutil.rmtree(origin.folder / ".git")

    with pytest.warns(InputWarning, match="git ignores local/settings.toml, secrets.py"):
        bundle_of(fetch(origin.folder), tmp_path / "a.bundle")
    with (
        tarfile.open(tmp_path / "a.bundle") as bundle,
        tarfile.open(fileobj=bundle.extractfile("source-0.tar")) as tree,
    ):
        names = set(tree.getnames())
    assert names >= {*used, "new.txt", "setup.py"} and names.isdisjoint(unused)


def test_a_build_may_update_the_submodules_of_an_edited_checkout(user):
    origin, library = user.repository(), user.repository("library")
    origin.git("-c", "protocol.file.allow=always", "submodule", "add", library.folder, "third party")
    update = 'subprocess.run("git submodule update --init --recursive".split(), check=True)'
    edited = 'assert open("third party/native.c").read() == "edited"'
    origin.edit("setup.py", "import subprocess\n", f"import subprocess\n{update}\n{edited}\n")
    (origin.folder / "third party/native.c").write_text("edited")
    shutil.rmtree(library.folder)
    # hpcbuild's own clones from its mirrors are no matter for the user's list.
    user.run("submit", origin.folder, *NO_GPU, env={"GIT_ALLOW_PROTOCOL": "https"})
    assert user.edition() == 1


def test_a_secret_in_a_dependencys_address_stays_out_of_records_and_the_shared_store(user, tmp_path, server):
    (tmp_path / TOKEN).mkdir()
    needed = wheel(tmp_path / TOKEN, "needed", "1", {"needed.py": ""})
    address = f"http://me:{TOKEN}@{server.address}/{TOKEN}/{needed.name}"
    user.write(
        "p/setup.py", f"import setuptools\nsetuptools.setup(name='p', install_requires='needed @ {address}')"
    )
    store = user.folder / "shared"
    store.mkdir()
    store.chmod(0o2770)
    user.site(f"storage: {{shared_store: {store}}}")

    done = user.run("submit", "./p", *NO_GPU)
    user.python("import needed")
    assert TOKEN not in done.stdout + done.stderr + user.run("report", "-o", "-").stdout
    # The package's own metadata is installed as its author wrote it.
    assert [path.name for path in holders(user.env, TOKEN)] == ["METADATA"]
    assert all(is_closed(path, user.folder) for path in [*holders(store, TOKEN), *holders(user.home, TOKEN)])


def test_a_colleague_builds_beside_a_private_entry_of_the_shared_store(researcher, colleague):
    (researcher.folder / "store").mkdir()
    store = researcher.cluster.share(researcher.folder / "store")
    package = researcher.write("p/setup.py", "import setuptools\nsetuptools.setup(name='p')").parent
    for person in (researcher, colleague):
        person.site(f"storage: {{shared_store: {store}}}")
    researcher.run("submit", package, *NO_GPU, "--set", f"LAB={TOKEN}")
    (entry,) = store.glob("p/[!.]*")
    assert colleague.shell("ls", entry).returncode != 0

    assert not colleague.json("submit", package, *NO_GPU)["cached"]
    colleague.run("store", "prune", "--max-size", "0")
    assert (entry / "entry.json").exists()
