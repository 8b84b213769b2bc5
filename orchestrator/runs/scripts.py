"""A plan as the files of its run folder.

A template sees `spec`, which is the job's spec, and where it is about one of them, its `stage` or `package`.
"""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from orchestrator.config.fixes import known_fixes
from orchestrator.errors import InputError
from orchestrator.home import SHIPPED, Home
from orchestrator.model.graph import Incoming, saved
from orchestrator.model.plan import Plan
from orchestrator.payload.base import files, typed_json
from orchestrator.payload.records.spec import Spec
from orchestrator.rendering import render, shell_word_with_variables, variables_of
from orchestrator.runs.job_spec import install_record, job_spec
from orchestrator.runs.packing import packed_payload
from orchestrator.schedulers.choice import scheduler_named
from orchestrator.secrecy import public_document

_BUILD_TEMPLATES = (
    "job.sbatch.j2",
    "compile.sh.j2",
    "source.sh.j2",
    "setup.sh.j2",
    "image.sh.j2",
    "modules.sh.j2",
)
_OTHER_TEMPLATES = (
    "packages.sh.j2",
    "help.sh.j2",
    "run-time.sh.j2",
    "shell.sh.j2",
    "ask.sh.j2",
    "modulefile.j2",
)
_VARIABLES = {"spec", "stage", "package"}


def own_templates(home: Home) -> str | None:
    """Return a digest of the user's copies of the templates that run a build, or None if there are none.

    A copy from an earlier release is refused.
    """
    checksums = []
    for folder in home.config:
        for name in (*_BUILD_TEMPLATES, *_OTHER_TEMPLATES):
            copy = folder / "templates" / name
            if folder == SHIPPED or not copy.is_file():
                continue
            if name != "modules.sh.j2":  # The probes use it too, with variables of its own.
                _refuse_unknown_variables(home, copy)
            if name in _BUILD_TEMPLATES:
                checksums.append(files.sha256(copy))
    return files.digest(checksums) if checksums else None


def _refuse_unknown_variables(home: Home, copy: Path) -> None:
    unknown = sorted(variables_of(home, copy) - _VARIABLES)
    if unknown:
        raise InputError(
            f"{copy} uses `{unknown[0]}`, which templates are not given; it may be from an earlier release",
            fix=f"Remove it, or make your changes again in a copy of {SHIPPED / 'templates' / copy.name}",
        )


class Scripts:
    """Renders the scripts of a run that is, or will be, in `folder`."""

    def __init__(self, home: Home, plan: Plan, folder: Path) -> None:
        self._home = home
        self._plan = plan
        self._spec = job_spec(plan, folder, scheduler_named(plan.site.scheduler, home))

    def jobs(self) -> dict[str, str]:
        """Return each stage's script, by the stage's name."""
        spec = self._spec
        return {
            stage.name: render(self._home, "job.sbatch.j2", spec=spec, stage=stage) for stage in spec.stages
        }

    def write(self, folder: Path) -> None:
        """`folder` is the run's, or its draft."""
        plan, spec = self._plan, self._whole_spec()
        _write_inputs(self._home, plan, spec, folder)
        if plan.proof:
            typed_json.write(folder / "proof.json", plan.proof)
        document = plan.model_dump(
            mode="json", exclude_defaults=True, exclude={"graph": {"nodes"}, "proof": True}
        )
        document.setdefault("graph", {})["nodes"] = [saved(node) for node in plan.graph.nodes]
        files.write_json(folder / "plan.json", public_document(document))
        for name, script in self.jobs().items():
            files.write_text(folder / f"{name}.sbatch", script)
        if spec.to_compile:
            shell = render(self._home, "shell.sh.j2", spec=spec, package=spec.to_compile[0])
            files.write_text(folder / "shell.sh", shell)

    def _whole_spec(self) -> Spec:
        """Return the spec with what no script shows, and with the texts that are themselves rendered from it."""
        packages = []
        for package, node in zip(self._spec.packages, self._plan.graph.of_kind(Incoming)):
            build = package.build
            if build and build.compile and build.provenance.cmake:
                module_file = render(self._home, "modulefile.j2", spec=self._spec, package=package)
                build = replace(build, module_file=module_file)
            packages.append(replace(package, build=build, record=install_record(self._plan, node)))
        return replace(self._spec, packages=packages, run_time=self._run_time_lines())

    def _run_time_lines(self) -> list[str]:
        """Return the lines that give a job of the user's own what the check had."""
        lines = []
        for step in self._spec.shell.modules:
            lines.append(f"module {' '.join(map(shell_word_with_variables, step.split()))}")
        for name, value in self._spec.shell.env.items():
            lines.append(f"export {name}={shell_word_with_variables(value)}")
        return lines + render(self._home, "run-time.sh.j2", spec=self._spec).splitlines()


def _write_inputs(home: Home, plan: Plan, spec: Spec, folder: Path) -> None:
    if spec.to_compile:
        spec = replace(spec, fixes=plan.graph.with_fixes(known_fixes(home)))
    typed_json.write(folder / "job.json", spec)
    files.make_private(folder / "job.json")  # The one file of a run that may hold a secret.
    shutil.copyfile(packed_payload(home, plan.env), folder / "payload")


def write_question(home: Home, plan: Plan, wheels: dict[str, str], folder: Path) -> Path:
    """Fill `folder` like a run's, and return a script that asks the backend of the plan's one package.

    `wheels` are those of the other packages that its build sees.
    """
    spec = job_spec(plan, folder, scheduler_named(plan.site.scheduler, home))
    (asked,) = spec.packages
    assert asked.build
    others = []
    for number, (name, wheel) in enumerate(wheels.items(), start=1):
        others.append(replace(asked, number=number, name=name, how="index", wheel=wheel, build=None))
    asked = replace(asked, build=replace(asked.build, needs=[other.number for other in others]))
    spec = replace(spec, packages=[asked, *others])
    _write_inputs(home, plan, spec, folder)
    files.write_text(folder / "ask.sh", render(home, "ask.sh.j2", spec=spec, package=asked))
    return folder / "ask.sh"
