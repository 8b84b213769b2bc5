"""Every sample log gets its label, in each form that logs arrive in."""

import io
import re
import textwrap
from pathlib import Path

import pytest

from orchestrator.diagnosis.explain import explain_files, explain_stream

LOGS = Path(__file__).parent


def read_labels(folder):
    """Return the expected cause of each log in a folder, by the log's path below LOGS."""
    labels = {}
    for row in (LOGS / folder / "expected.tsv").read_text().splitlines()[1:]:
        name, cause = row.split("\t")[:2]
        labels[f"{folder}/{name}"] = cause
    return labels


LABELS = {**read_labels("logs"), **read_labels("logs-2"), **read_labels("logs-3")}


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines()).encode()


def hard_wrap(width):
    return each_line(lambda line: "\n".join(line[i : i + width] for i in range(0, len(line), width)))


def word_wrap(line):
    return "\n".join(textwrap.wrap(line, 80, break_long_words=False, break_on_hyphens=False))


SAME_LINES = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bare cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-8 with bom": lambda text: text.encode("utf-8-sig"),
    "utf-16 with bom": lambda text: text.encode("utf-16"),
    "utf-16-be with bom": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32 with bom": lambda text: text.encode("utf-32"),
    "invalid bytes": lambda text: text.encode() + b"\xff\xfe\x81 \xc3\n\0\0\0",
    "colours": each_line(lambda line: "\x1b[1;31m" + line.replace(" ", "\x1b[0m \x1b[1m") + "\x1b[m\x1b[K"),
    "indented": each_line(lambda line: f"        {line}"),
    "timestamps": each_line(lambda line: f"2026-03-01T10:00:07.1234567Z {line}"),
    "bracketed times": each_line(lambda line: f"[2026-03-01 10:00:07] {line}"),
    "docker": each_line(lambda line: f"#12 41.37 {line}"),
    "srun ranks": each_line(lambda line: f" 0: {line}"),
    "quoted": each_line(lambda line: f"> {line}"),
}
REWRAPPED = {"at 80": hard_wrap(80), "at 100": hard_wrap(100), "between words": each_line(word_wrap)}


def explain(data):
    return explain_stream(io.BytesIO(data))


@pytest.mark.parametrize(("name", "cause"), LABELS.items())
def test_the_cause_is_named_with_lines_that_are_in_the_log(name, cause):
    explanation = explain_files([LOGS / name])
    assert explanation.cause == cause
    lines = (LOGS / name).read_text().split("\n")
    assert explanation.evidence
    for evidence in explanation.evidence:
        assert evidence.text.split()[-1] in "".join(lines[evidence.line - 1 :][:2])


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("setup-lacks-wheel", ["pip install wheel", "build_requires: [wheel]"]),
        ("setuptools-before-70", ["setuptools>=70.1,<81"]),
        ("flt-max-not-included", ["#include <cfloat>", "--patch FILE"]),
        ("dispatch-on-type", ["x.scalar_type()"]),
        ("thc-header-gone", ["ATen/cuda/CUDAContext.h"]),
        ("feature-needs-newer-gpu", ["`--arch` (70 or later)"]),
        ("float32-in-glibc-header", ["GCC 12 or older"]),
        ("editable-lacks-folder", ["mkdir -p voxelops_backend"]),
        ("checkout-of-another-user", ["safe.directory /project/lab/voxelops"]),
        ("cccl-moved-in-cuda-13", ["include/cccl"]),
        ("isolated-torch-and-no-nvcc", ["module load cuda", "--no-build-isolation"]),
        ("setup-names-its-own-archs", ["-gencode"]),
        ("setup-fetches-a-wheel", ["_FORCE_BUILD"]),
        ("minor-version-check", ["module load cuda/12.1"]),
    ],
)
def test_the_fix_fits_the_log(name, advice):
    fix = explain_files([LOGS / f"logs-2/{name}.log"]).fix
    assert [words for words in advice if words not in fix] == []


def test_a_minor_mismatch_is_not_called_a_major_one():
    assert "major" not in explain_files([LOGS / "logs-2/minor-version-check.log"]).summary


@pytest.mark.parametrize("form", SAME_LINES)
def test_the_form_changes_neither_cause_nor_line_numbers(form):
    def verdict(data):
        explanation = explain(data)
        return explanation.cause, [evidence.line for evidence in explanation.evidence]

    texts = {name: (LOGS / name).read_text() for name in LABELS}
    changed = {name: verdict(SAME_LINES[form](text)) for name, text in texts.items()}
    assert changed == {name: verdict(text.encode()) for name, text in texts.items()}


@pytest.mark.parametrize("encoding", ["gbk", "latin-1", "utf-16-le"])
def test_an_encoding_that_is_not_read_gives_no_wrong_cause(encoding):
    for name, cause in LABELS.items():
        data = (LOGS / name).read_text().encode(encoding, "replace")
        assert explain(data).cause in (cause, "unknown"), name


@pytest.mark.parametrize("form", REWRAPPED)
def test_wrapping_does_not_change_the_cause(form):
    for name, cause in LABELS.items():
        text = re.sub("\x1b.*?[mK]", "", (LOGS / name).read_text())
        accepted = [cause]
        if not name.startswith("logs/"):
            accepted.append("unknown")  # a log of a few lines does not show the width that it was wrapped at
        assert explain(REWRAPPED[form](text)).cause in accepted, name


@pytest.mark.parametrize("header", ["nvml.h", "nvidia/gdk/nvml.h"])
def test_a_missing_nvml_header_is_known_with_or_without_a_folder(header):
    log = f"a.cu:1:10: fatal error: {header}: No such file or directory\n"
    assert explain_stream(io.BytesIO(log.encode())).cause == "cuda-dev-files-missing"
