"""A plan as the files of its run folder."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.fixes import known_fixes
from orchestrator.gpus import listed
from orchestrator.home import SHIPPED, Home
from orchestrator.model.package import Build
from orchestrator.model.plan import Plan, Stage
from orchestrator.payload.base import files, typed_json
from orchestrator.rendering import render, shell_word_with_variables
from orchestrator.runs.job_spec import job_spec, numbered
from orchestrator.runs.packing import packed_payload
from orchestrator.runs.template_values import leading_build, template_values
from orchestrator.schedulers.choice import scheduler_named
from orchestrator.secrecy import public_document

_BUILD_TEMPLATES = ("job.sbatch.j2", "compile.sh.j2", "source.sh.j2", "setup.sh.j2", "modules.sh.j2")


def own_templates(home: Home) -> str | None:
    """Return a digest of the user's copies of the templates that run a build, or None if there are none."""
    copies = [
        folder / "templates" / name
        for folder in home.config
        if folder != SHIPPED
        for name in _BUILD_TEMPLATES
    ]
    checksums = [files.sha256(copy) for copy in copies if copy.is_file()]
    return files.digest(checksums) if checksums else None


@dataclass(frozen=True)
class _Section:
    """The part of a script that compiles one of several packages."""

    number: int
    name: str
    parts: list[str]
    script: str


class Scripts:
    """Renders the scripts of a run that is, or will be, in `folder`."""

    def __init__(self, home: Home, plan: Plan, folder: Path) -> None:
        self._home = home
        self._plan = plan
        self._folder = folder
        self._scheduler = scheduler_named(plan.site.scheduler, home)

    def _render(
        self, template: str, build: Build, includes: dict[str, str] | None = None, **more: object
    ) -> str:
        values = template_values(self._plan, build, self._folder, self._scheduler.syntax)
        return render(self._home, template, includes, **values, **more)

    def job(self, stage: Stage) -> str:
        plan = self._plan
        options = self._scheduler.options(plan, stage, self._folder / f"{stage.name}.log")
        values = {
            "stage": stage,
            "options": options,
            "packages": [build.package.name for build in plan.requested],
        }
        if len(plan.to_compile) < 2 or "compile" not in stage.steps:
            return self._render("job.sbatch.j2", leading_build(plan), None, **values)
        # Any copy of the job template includes compile.sh.j2, and so gets all the packages.
        includes = {"compile.sh.j2": "packages.sh.j2"}
        return self._render(
            "job.sbatch.j2", leading_build(plan), includes, rounds=self._rounds(stage), **values
        )

    def _rounds(self, stage: Stage) -> list[list[_Section]]:
        """Group the builds so that each round needs only those of the rounds before it."""
        rounds: list[list[_Section]] = []
        round_of: dict[str, int] = {}
        for build in self._plan.to_compile:
            package = build.package
            assert package.project
            round_of[package.name] = 1 + max(
                (round_of.get(name, -1) for name in package.project.needs), default=-1
            )
            if round_of[package.name] == len(rounds):
                rounds.append([])
            script = self._render("compile.sh.j2", build, stage=stage)
            parts = [part.name for part in build.parts]
            rounds[round_of[package.name]].append(
                _Section(numbered(self._plan).index(build), package.name, parts, script)
            )
        return rounds

    def shell(self) -> str:
        return self._render("shell.sh.j2", leading_build(self._plan))

    def question(self, build: Build) -> str:
        return self._render("ask.sh.j2", build)

    def run_time_lines(self) -> list[str]:
        """Return the lines that give a job of the user's own what the check had."""
        lines = []
        if self._plan.toolchain:
            stack = self._plan.toolchain.stack
            lines += [
                f"module {' '.join(map(shell_word_with_variables, step.split()))}" for step in stack.modules
            ]
            lines += [
                f"export {name}={shell_word_with_variables(value)}" for name, value in stack.env.items()
            ]
        return lines + self._render("run-time.sh.j2", leading_build(self._plan)).splitlines()

    def module_file(self, build: Build) -> str:
        assert build.key and build.package.project
        library_dirs = self._plan.tools.library_dirs if self._plan.tools else []
        return self._render(
            "modulefile.j2",
            build,
            archs=listed(build.key.archs),
            root_variable=re.sub(r"\W", "_", build.package.project.recipe.name).upper() + "_ROOT",
            library_dirs=[folder for folder in library_dirs if not folder.startswith("/usr/lib")],
        )

    def write_inputs(self, folder: Path) -> None:
        """Write what the scripts read. `folder` is the run's, or its draft."""
        plan = self._plan
        with_cmake = [build for build in plan.to_compile if build.key and build.key.cmake]
        module_files = {build.package.name: self.module_file(build) for build in with_cmake}
        fixes = known_fixes(self._home) if plan.to_compile else []
        typed_json.write(folder / "job.json", job_spec(plan, self.run_time_lines(), module_files, fixes))
        files.make_private(folder / "job.json")  # The one file of a run that may hold a secret.
        shutil.copyfile(packed_payload(self._home, plan.env), folder / "payload")

    def write(self, folder: Path) -> None:
        plan = self._plan
        self.write_inputs(folder)
        without_texts = {"builds": {"__all__": {"package": {"project": {"source": {"texts"}}}}}}
        document = plan.model_dump(mode="json", exclude_defaults=True, exclude=without_texts)
        files.write_json(folder / "plan.json", public_document(document))
        for stage in plan.stages:
            files.write_text(folder / f"{stage.name}.sbatch", self.job(stage))
        if plan.to_compile:
            files.write_text(folder / "shell.sh", self.shell())


def write_question(home: Home, plan: Plan, folder: Path) -> Path:
    """Fill `folder` like a run's, and return a script that asks the backend of the plan's last package."""
    scripts = Scripts(home, plan, folder)
    scripts.write_inputs(folder)
    files.write_text(folder / "ask.sh", scripts.question(plan.builds[-1]))
    return folder / "ask.sh"
