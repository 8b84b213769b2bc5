"""Whatever the bytes, the reader answers, and where a piece of the log ends makes no difference."""

import io
import json
import random
import re
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.diagnosis.catalogue import catalogue
from orchestrator.diagnosis.explain import explain_stream
from orchestrator.diagnosis.patterns import needle_regex
from orchestrator.diagnosis.reading import PIECE_BYTES
from orchestrator.diagnosis.scanning import scan
from orchestrator.text import has_control_characters

HERE = Path(__file__).parent
SAMPLES = [path.read_bytes() for path in [*sorted(HERE.glob("logs*/*.log")), HERE / "variants.txt"]]
SAMPLE_LINES = [line for sample in SAMPLES for line in sample.splitlines(keepends=True)]
AWKWARD = [
    b"\r",
    b"\0",
    b"\xff\xfe",
    b"\xfe\xff",
    b"\x1b[",
    b"\x1b]",
    b"\xe4\xb8",
    b"\xd5\xd2",
    b"9" * 5000,
    b"{a}",
]
FILLER = b"[1/9] Building CUDA object src/a.cu.o\n"


def explain(data):
    return explain_stream(io.BytesIO(data))


def assert_sound(data):
    explanation = explain(data)
    assert explanation.cause in catalogue().causes or b"hpcbuild: error [" in data.lower()
    json.dumps(asdict(explanation), ensure_ascii=False).encode()
    for evidence in explanation.evidence:
        assert 1 <= evidence.line <= data.count(b"\n") + data.count(b"\r") + 1
        assert not has_control_characters(evidence.text.replace("\t", ""))


@settings(max_examples=200)
@given(st.lists(st.binary() | st.sampled_from(AWKWARD) | st.sampled_from(SAMPLE_LINES), max_size=30))
def test_any_bytes_get_an_answer(parts):
    assert_sound(b"".join(parts))


def test_damaged_logs_get_an_answer():
    rng = random.Random(0)
    for _ in range(400):
        data = bytearray(rng.choice(SAMPLES))
        for _ in range(rng.randrange(1, 12)):
            start = rng.randrange(len(data) + 1)
            data[start : start + rng.choice([0, 1, 50])] = rng.choice(
                [*AWKWARD, rng.randbytes(3), b"", b"\n"]
            )
        assert_sound(bytes(data))


def test_choosing_patterns_by_their_words_loses_no_match():
    needles = catalogue().needles()
    for sample in SAMPLES:
        text = b"\n" + re.sub(rb"\x1b.*?[mK]|\xe2\x94\x82 ", b"", sample) + b"\n"
        found = {needle.source for needle, hits in scan(io.BytesIO(text), "", needles).hits.items() if hits}
        assert found == {n.source for n in needles if needle_regex(n.source).search(text.lower())}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_message_is_found_wherever_the_log_is_cut(encoding):
    message = "/usr/bin/ld: 找不到 -lcudart\r\n"
    filler = FILLER.decode().replace("\n", "\r\n")
    per_piece = PIECE_BYTES // len(filler.encode(encoding.replace("16", "16-le")))
    for lines in (per_piece - 1, per_piece - 4096 // len(FILLER) - 1):
        for shift in range(0, 60, 5):
            log = " " * shift + filler * lines + message + filler * per_piece
            explanation = explain(log.encode(encoding))
            assert explanation.cause == "cuda-dev-files-missing"
            assert [(e.line, e.text) for e in explanation.evidence] == [(lines + 1, message.strip())]


def test_an_error_after_a_thousand_that_were_got_over_is_found():
    error = b"ld: cannot find -lcuda\n"
    log = (error + FILLER * 9) * 1000 + b"Successfully installed ops-1\n"
    assert explain(log).cause == "none"
    assert [evidence.line for evidence in explain(log + error).evidence] == [10002]


def test_one_giant_line_gives_short_evidence():
    explanation = explain(b"word " * 200_000 + b"No space left on device " + b"word " * 200_000)
    assert explanation.cause == "disk-full"
    assert [(evidence.line, len(evidence.text) < 1000) for evidence in explanation.evidence] == [(1, True)]


def test_a_progress_bar_does_not_count_as_lines():
    explanation = explain(b"start\n 10%\r 20%\rKilled\n")
    assert [(evidence.line, evidence.text) for evidence in explanation.evidence] == [(2, "Killed")]
