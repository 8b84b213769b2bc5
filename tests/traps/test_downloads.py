"""Builds that need files which their source does not hold. Every address is a server of the test's own."""

import contextlib
import functools
import http.server
import shlex
import shutil
import threading

import pytest

from tests.beds.machine import PROJECT, sh
from tests.beds.researcher import NO_GPU

TRAP_ADDRESS = "http://127.0.0.1:48731"
CLONE = 'subprocess.run(["git", "clone", "{address}/headers.git", "headers"], check=True)'


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(user):
    """Serve a header, as a file and in a git repository, and yield the server's address."""
    header = user.write("served/answer.h", "#define ANSWER 42\n")
    repository = user.repository("headers")
    repository.commit({header.name: header.read_text()})
    sh("git", "clone", "--bare", repository.folder, header.with_name("headers.git"))
    sh("git", "-C", header.with_name("headers.git"), "update-server-info")
    handler = functools.partial(QuietHandler, directory=header.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def user(user):
    user.variables.update(HOME=str(user.folder), no_proxy="127.0.0.1")
    user.site("network: {compute_nodes: none}")
    return user


def trap(user, name):
    user.env = user.new_env("torch", torch=True)
    return shutil.copytree(PROJECT / "tests/traps/packages" / name, user.folder / name)


def tinykernel(user, old, new):
    """The package without torch, with one change to its setup.py."""
    folder = shutil.copytree(PROJECT / "tests/packages/tinykernel", user.folder / "package")
    replace_in(folder / "setup.py", old, new)
    return folder


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def before_setup(user, code):
    return tinykernel(user, "\nsetup(", f"\n{code}\nsetup(")


def line_of(text, folder):
    lines = (folder / "setup.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def refusal(user, folder, cause):
    document = user.json("submit", folder, *NO_GPU, status=1)
    assert document["run"] is None
    (finding,) = [finding for finding in document["findings"] if finding["level"] == "error"]
    assert finding["cause"] == cause
    return finding


def follow(user, fix):
    """Run the commands in a fix, and return the options that it says to submit with."""
    options = []
    for line in fix.splitlines():
        if line.startswith(("git ", "curl ")):
            done = user.shell("bash", "-c", line)
            assert done.returncode == 0, done.stderr
        elif line.startswith("Then submit with: "):
            options += shlex.split(line.partition(": ")[2])
    return options


def test_a_release_without_its_sources_is_named_with_its_repository(user):
    folder = trap(user, "sources-left-out")
    replace_in(
        folder / "setup.py",
        'version="1.0",',
        'version="1.0", project_urls={"Source": "https://git.invalid/lab/x"},',
    )
    finding = refusal(user, folder, "source-file-missing")
    assert "compiles kernel.cu, which" in finding["found"]
    assert "hpcbuild submit git+https://git.invalid/lab/x@v1.0" in finding["fix"]


def test_a_source_that_the_build_generates_is_not_missing(user):
    generate = 'os.rename("native.in", "native.c")\n        archs ='
    folder = tinykernel(user, "archs =", generate)
    (folder / "native.c").rename(folder / "native.in")
    user.run("submit", folder, *NO_GPU)
    assert user.edition() == 1


def test_a_clone_is_named_and_the_advice_works(user):
    folder = trap(user, "clones-at-build")
    with serving(user) as address:
        replace_in(folder / "setup.py", TRAP_ADDRESS, address)
        finding = refusal(user, folder, "build-downloads")
        assert f"line 11 of setup.py downloads {address}/headers.git" in finding["found"]
        options = follow(user, finding["fix"])
    user.run("submit", folder, *NO_GPU, *options)
    user.python("import clones_at_build")


def test_a_file_download_is_named_and_the_advice_works(user):
    with serving(user) as address:
        url = f"{address}/answer.h"
        folder = before_setup(user, f'import urllib.request\nurllib.request.urlretrieve("{url}", "answer.h")')
        finding = refusal(user, folder, "build-downloads")
        assert f"line {line_of(url, folder)} of setup.py downloads {url}" in finding["found"]
        follow(user, finding["fix"])
    assert "fails on this node" in refusal(user, folder, "build-downloads")["found"]
    replace_in(folder / "setup.py", url, finding["fix"].split()[-1])
    report = user.json("doctor", folder, *NO_GPU)
    assert {finding["level"] for finding in report["findings"]} == {"mended"}


def test_a_download_that_the_build_can_do_without_is_only_a_warning(user):
    with serving(user) as address:
        with_password = address.replace("//", "//me:secret@")
        folder = before_setup(user, f'os.system("curl -sO {with_password}/answer.h")')
        done = user.run("doctor", folder, *NO_GPU)
    assert f"{address}/answer.h" in done.stdout and "secret" not in done.stdout


def test_a_clone_that_only_the_job_makes_is_named_after_the_run(user):
    with serving(user) as address:
        folder = tinykernel(user, "archs =", f"{CLONE.format(address=address)}\n        archs =")
    failed = user.json("submit", folder, *NO_GPU, status=1)
    assert failed["cause"] == "no-network"
    assert f"line {line_of(address, folder)} of setup.py downloads {address}/headers.git" in failed["fix"]
