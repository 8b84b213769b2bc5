"""A researcher whose build runs a test's code half-way through, and whose Slurm commands can be wrapped."""

import json
import os
import shutil

from tests.beds.machine import wait_for
from tests.beds.researcher import NO_GPU, Researcher, contents

HOOK = 'extension.extra_objects.append("kernel.o")'
# Between the package's two compiles.
PAUSE = """
import pathlib, time
with open(os.environ["FAULT"] + ".reached", "a") as stream:
    stream.write(".")
print("half-way", flush=True)
while not pathlib.Path(os.environ["FAULT"] + ".go").exists():
    time.sleep(0.1)
"""
FAIL = 'subprocess.run(["gcc", "-c", "-xc", "-"], input=b"int x = undeclared_name;", check=True)'


class Lab(Researcher):
    """Serves many tests, so that probes and compiles are paid for once."""

    def __init__(self, folder, cluster=None):
        super().__init__(folder, cluster)
        self.origin = self.repository()
        self.origin.edit("setup.py", HOOK, f'{HOOK}\n        exec(open(os.environ["FAULT"]).read())')
        self.variables["FAULT"] = str(folder / "fault/code.py")
        if cluster:
            self.variables["PATH"] = f"{folder}/fault/bin:/usr/local/bin:/usr/bin:/bin"

    def begin(self):
        for path in (self.env, self.folder / "fault", self.home / "runs"):
            shutil.rmtree(path, ignore_errors=True)
        self.env = self.new_env("env")
        self._untouched = contents(self.env)
        self.site("{}")
        self.half_way("")

    def end(self):
        shutil.rmtree(self.folder / "fault/bin", ignore_errors=True)
        for path in self.home.glob("runs/*"):
            if not (path / "installed.json").exists() and b'"outcome": null' in _bytes(path / "run.json"):
                self.run("cancel", path.name, status=None)

    def half_way(self, code):
        self.write("fault/code.py", code)

    def wrap(self, program, script):
        """In `script`, `real` runs the real program with the same arguments."""
        start = f'#!/bin/bash\nwords=("$@")\nreal() {{ /usr/bin/{program} "${{words[@]}}"; }}\n'
        if program == "sbatch":
            start += '[[ $1 == --test-only ]] && exec /usr/bin/sbatch "$@"\n'
        self.write(f"fault/bin/{program}", f"{start}{script}\n", 0o755)

    def unwrap(self, program):
        (self.folder / "fault/bin" / program).unlink()

    @property
    def request(self):
        return ("submit", self.origin.url, *NO_GPU)

    def submit(self, *more, **options):
        return self.json(*self.request, "--force", *more, **options)

    def paused(self, *more, then=""):
        """A detached run, once its build is half-way."""
        self.half_way(PAUSE + then)
        run = self.submit("--detach", *more)
        self.await_pause()
        return run

    def await_pause(self, times=1):
        reached = self.folder / "fault/code.py.reached"
        wait_for(lambda: len(_bytes(reached)) >= times, 180, "the build")

    def go_on(self):
        self.write("fault/code.py.go", "")

    def change_sources(self):
        """So that neither the store nor the compiler cache knows them."""
        mark = f"int mark_{os.urandom(4).hex()};\n"
        for name in ("kernel.cu", "native.c"):
            self.origin.commit(
                {name: (self.origin.folder / name).read_text() + mark.replace("mark", name[0])}
            )

    def ending(self, run):
        """The run's document, once it has ended. Also makes sure that the env agrees with it."""
        done = self.run("status", run["run"], "--wait", "--json", status=None, timeout=240)
        document = json.loads(done.stdout)
        assert done.returncode == (document["state"] != "installed"), done.stderr
        if document["state"] == "installed":
            assert self.edition() == 1
        else:
            assert self.env_is_untouched()
        return document

    def env_is_untouched(self):
        return contents(self.env) == self._untouched

    def slurm(self, *words):
        return self.cluster.as_admin(*words)

    def job_state(self, job):
        return self.slurm("squeue", "-h", "-t", "all", "-j", job, "-o", "%T").strip()

    def await_state(self, job, state, seconds=120):
        wait_for(lambda: self.job_state(job) == state, seconds, f"job {job} to be {state}")

    def jobs_of(self, run):
        """As Slurm has them, whatever hpcbuild believes."""
        rows = self.slurm("squeue", "-h", "-t", "all", "-o", "%i %j").splitlines()
        return sorted((row.split()[0] for row in rows if f"hpcbuild-{run['run']}-" in row), key=int)

    def edit_record(self, run, **fields):
        path = self.run_folder(run) / "run.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), **fields}))


def _bytes(path):
    return path.read_bytes() if path.exists() else b""


def verdict(document):
    return document["state"], document["cause"]
