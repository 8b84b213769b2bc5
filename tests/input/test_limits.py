"""Input past a limit is refused with exit status 2, before it costs much time or memory."""

import zipfile

import pytest


def submit(user, *words):
    """Run with 1.5 GB of memory and 20 CPU seconds."""
    limited = ["bash", "-c", 'ulimit -v 1500000 -t 20; exec "$@"', "-", *user.program]
    return user.shell(*limited, "submit", *words, "--dry-run")


def test_a_huge_build_file_is_not_read(user):
    with open(user.write("x/setup.py", "from setuptools import setup\n"), "r+b") as stream:
        stream.truncate(9 << 30)
    done = submit(user, "./x")
    assert done.returncode == 2 and "8 GiB" in done.stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a" + " " * 300_000 + "b", "r.txt:1: the line is too long"),
        ("a" + (" " * 90_000 + "\\\n") * 30 + "b", "r.txt:1: "),
    ],
    ids=["one line", "continued lines"],
)
def test_a_long_run_of_blanks(user, text, said):
    done = submit(user, "-r", user.write("r.txt", text))
    assert done.returncode == 2 and said in done.stderr


def test_a_wheel_that_unpacks_to_too_much(user):
    with zipfile.ZipFile(user.folder / "x-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("x-1.dist-info/METADATA", "Name: x\nVersion: 1\n")
        wheel.writestr("x/a", "x")
        wheel.filelist[-1].file_size = 21 << 30
    done = submit(user, "./x-1-py3-none-any.whl")
    assert done.returncode == 2 and "20 GiB" in done.stderr
