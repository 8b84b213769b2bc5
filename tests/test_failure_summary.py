"""A failed backend or check is told in one line."""

import subprocess
import sys

import pytest

from orchestrator.payload.base.failure import summary_of


@pytest.mark.parametrize(
    ("program", "summary"),
    [
        ("print('noise'); 1 / 0", "ZeroDivisionError: division by zero"),
        (
            "raise ImportError(' \\nBLAS not found.\\nSee the wiki')",
            "ImportError: BLAS not found. See the wiki",
        ),
        ("try: import nothing\nexcept ImportError: raise OSError('no toolkit')", "OSError: no toolkit"),
        ("print('Error: only a warning', flush=True); raise SystemExit('wrong answer')", "wrong answer"),
        ("", ""),
    ],
)
def test_the_summary_is_the_whole_last_exception(program, summary):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert summary_of(done.stdout + done.stderr) == summary
