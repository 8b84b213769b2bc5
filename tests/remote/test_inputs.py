"""What goes to the cluster, and what does not."""

import io
import os
import tarfile
from pathlib import Path

import pytest
import typer

from orchestrator.cli.main import app
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.remote import bundling, inputs
from orchestrator.remote.arguments import GROUPS, VALUE_OPTION, CommandLine
from orchestrator.remote.destination import Address
from orchestrator.remote.uploads import Uploaded
from tests.beds.machine import sh


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def words(*line):
    return inputs.remote_words(Home.from_environment(), CommandLine.parse(line), Path.cwd())


def packed(word):
    """The files and links that arrive, with their contents."""
    buffer = io.BytesIO()
    word.upload.pack(buffer)
    with tarfile.open(fileobj=io.BytesIO(buffer.getvalue())) as archive:
        return {
            member.name: member.linkname or archive.extractfile(member).read().decode(errors="replace")
            for member in archive
            if not member.isdir()
        }


def git(*arguments):
    sh("git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments)


@pytest.mark.parametrize(
    ("line", "uploaded"),
    [
        ("submit x.zip --site x --source=x --recipe x", [1, 3, 5, 7]),
        ("submit x", []),
        ("submit x.zip#subdirectory=a/b", [1]),
        ("submit --env x --ref x --account x --partition x --stack x --dry-run x.zip", [12]),
        ("--json doctor -- x.zip", [3]),
        ("submit absent --source /absent --site absent.yaml", []),
        ("status x", []),
        ("cancel x", []),
        ("rollback x", []),
        ("explain x", [1]),
        ("site check x", [2]),
        ("site show x", [2]),
        ("sync --dry-run x", [2]),
        ("schedule add x", [2]),
        ("submit --site", []),
    ],
)
def test_only_inputs_that_exist_here_are_uploaded(line, uploaded):
    write({"x": "a: b", "x.zip": ""})
    sent = words(*line.split())
    assert [place for place, word in enumerate(sent) if isinstance(word, Uploaded)] == uploaded
    assert [getattr(word, "name", word) for word in sent] == line.replace("source=", "source ").split()


def test_a_short_option_may_be_joined_to_its_value():
    write({"needs.txt": ""})
    _, option, file, *rest = words("submit", "-rneeds.txt", "-Ca=b")
    assert (option, packed(file), rest) == ("-r", {"needs.txt": ""}, ["-C", "a=b"])
    assert CommandLine.parse(["lock", "-opylock.mine.toml"]).value("-o") == "pylock.mine.toml"


def test_the_relay_knows_every_group_and_every_option_with_a_value():
    top = typer.main.get_command(app).commands
    assert {name for name, command in top.items() if hasattr(command, "commands")} == GROUPS
    commands = [
        leaf for command in top.values() for leaf in getattr(command, "commands", {"": command}).values()
    ]
    options = [each for command in commands for each in command.params if each.param_type_name == "option"]
    assert [
        name for each in options for name in each.opts if each.is_flag == bool(VALUE_OPTION.fullmatch(name))
    ] == []


def test_the_cluster_does_not_choose_what_the_laptop_bundles():
    typed = CommandLine.parse(
        ["submit", "pkg", "--site", "mine", "--recipe", "r.yaml", "--ref", "main", "--no-cmake", "--force"]
    )
    asked = [
        "/etc",
        "--source",
        "/home",
        "--recipe",
        "/r.yaml",
        "--site",
        "s",
        "-o",
        "out",
        "--ref",
        "abc",
        "--cpu",
        "aarch64",
    ]
    assert (
        " ".join(bundling.request(typed, asked)) == "pkg --recipe r.yaml --no-cmake --ref abc --cpu aarch64"
    )


def test_a_recipe_name_beats_a_folder_of_that_name():
    write({f"{Home.from_environment().config[0]}/recipes/mine.yaml": "time: 5", "mine/setup.py": ""})
    assert words("submit", "mine") == ["submit", "mine"]
    assert packed(words("submit", "./mine")[1]) == {"mine/setup.py": ""}


def test_a_manifest_brings_what_it_names_in_the_same_layout():
    needed = {
        "lab/all/packages.yaml": "site: ../sites/mine.yaml\npackages:\n"
        "- {what: recipes/a.yaml, envs: env}\n"
        f"- {{what: torchsort, source: ../../src/b, recipe: {Path.cwd()}/absolute.yaml}}",
        "lab/sites/mine.yaml": "extends: base/staff.yaml",
        "lab/sites/base/staff.yaml": "extends: ../mine.yaml",
        "lab/all/recipes/a.yaml": "check: a_check.py\nsource: {git: ./a.git}",
        "lab/all/recipes/a.git/HEAD": "",
        "lab/all/recipes/a_check.py": "",
        "src/b/setup.py": "",
    }
    write({**needed, "lab/all/env/pyvenv.cfg": "", "lab/all/notes.txt": "", "absolute.yaml": ""})
    manifest = words("sync", "lab/all/packages.yaml")[1]
    assert (manifest.name, packed(manifest)) == ("lab/all/packages.yaml", needed)


def test_a_faulty_file_goes_up_to_be_judged_there():
    write({"site.yaml": "extends: [unclosed"})
    assert list(packed(words("site", "check", "site.yaml")[2])) == ["site.yaml"]


def test_the_name_follows_content_and_nothing_else():
    write({"a/pkg/setup.py": "1", "b/pkg/setup.py": "1"})
    os.utime("b/pkg/setup.py", (0, 0))
    names = [words("submit", "a/pkg")[1].remote_name]
    assert words("submit", "b/pkg")[1].remote_name == names[0]
    for change in ("chmod +x setup.py", "echo 2 >setup.py", "mv setup.py other.py", "mkdir empty"):
        sh("sh", "-c", change, cwd="a/pkg")
        names.append(words("submit", "a/pkg")[1].remote_name)
    assert len(set(names)) == 5


def test_a_checkout_keeps_its_history_but_not_its_tokens_or_ignored_files():
    write({"pkg/bindings/setup.py": "", "pkg/.gitignore": "build/\n", "private": "secret"})
    git("init", "pkg")
    git("-C", "pkg", "add", ".")
    git("-C", "pkg", "commit", "-m", "Start")
    git("-C", "pkg", "remote", "add", "origin", "https://me:secret@example.org/pkg")
    git("-C", "pkg", "config", "http.extraHeader", "Authorization: secret")
    write({"pkg/build/big.o": "", "pkg/new.cu": ""})
    os.symlink("../private", "pkg/link")
    os.mkfifo("pkg/pipe")
    sent = packed(words("submit", "./pkg")[1])
    assert {name for name in sent if ".git" not in name} == {
        "pkg/bindings/setup.py",
        "pkg/new.cu",
        "pkg/link",
    }
    assert "https://example.org/pkg" in sent["pkg/.git/config"]
    assert not [name for name, content in sent.items() if "secret" in content]

    inner = words("submit", "pkg/bindings")[1]
    assert (inner.name, packed(inner)) == ("pkg/bindings", sent)

    git("-C", "pkg", "worktree", "add", "../branch")
    assert set(packed(words("submit", "./branch")[1])) == {"branch/bindings/setup.py", "branch/.gitignore"}


@pytest.mark.parametrize(("here", "there"), [(0o600, 0o600), (0o700, 0o700), (0o664, 0o644), (0o775, 0o755)])
def test_a_private_file_stays_private(here, there):
    write({"pkg/setup.py": "", "pkg/.env": "TOKEN=secret"})
    os.chmod("pkg/.env", 0o644)
    shared = words("submit", "./pkg")[1].upload.key
    os.chmod("pkg/.env", here)
    upload, buffer = words("submit", "./pkg")[1].upload, io.BytesIO()
    upload.pack(buffer)
    with tarfile.open(fileobj=io.BytesIO(buffer.getvalue())) as archive:
        assert archive.getmember("pkg/.env").mode == there
    assert (upload.key == shared) == (there == 0o644)


def test_config_folders_go_without_the_state_beside_them(monkeypatch):
    write(
        {"lab/user.yaml": "a: b", "lab/runs/1/log": "", "lab/templates/t.j2": "", "dotfiles/s.yaml": "c: d"}
    )
    os.mkdir("lab/site-configs")
    os.symlink("../../dotfiles/s.yaml", "lab/site-configs/s.yaml")
    monkeypatch.setenv("HPCBUILD_PATH", "lab:absent")
    [folder] = inputs.config_folders(Home.from_environment())
    assert folder.name == "lab"
    assert packed(folder) == {
        "lab/user.yaml": "a: b",
        "lab/templates/t.j2": "",
        "lab/site-configs/s.yaml": "c: d",
    }


@pytest.mark.parametrize(
    "host", ["", "-oProxyCommand=x", "a b", "a;b", "$(a)", "-a@b", "a:0", "a:99999", "a\n"]
)
def test_a_host_cannot_be_an_option_or_a_command(host):
    with pytest.raises(InputError, match="not an SSH host"):
        Address.parse(host)


def test_the_forms_of_a_host():
    assert Address.parse("me@uni.example@login-1.example:2222") == Address(
        "login-1.example", "me@uni.example", 2222
    )
    assert Address.parse("ssh://[::1]") == Address("::1")
