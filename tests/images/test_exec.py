"""`hpcbuild exec`, with an image and without."""

import json
import signal

import pytest

from orchestrator.cli.exec import with_command_apart
from orchestrator.cli.main import split_host
from orchestrator.images import record
from orchestrator.payload.records.spec import INSTALL_RECORD
from orchestrator.remote.arguments import CommandLine
from tests.beds import images
from tests.beds.researcher import site_packages

WORDS = ["a b", "", "$(id)", "*", "it's", "two\nlines", "--host", "x", "--json", "--help", "--", "-e"]
REPORT = """
import json, os, site, sys
print(json.dumps({"words": sys.argv[1:], "prefix": sys.prefix, "python": "%d.%d" % sys.version_info[:2],
    "cwd": os.getcwd(), "variables": dict(os.environ), "user_site": site.ENABLE_USER_SITE, "stdin": input(),
    "mnt": os.listdir("/mnt")}))
sys.exit(7)
"""


def test_no_word_of_the_command_is_taken_for_an_option():
    typed = ["--host", "exec", "exec", "--env", "e", "ssh", "--host", "h", "--site", "s"]
    host, rest = split_host(with_command_apart(typed))
    assert (host, rest) == ("exec", ["exec", "--env", "e", "--", *typed[5:]])
    line = CommandLine.parse(rest)
    assert (list(line.words()), line.of_role("site")) == (rest, [])
    for unchanged in (rest, ["submit", "exec", "x"], ["exec", "--help"]):
        assert with_command_apart(unchanged) == unchanged


def test_a_job_runs_in_the_image_with_its_own_variables_and_folders_but_not_the_hosts_tools(researcher):
    images.equip(researcher)
    env = researcher.env = images.new_env(researcher, "my env", images.image("light"))
    record.remember(env, str(images.image("light")))
    # Apptainer would bind /var/tmp by itself, and with it all of this test's folders.
    researcher.variables["APPTAINER_NO_MOUNT"] = "tmp"
    script, work = researcher.write("code, mine/report.py", REPORT), researcher.write("work/x", "").parent
    researcher.write("data/of-the-site", "")
    researcher.site(f"containers: {{binds: [$UNSET/x, /nowhere, '{researcher.folder}/data:/mnt:ro']}}")
    leaking = {"CC": "icc", "PYTHONPATH": str(work), "CUDA_HOME": "/usr/local/cuda", "MINE": "$(id) `id`"}
    job = ["srun", "-A", "test-gpu", "-p", "gpuA40x4", "--gpus-per-node=1", "--mem=2G"]
    command = [*job, *researcher.program, "exec", "python", script, *WORDS]
    done = researcher.shell(*command, env=leaking, cwd=work, input="typed\n")
    assert done.returncode == 7, done.stderr
    seen = json.loads(done.stdout)
    variables = seen.pop("variables")
    assert seen == {
        "words": WORDS,
        "prefix": str(env),
        "python": images.PYTHON,
        "cwd": str(work),
        "user_site": False,
        "stdin": "typed",
        "mnt": ["of-the-site"],
    }
    assert {name: variables[name] for name in leaking if name in variables} == {"MINE": leaking["MINE"]}
    assert variables["SLURM_JOB_ID"].isdigit() and variables["CUDA_VISIBLE_DEVICES"].isdigit()
    assert "no CUDA toolchain" in done.stderr  # This image has none, and exec fetches nothing.

    # The image's own pip would not see the venv.
    researcher.write(site_packages(env) / "mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    assert "mine==1" in researcher.run("exec", "pip", "freeze").stdout


def test_without_an_image_the_command_gets_the_modules_and_the_lines_of_the_packages(researcher):
    lines = {"format": 1, "run_time": ["export NEEDED='by a package'"]}
    researcher.write(site_packages(researcher.env) / f"a-1.dist-info/{INSTALL_RECORD}", json.dumps(lines))
    researcher.write("home/.profile", f"echo Welcome; cd /; . {researcher.cluster.home}/.profile")
    at_home = {"HOME": str(researcher.folder / "home"), "PYTHONPATH": "/mine"}
    command = ["env", "-u", "BASH_FUNC_module%%", *researcher.program, "exec", "python", "-c", REPORT, *WORDS]
    done = researcher.shell(*command, env=at_home, input="typed\n")
    assert done.returncode == 7, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["words"], seen["prefix"], seen["cwd"]) == (
        WORDS,
        str(researcher.env),
        str(researcher.folder),
    )
    variables = seen["variables"]
    assert (variables["NEEDED"], variables["PYTHONPATH"]) == ("by a package", "/mine")
    assert "cuda/13.0" in variables["LOADEDMODULES"] and "first-use" in variables["CUDA_HOME"]
    assert "no-such-program" in researcher.run("exec", "no-such-program", status=127).stderr


@pytest.mark.parametrize("on_image", [False, True])
def test_a_signal_reaches_the_command_and_ends_it(user, on_image):
    options = []
    if on_image:
        images.equip(user)
        options = ["--image", images.image("light")]
        user.env = images.new_env(user, "boxed", images.image("light"))
    with user.start("exec", *options, "sh", "-c", "grep SigIgn /proc/self/status; exec sleep 600") as running:
        ignored = int(running.stdout.readline().split()[1], 16)
        running.terminate()
        assert running.wait() in (-signal.SIGTERM, 128 + signal.SIGTERM)
        assert running.stdout.read() == "" and not ignored & 1 << signal.SIGPIPE - 1
