"""Calling a package's build backend, in the source folder that is the working directory."""

from __future__ import annotations

import contextlib
import email.parser
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Iterator, Mapping, Sequence

import pyproject_hooks

from ..base import startup_hook
from ..in_build import planned_gpus, protection
from ..records import devices, events
from ..records.events import Events
from ..records.settings import Settings
from ..records.spec import Answer, BuildSpec
from ..watch import summary
from . import checkout, gpu_answers, lfs


class BackendError(Exception):
    """A hook failed. The message is the end of what it printed."""


class Backend:
    def __init__(self, build: BuildSpec, work: Path) -> None:
        self._build = build
        self._settings = Settings.read(str(work))
        self._config = {
            name: values if len(values) > 1 or name == "--build-option" else values[0]
            for name, values in build.config_settings.items()
        }
        self._hooks = pyproject_hooks.BuildBackendHookCaller(
            os.getcwd(), build.backend, build.backend_path, runner=self._run
        )
        protection.mount_read_only(self._settings.protected)

    def _run(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        env = {**os.environ, **(extra_environ or {})}
        cmd = [*startup_hook.command_line(self._settings.work, "watch"), *cmd]
        root, said = self._build.editable_root, ""
        if self._settings.may_compile and root is None:
            status = subprocess.call(cmd, cwd=cwd, env=env, stdin=subprocess.DEVNULL)
        else:
            with subprocess.Popen(
                cmd,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ) as process:
                for line in map(os.fsdecode, process.stdout or ()):
                    if root:
                        line = checkout.with_own_paths(line, Path(self._settings.work), Path(root))
                    if self._settings.may_compile:
                        os.write(sys.stdout.fileno(), os.fsencode(line))
                    else:
                        said = (said + os.fsencode(line).decode(errors="replace"))[-4000:]
            status = process.returncode
        lfs.refuse_pointers_used(self._settings)
        if status:
            raise BackendError(said or f"the build backend ended with exit status {status}")

    def build_wheel(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with self._valid_for_all_gpus():
                wheel = folder / self._hooks.build_wheel(str(folder), self._config)
        except pyproject_hooks.BackendUnavailable as error:
            raise BackendError(error.traceback or str(error)) from None
        lfs.refuse_pointers_in(wheel)
        return wheel

    @contextlib.contextmanager
    def _valid_for_all_gpus(self) -> Iterator[None]:
        """Refuse the hook that is called meanwhile if it depends on which planned GPU it asks."""
        start = os.path.getsize(self._settings.log)
        try:
            yield
        finally:
            seen = events.read([self._settings.log], start)
            gpu_answers.require_known(seen)
        gpu_answers.require_valid_for_all(planned_gpus.devices_of(self._settings), seen, self._run_setup_for)

    def _run_setup_for(self, first_device: int) -> Events:
        start = os.path.getsize(self._settings.log)
        os.environ[devices.FIRST_VARIABLE] = str(first_device)
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(BackendError):
            self._with_metadata(Answer(), Path(folder, "metadata"))
        del os.environ[devices.FIRST_VARIABLE]
        return events.read([self._settings.log], start)

    def ask(self, folder: Path) -> Answer:
        """Learn what the package needs. If it has nothing to compile, also build its wheel in `folder`."""
        answer = Answer()
        try:
            # For setuptools the plug-in reports this, which saves a run of setup.py.
            if not self._build.backend.startswith("setuptools."):
                answer = Answer(build_requires=list(self._hooks.get_requires_for_build_wheel(self._config)))
            with self._valid_for_all_gpus():
                answer = self._with_metadata(answer, folder)
            seen = events.read([self._settings.log])
            if not seen.ran_compiler and not seen.has_extensions:
                answer = replace(answer, wheel=str(self.build_wheel(folder)))
            elif seen.lacks_include_folder or not all(map(os.path.exists, seen.extension_sources)):
                self.build_wheel(folder)  # It may generate them. It stops at the first file to compile.
        except pyproject_hooks.BackendUnavailable as error:
            answer = _with_error(answer, error.traceback or str(error))
        except BackendError as error:
            answer = _with_error(answer, str(error))
        seen = events.read([self._settings.log])
        if seen.ran_compiler:
            answer = replace(answer, wheel=None)
        if answer.wheel:
            summary.note_part(self._settings)
        if answer.name and not answer.missing_module:
            answer = replace(answer, error=None)  # Only the build failed, and the job will tell why.
        # If setuptools is given no CUDA file, the kernels are compiled by something that it cannot count.
        sources = list(dict.fromkeys(seen.extension_sources))
        return replace(
            answer,
            source_files=len(sources) if any(source.endswith(".cu") for source in sources) else 0,
            build_requires=sorted({*answer.build_requires, *seen.setup_requires}),
            imports=sorted({module.name for module in seen.modules}),
            missing_sources=sorted(set(seen.missing_sources)),
            missing_headers=seen.missing_headers,
            fails_by_itself=answer.error is not None and not seen.ran_compiler,
            downloads=list(dict.fromkeys(seen.downloads)),
        )

    def _with_metadata(self, answer: Answer, folder: Path) -> Answer:
        folder.mkdir(parents=True)
        try:
            name = self._hooks.prepare_metadata_for_build_wheel(str(folder), self._config)
        except BackendError:
            if "--build-option" not in self._config:
                raise
            # setuptools gives those only to the wheel command, and this setup.py may not run without them.
            config = {**self._config, "--global-option": self._config["--build-option"]}
            name = self._hooks.prepare_metadata_for_build_wheel(str(folder), config)
        fields = email.parser.HeaderParser().parsestr(
            (folder / name / "METADATA").read_text("utf-8", "replace")
        )
        return replace(
            answer,
            name=fields["Name"],
            version=fields["Version"],
            requires=fields.get_all("Requires-Dist", []),
            requires_python=fields.get("Requires-Python", ""),
            urls=[*fields.get_all("Project-URL", []), f"Home page, {fields.get('Home-page', '')}"],
        )


def _with_error(answer: Answer, output: str) -> Answer:
    missing = re.findall(r"^ModuleNotFoundError: No module named '([\w.]+)'", output, re.MULTILINE)
    return replace(answer, error=output, missing_module=missing[-1] if missing else None)


def build_or_exit(build: BuildSpec, work: Path, folder: Path) -> None:
    backend, settings = Backend(build, work), Settings.read(str(work))
    hashing = summary.start_hashing_torch(settings) if build.provenance.build_key.uses_torch else None
    try:
        backend.build_wheel(folder)
    except BackendError as error:
        sys.exit(f"error: {error}")
    if hashing:
        hashing.join()
    summary.note_part(settings)
