"""Run the released hpcbuild, and save what it writes and answers.

Usage: python -m tests.released.make RELEASED-CHECKOUT
"""

import gzip
import io
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from tests.beds.machine import CACHE, PROJECT, sh, wait_for
from tests.beds.researcher import NO_GPU
from tests.released.saved import (
    BUILD_TOOLS,
    ENVS,
    PROJECT_ENVS,
    Release,
    User,
    converted,
    toolchain,
    write_wheel,
)

MANIFEST = """\
format: 1
site: local
packages:
  - what: git+{origin}
    ref: stable
    arch: [a40]
    gpu_check: no
    cmake: no
    fetch_toolchains: no
    envs: [./lab]
"""
BUILD_STEP = "        archs = "
HANGS = '        print("waiting to be cancelled", flush=True)\n        __import__("time").sleep(600)\n'
NEEDS_ALL_MEMORY = """\
        if os.environ["MAX_JOBS"] != "1":
            raise SystemExit("g++: fatal error: Killed signal terminated program cc1plus")
"""
SAVED_IN_HOME = ("config", "envs", "local-jobs", "mirrors", "runs", "schedules", "snapshots", "store", "sync")
FORGE = "https://git.example.org/"
PURE_SETUP = 'from setuptools import setup\nsetup(name="{0}", version="1", py_modules=["{0}"])\n'


class Session:
    """One user's work with the release."""

    def __init__(self, folder, release, checkout):
        self.user = User(folder, release, checkout)
        self.user.variables["PYTHONDONTWRITEBYTECODE"] = "1"
        running = self.user.shell(sys.executable, "-c", "import orchestrator; print(orchestrator.__file__)")
        assert Path(running.stdout.strip()).parents[1] == checkout, running
        self.origin = self.user.repository()
        self.answers, self.runs, self.editions = {}, {}, {}

    def ask(self, label, *words, status=0):
        """Run a command with --json, and keep its exit status and document under `label`."""
        document = self.user.json(*words, status=status)
        self.answers[label] = {"status": status, "document": document}
        return document

    def request(self, ref, env):
        return ["submit", self.origin.url, "--ref", ref, "--env", self.user.folder / env, *NO_GPU]

    def branch(self, name, edition):
        self.origin.git("switch", "-c", name, "stable")
        self.origin.release(edition)

    def detach(self, name, *options):
        """Submit a run, and let its job end without any command looking at it."""
        started = self.ask("submit --detach", *self.request(name, name), "--detach", *options)
        self.runs[name] = started["run"]
        ending = self.user.home / "local-jobs" / started["jobs"][0] / "ended.json"
        wait_for(ending.exists, 200, f"the job of the {name} run")

    def install_three_editions_and_roll_one_back(self):
        user, origin = self.user, self.origin
        user.site("format: 1\nnetwork: {fetch_toolchains: no}\n")
        for name in ENVS[1:]:
            user.new_env(name)
        for name in ("tinyhelper", *BUILD_TOOLS):
            write_wheel(user.folder / "wheels", name)
        # Debugging information would hold the paths of the build.
        origin.edit("setup.py", '"stdc++"])', '"stdc++"], extra_link_args=["-s"])')
        origin.git("branch", "stable")
        self.runs["first"] = self.ask("submit", "submit", origin.url, *NO_GPU)["run"]
        self.editions[1] = user.installed_files()
        origin.edit("setup.py", 'version="1.0",', 'version="2.0", install_requires=["tinyhelper"],')
        origin.release(2)
        self.runs["second"] = user.json("submit", origin.url, *NO_GPU)["run"]
        self.editions[2] = user.installed_files()
        origin.release(3)
        self.runs["rolled-back"] = self.ask("sync", "sync")["events"][0]["run"]
        user.run("rollback")

    def hit_fail_and_cancel(self):
        user, origin = self.user, self.origin
        manifest = user.write("lab.yaml", MANIFEST.format(origin=origin.folder.as_uri()))
        self.runs["manifest"] = user.json("sync", manifest)["events"][0]["run"]
        origin.git("switch", "-c", "breaking", "stable")
        self.runs["hit"] = user.json(*self.request("breaking", "broken"))["run"]
        origin.commit({"kernel.cu": "__global__ void k() { undeclared_name(); }\n"})
        origin.git("switch", "main")  # The first env follows whichever branch is checked out.
        self.runs["failed"] = user.json("sync", status=1)["events"][0]["run"]
        self.ask("sync --dry-run", "sync", "--dry-run")

        self.branch("hanging", 4)
        origin.edit("setup.py", BUILD_STEP, HANGS + BUILD_STEP)
        started = user.json(*self.request("hanging", "env"), "--detach")
        log = user.run_folder(started) / "build.log"
        wait_for(lambda: "waiting to be cancelled" in log.read_text(), 200, "the build to start")
        self.runs["cancelled"] = user.json("cancel", started["run"])["run"]

    def schedule_and_bundle(self):
        user = self.user
        self.ask("schedule add", "schedule", "add", "lab.yaml", "--name", "lab", "--when", "17 3 * * *")
        assert user.shell("sh", user.home / "schedules/lab/run.sh").returncode == 0
        self.origin.git("switch", "main")
        self.ask("bundle", "bundle", self.origin.url, "-o", "made.bundle")

    def leave_runs_unfinished(self):
        self.branch("unrecorded", 5)
        self.detach("unrecorded")
        self.branch("waiting", 6)
        site = self.user.write(
            "hpcbuild/config/site-configs/login.yaml", "extends: local\ninstall_on: login\n"
        )
        self.detach("waiting", "--site", site.stem)
        self.branch("retrying", 7)
        self.origin.edit("setup.py", BUILD_STEP, NEEDS_ALL_MEMORY + BUILD_STEP)
        self.detach("retrying")
        self.origin.git("switch", "main")

    def set_up_projects(self):
        """Set up a project with a release, a repository and a folder; bundle it; and make an editable install."""
        user = self.user
        for name in PROJECT_ENVS:
            user.new_env(name)
        for folder, name in (("paper/ops", "ops"), ("work", "work")):
            user.write(f"{folder}/setup.py", PURE_SETUP.format(name))
            user.write(f"{folder}/{name}.py", "VALUE = 1\n")
        user.write("paper/requirements.txt", f"tinyhelper\ngit+{FORGE}tinykernel@stable\n./ops\n")
        user.write(".gitconfig", f'[url "{user.folder.as_uri()}/"]\n\tinsteadOf = {FORGE}\n')
        self.ask("setup", "setup", "paper", "--env", user.folder / "project", "--set", "TILE=32", *NO_GPU)
        self.ask("submit -e", "submit", "-e", "./work", "--env", user.folder / "editable", *NO_GPU)
        self.ask("bundle --project", "bundle", "--project", "paper", "-o", "paper.bundle")

    def ask_about_the_saved_files(self, checkout):
        """Ask what the tests ask. This changes the user's files, so they must have been saved."""
        self.ask("store list", "store", "list")
        self.ask("store prune", "store", "prune", "--max-size", "0", "--dry-run")
        self.ask("status --wait", "status", self.runs["retrying"], "--wait")
        for name, run in self.runs.items():
            self.ask(f"status {name}", "status", run)
        self.ask("status", "status", "--all")
        self.ask("status --wait failed", "status", self.runs["failed"], "--wait", status=1)
        self.ask("logs", "logs", self.runs["second"])
        self.ask("explain", "explain", self.runs["failed"])
        self.ask("cancel", "cancel", self.runs["cancelled"])
        self.ask("error", "status", "no-such-run", status=2)
        self.ask("doctor", "doctor", self.origin.url, *NO_GPU)
        self.ask("submit --dry-run", "submit", self.origin.url, "--arch", "80", *NO_GPU, "--dry-run")
        self.ask("submit refused", "submit", self.origin.url, "--ref", "stable", "--arch", "35", status=1)
        self.ask("rollback", "rollback")
        self.ask("schedule list", "schedule", "list")
        self.ask("schedule remove", "schedule", "remove", "lab")
        self.ask("site list", "site", "list")
        self.ask("site check", "site", "check", checkout / "site-configs/delta.yaml")
        for site in sorted(checkout.glob("site-configs/*.yaml")):
            self.ask(f"site show {site.stem}", "site", "show", site.stem)

    def commands(self, command=""):
        found = {command: self.user.help(command)}
        for name in found[command]["commands"]:
            found.update(self.commands(f"{command} {name}".strip()))
        return found


def anonymous(member):
    """Take the owner and time out of a tar member."""
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def without_this_machine(user, text):
    text = user.with_placeholders(text)
    text = re.sub(r'"pid_space": "[^"]*"', '"pid_space": "an-earlier-boot"', text)
    return re.sub(r"(command -v sbatch >/dev/null \|\| PATH=\$PATH:).*", r"\1@ROOT@/bin", text)


def user_files(user):
    tops = [user.home / name for name in SAVED_IN_HOME] + [user.folder / "paper", user.folder / "work"]
    tops += [user.folder / env / name for env in (*ENVS, *PROJECT_ENVS) for name in (".hpcbuild", "lib")]
    paths = [user.folder / name for name in ("lab.yaml", "crontab.txt", ".gitconfig")]
    paths += user.folder.glob("wheels/tinyhelper*")
    paths += [path for top in tops for path in top.rglob("*")]
    left_out = {"payload", "__pycache__", "shared.pth"}
    return {path for path in paths if path.exists() and left_out.isdisjoint(path.parts)}


def save_files(user, paths, top):
    """Copy the files with placeholders in them, and return the empty folders, which git cannot keep."""
    empty_folders = []
    for path in sorted(paths):
        name = user.with_placeholders(str(path.relative_to(user.folder)))
        if path.is_file():
            target = user.release.folder / top / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(converted(path, lambda text: without_this_machine(user, text)))
            shutil.copymode(path, target)
        elif not any(path.iterdir()):
            empty_folders.append(name)
    return empty_folders


def save_bundle(user, made, name):
    """Copy a bundle without the build tools, and with an origin that is no folder of this machine."""
    tools = tuple(f"{tool}-" for tool in BUILD_TOOLS)
    with tarfile.open(user.folder / made) as bundle, tarfile.open(user.release.folder / name, "w:gz") as tar:
        for member in bundle:
            data = bundle.extractfile(member).read()
            if member.name.endswith(".json"):
                data = data.replace(os.fsencode(user.folder), b"/laptop")
                member.size = len(data)
            if not Path(member.name).name.startswith(tools):
                tar.addfile(anonymous(member), io.BytesIO(data))


def save_payload(user, run):
    """Copy a run's payload without byte code and without others' libraries."""
    with (
        zipfile.ZipFile(user.home / "runs" / run / "payload") as payload,
        zipfile.ZipFile(user.release.folder / "payload.zip", "w", zipfile.ZIP_DEFLATED) as saved,
    ):
        for name in payload.namelist():
            if not name.startswith("libraries/") and not name.endswith(".pyc"):
                saved.writestr(name, payload.read(name))


def save_json(user, name, value):
    (user.release.folder / name).write_text(without_this_machine(user, json.dumps(value, indent=1)) + "\n")


def refuse_paths_of_this_machine(user):
    """Only the toolkit's folder may stay: libraries have it in their search path, and `.ci/run` uses the same."""
    places = [value for name, value in user.places.items() if name != "@CUDA@"]
    paths = [place for place in places if place.startswith("/")] + [str(CACHE), str(PROJECT)]
    for file in filter(Path.is_file, user.release.folder.rglob("*")):
        data = file.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        found = [path for path in paths if os.fsencode(path) in data]
        assert not found, f"{file} holds {found}"


def main(checkout):
    git = ("git", "-c", "safe.directory=*", "-C", checkout)
    release = Release(sh(*git, "rev-parse", "HEAD")[:7])
    assert not sh(*git, "--no-optional-locks", "status", "--porcelain"), f"{checkout} has changes"
    assert len(os.sched_getaffinity(0)) in (2, 3), "the retry must halve to one compile: use `taskset -c 0,1`"
    with tempfile.TemporaryDirectory() as folder:
        session = Session(Path(folder).resolve(), release, checkout)
        user = session.user
        session.install_three_editions_and_roll_one_back()
        session.hit_fail_and_cancel()
        session.schedule_and_bundle()
        session.leave_runs_unfinished()

        shutil.rmtree(release.folder, ignore_errors=True)
        for name in ("fixes", "recipes", "site-configs", "templates"):
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(checkout / name, release.shipped / name, ignore=ignore)
        facts = {"toolchain": toolchain(), "runs": session.runs, "editions": session.editions}
        facts["empty_folders"] = save_files(user, user_files(user), "user")
        save_payload(user, session.runs["first"])
        session.origin.git("bundle", "create", release.folder / "origin.gitbundle", "--branches")
        save_bundle(user, "made.bundle", "tinykernel.bundle")

        session.ask_about_the_saved_files(checkout)
        before = user_files(user)
        session.set_up_projects()
        facts["empty_folders_of_projects"] = save_files(user, user_files(user) - before, "projects")
        save_json(user, "facts.json", facts)
        save_bundle(user, "paper.bundle", "paper.bundle")
        save_json(user, "answers.json", session.answers)
        save_json(user, "commands.json", session.commands())
        refuse_paths_of_this_machine(user)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
