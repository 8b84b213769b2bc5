"""One release's way through hpcbuild: submit it, watch it, and judge the result."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.bench import PROJECT
from benchmarks.gauntlet.results import Try
from orchestrator.payload.base import fatbin

FIRST_CUDA_FILES = 2
_POLL_SECONDS = 2
_ERROR = re.compile(r"\berror( #[\w-]+| \[[\w-]+\])?:|\w+Error\b.*:|undefined (reference|symbol)|CMake Error")
_CMAKE_PROBES = {"CMakeScratch", "CMakeTmp", "CompilerIdCUDA"}


class Build:
    """Builds a release, runs its check on the GPU, and installs it into an env of its own."""

    def __init__(self, release, bench, results, options, stop):
        """`options` go to `hpcbuild submit`. Once the event `stop` is set, the job is left to go on alone."""
        self.release, self._bench, self._results = release, bench, results
        self._options, self._stop = options, stop
        self._runs = Path(bench.variables["HPCBUILD_HOME"], "runs")
        self._log = bench.folder / "logs" / f"{release.name}.log"
        self._scratch = bench.folder / "scratch" / release.name

    def run(self):
        """Make one try, or go on with an unfinished one. Return it as recorded."""
        self._log.parent.mkdir(exist_ok=True)
        self._scratch.mkdir(parents=True, exist_ok=True)
        attempt = self._unfinished_try()
        if attempt is None:
            started, document = time.time(), self._submit()
            attempt = Try(run=document.get("run"), started=started)
            if attempt.run is None:
                return self._record(attempt, self._judge(document))
            self._results.record(self.release, attempt)
        return self._record(attempt, self._watch(attempt.run))

    def _unfinished_try(self):
        """Return the try that an earlier gauntlet left, unless its job has been stopped or lost since."""
        if self._results.state(self.release) != "unfinished":
            return None
        attempt = self._results.tries(self.release)[-1]
        state = self._ask("status", attempt.run).get("state") if attempt.run else None
        return attempt if state in ("pending", "running", "installed", "failed") else None

    def _record(self, attempt, verdict):
        seconds = round(time.time() - attempt.started)
        attempt = replace(verdict, run=attempt.run, started=attempt.started, seconds=seconds)
        self._results.record(self.release, attempt)
        return attempt

    def _start(self, *words):
        with open(self._log, "a") as log:
            print("$ hpcbuild", shlex.join(map(str, words)), file=log, flush=True)
            return subprocess.Popen(
                [sys.executable, "-m", "orchestrator", *words, "--json"],
                env={**self._bench.variables, "TMPDIR": str(self._scratch)},
                cwd=PROJECT,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,  # So that Ctrl-C is not taken for the package's failure.
            )

    def _ask(self, *words):
        return self._document(self._start(*words).communicate()[0])

    def _document(self, output):
        try:
            return json.loads(output)
        except ValueError:
            return {"cause": "no-answer", "error": self._log.read_text(errors="replace")[-1000:]}

    def _submit(self):
        name = f"envs/{self.release.name}"
        shutil.rmtree(self._bench.folder / name, ignore_errors=True)
        env = self._bench.new_env(name)
        options = [*self.release.options, *self._check_options(), *self._options]
        return self._ask("submit", self.release.requirement, "--env", env, "--detach", *options)

    def _check_options(self):
        return ["--check", shlex.join(["python", str(self.release.check)])]

    def _watch(self, run):
        with self._start("status", run, "--wait") as waiting:
            while True:
                try:
                    return self._judge(self._document(waiting.communicate(timeout=_POLL_SECONDS)[0]))
                except subprocess.TimeoutExpired:
                    verdict = self._early_verdict(run)
                if verdict:
                    waiting.terminate()
                    return verdict

    def _early_verdict(self, run):
        """Return a verdict if there is no need to wait any longer."""
        if self._stop.is_set():
            return Try(detail=f"{len(self._compiled(run))} files so far; its job goes on")
        return None

    def _compiled(self, run):
        """Return the names of the files that the run has compiled."""
        reports = "".join(path.read_text(errors="replace") for path in (self._runs / run).glob("*.progress"))
        return re.findall(r"^compiled \S+ (.+)$", reports, re.MULTILINE)

    def _judge(self, document):
        if document.get("state") != "installed":
            return Try("failed", cause=document.get("cause") or "unknown", detail=self._explain(document))
        if not document["kernel_ran"]:
            return Try(
                "failed", cause="no-kernel-ran", detail="installed, but none of its own kernels was seen"
            )
        return Try("passed", detail="\n".join(document["notes"]))

    def _explain(self, document):
        """Return what hpcbuild said of a failure, and the first error in the job's logs."""
        lines = [document.get("summary"), document.get("error")]
        lines += [each["found"] for each in document.get("findings", []) if each["level"] == "error"]
        logs = sorted(Path(document["folder"]).glob("*.log")) if document.get("folder") else []
        logged = (line for log in logs for line in log.read_text(errors="replace").splitlines())
        if first := next(filter(_ERROR.search, logged), None):
            lines.append(f"first error: {first.strip()[-300:]}")
        return "\n".join(filter(None, lines))


class FirstFiles(Build):
    """Cancels a build once its first CUDA files have compiled, and passes it if they hold one architecture."""

    def __init__(self, release, bench, results, options, stop, arch):
        super().__init__(release, bench, results, [*options, "--arch", str(arch)], stop)
        self._arch = arch

    def _check_options(self):
        return ["--no-gpu-check"]

    def _early_verdict(self, run):
        objects = self._cuda_objects(run)
        if len(objects) < FIRST_CUDA_FILES:
            return super()._early_verdict(run)
        self._ask("cancel", run)
        found = set().union(*objects.values())
        detail = (
            f"{', '.join(sorted(objects))} compiled for {', '.join(f'sm_{arch}' for arch in sorted(found))}"
        )
        if found != {self._arch}:
            return Try("failed", cause="other-architectures", detail=detail)
        return Try("passed", detail=detail)

    def _cuda_objects(self, run):
        """Return the architectures in the object file of each compiled CUDA file that holds machine code."""
        sources = {}
        for name in self._compiled(run):
            if name.endswith(".cu"):
                sources[f"{name}.o"] = sources[f"{Path(name).stem}.o"] = name
        objects = {}
        try:
            for path in self._scratch.rglob("*.o") if sources else []:
                is_compiled = path.name in sources and _CMAKE_PROBES.isdisjoint(path.parts)
                if is_compiled and (found := fatbin.architectures(path)):
                    objects[sources[path.name]] = found
        except FileNotFoundError:  # The job has removed a folder meanwhile.
            return {}
        return objects

    def _judge(self, document):
        if document.get("state") == "installed":
            return Try("passed", detail="the whole build finished; its object files were not read")
        return super()._judge(document)
