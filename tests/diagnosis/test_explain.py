import io
import json
import re
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

from orchestrator.diagnosis import catalogue as catalogue_module
from orchestrator.diagnosis.catalogue import catalogue
from orchestrator.diagnosis.explain import explain_cause, explain_files, explain_stream
from orchestrator.diagnosis.facts import CHECKS
from orchestrator.diagnosis.manual import cause_page, troubleshooting_page
from orchestrator.diagnosis.patterns import left_regex, needle_regex
from orchestrator.errors import InputError
from tests.beds.machine import PROJECT

HERE = Path(__file__).parent
VARIANTS = dict(part.split("\n", 1) for part in (HERE / "variants.txt").read_text().split("\n=== ")[1:])


def explain(text):
    return explain_stream(io.BytesIO(text.encode()))


@pytest.mark.parametrize("title", VARIANTS)
def test_variant(title):
    assert explain(VARIANTS[title]).cause == title.partition(":")[0]


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        ("454", ["module load cuda/11.8", "whl/cu126"]),
        ("105", ["module load cuda/10.2", "whl/cu118"]),
        ("275", ["gxx_linux-64=11"]),
        ("163", ["add 7.0", "add 70"]),
        ("869", ["module spider cuda/11.7.1"]),
        ("449", ["find /gpfs/home/u9750/.cache/torch_extensions/py39_cu117 -name lock"]),
    ],
)
def test_the_fix_has_the_logs_own_versions(log, advice):
    fix = explain_files([HERE / f"logs/{log}.log"]).fix
    assert [words for words in advice if words not in fix] == []


def test_an_unlisted_failure_shows_the_first_real_error():
    explanation = explain(
        "fatal: not a git repository (or any of the parent directories): .git\n"
        "ImportError: cannot import name 'csrc'\n\nDuring handling of the above exception, ...\n"
        "error: subprocess-exited-with-error\nFAILED: a.o\n"
        'a.cu(7): error: identifier "x" is undefined\n'
        'a.cu(8): error: identifier "y" is undefined\n'
        "hpcbuild: step 'wheel' failed with exit status 1\n"
    )
    assert json.loads(json.dumps(asdict(explanation))) == {
        "cause": "unknown",
        "summary": explain_cause("unknown").summary,
        "evidence": [{"line": 7, "text": 'a.cu(7): error: identifier "x" is undefined', "file": ""}],
        "fix": explain_cause("unknown").fix,
    }


def test_a_jobs_own_message_is_the_summary():
    assert (
        explain("hpcbuild: error [lock-busy]: held by {cuda|x} on n1\n").summary == "held by {cuda|x} on n1"
    )


@pytest.mark.parametrize("cause", [cause.id for cause in catalogue().causes.values() if not cause.vague])
def test_a_cause_that_a_job_names_wins_over_other_signs(cause):
    log = (
        "ld: cannot find -lcuda\nSuccessfully built ops\n"
        f"hpcbuild: error [{cause}]: a.cu:1:10: fatal error: Python.h: No such file or directory\n"
        "hpcbuild: step 'wheel' failed with exit status 1\n"
    )
    assert explain(log).cause == cause


def test_a_foreign_log_gets_the_advice_of_a_cause_that_is_not_named():
    explanation = explain("*** JOB 7 ON n1 CANCELLED AT 2026-01-02T03:04:05 DUE TO NODE FAILURE ***\n")
    assert (explanation.cause, explanation.fix) == ("unknown", explain_cause("node-failure").fix)


def test_success_in_one_log_does_not_excuse_another(tmp_path):
    (tmp_path / "a").write_text("compiling\nld: cannot find -lcuda\n")
    (tmp_path / "b").write_text("Successfully built ops\nhpcbuild: done\n")
    explanation = explain_files([tmp_path / "a", tmp_path / "b"])
    assert explanation.cause == "libcuda-not-found"
    assert [(seen.file, seen.line) for seen in explanation.evidence] == [(str(tmp_path / "a"), 2)]


def test_a_run_that_is_known_to_have_failed_is_never_none(tmp_path):
    (tmp_path / "log").write_text("Successfully built a\ncompiling b\n\n")
    assert explain_files([tmp_path / "log"]).cause == "none"
    explanation = explain_files([tmp_path / "log"], known_failed=True)
    assert explanation.cause == "unknown"
    assert [(seen.line, seen.text) for seen in explanation.evidence] == [(2, "compiling b")]
    assert explain_files([], known_failed=True).cause == "unknown"


@pytest.mark.parametrize(
    "text", ["", "compiling a\n", "Successfully installed a-1\nbut I cannot import it\n"]
)
def test_text_that_is_not_understood_is_not_called_a_success(text):
    explanation = explain(text)
    assert explanation.cause == "unknown"
    assert "recognises no error" in explanation.summary


def test_a_run_of_hpcbuild_is_advised_in_its_own_options():
    error = "NotImplementedError: Cuda is not available\n"
    own = explain(error + "hpcbuild: step 'wheel' failed with exit status 1\n").fix
    assert "--placement single" in own and "srun" not in own
    foreign = explain('  File "setup.py", line 9, in <module>\n' + error).fix
    assert "srun" in foreign and foreign.endswith(f"With hpcbuild: {own}")


def test_a_causes_page_is_wrapped_text_with_whole_commands():
    page = cause_page("git-metadata-missing")
    headings = [line for line in page.splitlines() if line and not line.startswith(" ")]
    assert headings == ["git-metadata-missing", "Symptom", "Cause", "Fix", "With hpcbuild"]
    assert "`git fetch --tags --unshallow`" in page
    assert max(len(line) for line in page.splitlines()) < 80
    assert cause_page("no-such-cause") is None


def test_an_unreadable_log_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.log"):
        explain_files([tmp_path / "absent.log"])


def test_a_pipe_is_read():
    with subprocess.Popen(["cat", HERE / "logs/797.log"], stdout=subprocess.PIPE, bufsize=0) as cat:
        assert explain_stream(cat.stdout, "-").cause == "libcuda-not-found"


def test_credentials_and_control_characters_do_not_come_out():
    for padding in range(370, 410):
        url = "https://user:secret@example.org/x"
        gap = "." * (padding - 25)
        line = f"{url}{gap} fatal: Could not resolve host: h \x07{gap} {url}\n"
        shown = str(asdict(explain(line)))
        assert "no-network" in shown
        assert not re.search("secr|cret", shown)
        assert "\x07" not in explain(line).evidence[0].text


def test_shell_syntax_in_a_log_stays_out_of_the_fix():
    assert "$(" not in explain("sbatch: error: invalid partition specified: $(reboot)\n").summary


@pytest.mark.parametrize("cause", catalogue().causes)
def test_every_cause_has_complete_advice_without_a_log(cause):
    explanation = explain_cause(cause)
    assert explanation.cause == cause
    assert not re.search(r"[{}]|\[\[|\]\]|sudo", explanation.summary + explanation.fix)
    assert not re.search(r"[{}]|\[\[|\]\]", cause_page(cause))


def test_the_rules_are_well_formed():
    for pattern in catalogue().patterns():
        needle_regex(pattern.needle.source)
        left_regex(pattern.left)
        assert not re.search(r"(?<!\\)(?<!\?)[A-Z]", pattern.needle.source + pattern.left), "logs are folded"
        assert all(w.words or w.literals for w in pattern.needle.wordings), pattern.needle.source
    for cause in catalogue().causes.values():
        assert set(cause.yields_to) <= set(catalogue().causes)
        assert all(rule.level in ("error", "first-error", "clue", "report") for rule in cause.rules)
        assert all(rule.match and rule.check in ("", *CHECKS) for rule in cause.rules)


def test_rules_of_another_format_are_refused(tmp_path, monkeypatch):
    (tmp_path / "gpu.yaml").write_text("format: 2\n")
    monkeypatch.setattr(catalogue_module, "_FOLDER", tmp_path)
    with pytest.raises(ValueError, match="format 2"):
        catalogue_module.read_rules_file("gpu")


def test_the_troubleshooting_page_is_up_to_date():
    page = (PROJECT / "docs/troubleshooting.md").read_text()
    assert page == troubleshooting_page()
    assert all(f"\n### {cause}\n" in page for cause in catalogue().causes)
