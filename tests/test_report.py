"""`hpcbuild report` tells a help desk all about a run, and no secret."""

import pytest

from orchestrator.cli.output import Output
from orchestrator.cli.report import deliver
from orchestrator.errors import InputError
from orchestrator.runs.redaction import Redactor
from tests.beds.researcher import NO_GPU

SECRET = "q7Zx4vTn2pLw"
# Like a build that prints its environment when it fails, at a step that only the job reaches.
LEAKY = """extension.extra_objects.append("kernel.o")
        print("\\n".join(f"line {n}" for n in range(500)), dict(os.environ), "using", os.environ["LICENCE"])
        subprocess.run(["gcc", "-c", "-xc", "-"], input=b"#include <no/such.h>", check=True)"""


def test_a_failed_run_is_told_in_full_without_its_secrets(user):
    origin = user.repository()
    origin.edit("setup.py", 'extension.extra_objects.append("kernel.o")', LEAKY)
    settings = ["--set", f"LICENCE=it's-{SECRET}", "--set", "PIN=4711", "--set", "WITH_OPS=1"]
    run = user.json("submit", origin.url, *NO_GPU, *settings, status=1, env={"HUB_TOKEN": SECRET[::-1]})
    log = (user.run_folder(run) / "build.log").read_text()
    assert SECRET in log and SECRET[::-1] in log

    assert f"hpcbuild-{run['run']}.txt" in user.run("report").stdout
    text = (user.folder / f"hpcbuild-{run['run']}.txt").read_text()
    assert SECRET not in text and SECRET[::-1] not in text
    assert "PIN=4711" not in text and "'4711'" not in text
    for part in (f"{run['cause']}: ", "no/such.h", "export WITH_OPS=1", "git -c", "\nGCC ", "\ngraph:\n"):
        assert part in text
    assert "line 498\n" in text and "line 1\n" not in text

    (user.run_folder(run) / "plan.json").unlink()
    assert "no/such.h" in user.json("report", run["run"], "-o", "-")["text"]


@pytest.mark.parametrize(
    "line",
    [
        f"git clone https://me:{SECRET}@git.example.org/a",
        f"+ curl -H 'Authorization: Bearer {SECRET}' https://example.org",
        f"AWS_SECRET_ACCESS_KEY={SECRET}",
        f'declare -x WANDB_API_KEY="a {SECRET}"',
        f"cmake -DHUB_TOKEN={SECRET} ..",
        f'{{"password": "{SECRET}"}}',
        f"password = {SECRET}",
        f"login --token {SECRET}",
        f"cloning with ghp_{SECRET * 3}",
        f"-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}\n-----END OPENSSH PRIVATE KEY-----",
    ],
)
def test_what_looks_like_a_secret_is_hidden(line):
    hidden = Redactor([]).text(f"before\n{line}\nafter")
    assert SECRET not in hidden and hidden.startswith("before\n") and hidden.endswith("\nafter")


def test_a_secret_variable_is_hidden_wherever_its_value_stands(monkeypatch):
    monkeypatch.setenv("LAB_PASSWORD", SECRET)
    assert Redactor([]).text(f"logging in as me/{SECRET}") == "logging in as me/[hidden]"


def test_what_a_help_desk_needs_stays():
    settings = [("CMAKE_ARGS", "-DGGML_CUDA=on"), ("ARCHS", "8.0;8.6+PTX"), ("EIGEN", "/usr/include")]
    text = "a.cu:3: error: expected ';' before '}' token\nunexpected token: x\nTOKENIZERS_PARALLELISM=false\n"
    text += " ".join(f"{name}={value}" for name, value in settings)
    assert Redactor(settings).text(text) == text


def test_an_edited_report_is_kept(tmp_path):
    file, text = tmp_path / "ticket.txt", "hpcbuild report of run a\n"
    for _ in range(2):
        deliver(Output(), "a", text, str(file))
    assert list(tmp_path.iterdir()) == [file]
    file.write_text(text + "my notes")
    deliver(Output(), "a", text, str(file))
    assert sorted(each.read_text() for each in tmp_path.iterdir()) == [text, text + "my notes"]


def test_only_an_earlier_report_gives_way(tmp_path):
    file = tmp_path / "notes.txt"
    for run in ("a", "b"):
        deliver(Output(), run, f"hpcbuild report of run {run}", str(file))
    assert file.read_text().endswith("b")
    file.write_text("my notes")
    with pytest.raises(InputError, match="not a report"):
        deliver(Output(), "a", "text", str(file))
    assert file.read_text() == "my notes"
