"""Running hpcbuild on a login node, after supplying whatever it turns out to lack."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator import __version__
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.home import Home
from orchestrator.payload.base import files
from orchestrator.remote import release, session
from orchestrator.remote.session import Transcript
from orchestrator.remote.transport import BLOCK, SshError, Stream, Transport
from orchestrator.remote.uploads import Upload, Uploaded, Word
from orchestrator.rendering import render

Show = Callable[[Stream, bytes], None]


class LoginNode:
    """`config` holds folders for HPCBUILD_PATH. `notify` hears of steps that take time."""

    def __init__(
        self,
        home: Home,
        name: str,
        transport: Transport,
        config: Sequence[Uploaded],
        notify: Callable[[str], None],
    ) -> None:
        self._home = home
        self.name = name
        self._transport = transport
        self._config = config
        self._notify = notify
        self._code = release.code()
        self._requirements = release.requirements()
        self._python = os.environ.get("HPCBUILD_REMOTE_PYTHON", "")
        self._version = (
            f"{__version__}-{files.digest([self._code.key, self._requirements, self._python])[:12]}"
        )

    def run(
        self, words: Sequence[Word], environment: Mapping[str, str], show: Show, *, outlast_link: bool
    ) -> Transcript:
        """Ctrl-C goes to the remote command. If the link drops, the outcome has no status, and the command
        ends at its next output unless it is to `outlast_link`."""
        named = (word.upload for word in [*words, *self._config] if isinstance(word, Uploaded))
        uploads = {upload.key: upload for upload in [self._code, *named]}

        def attempt() -> Transcript:
            with _interrupts() as interrupts:
                return self._session(
                    "run",
                    interrupts,
                    show,
                    words=words,
                    keys=list(uploads),
                    config=[folder.remote_name for folder in self._config],
                    environment=environment,
                    outlast_link=outlast_link,
                )

        outcome = attempt()
        if missing := outcome.reports.get("missing", "").split():
            for key in missing:
                if key == "install":
                    self._install()
                else:
                    self._upload(uploads[key])
            outcome = attempt()
            if "missing" in outcome.reports:
                raise self._failed("use what it uploaded", outcome)
        return outcome

    def _session(
        self, script: str, stdin: Iterable[bytes] = (), show: Show | None = None, **values: Any
    ) -> Transcript:
        mark = session.new_mark()
        text = render(self._home, f"remote-{script}.sh.j2", mark=mark, version=self._version, **values)
        outcome = session.run(self._transport, mark, text, stdin, show)
        if not outcome.began:
            raise SshError(
                self.name,
                f"the session ended before hpcbuild's script began\n{outcome.last_words}".strip(),
                fix=f"Check that `ssh {self.name} bash -lc true` works. A profile that starts another "
                "shell should do so only when interactive.",
            )
        return outcome

    def _upload(self, upload: Upload) -> None:
        with tempfile.TemporaryFile() as archive:
            upload.pack(archive)
            if archive.tell() > 1e6:
                self._notify(f"uploading {upload.label} to {self.name} ({archive.tell() / 1e6:.0f} MB)")
            archive.seek(0)
            outcome = self._session("upload", iter(lambda: archive.read(BLOCK), b""), key=upload.key)
        if outcome.status != 0:
            raise self._failed(f"upload {upload.label}", outcome)

    def _install(self) -> None:
        self._notify(f"putting hpcbuild {__version__} on {self.name} (once for each version)")
        values = {
            "code": self._code.key,
            "python": self._python,
            "requirements": "\n".join(self._requirements),
        }
        outcome = self._session("install", (), None, wheels=None, **values)
        if "needs_wheels" in outcome.reports:
            outcome = self._session("install", (), None, wheels=self._supply_wheels(outcome), **values)
        if "no_python" in outcome.reports:
            raise HpcbuildError(
                f"a login shell on {self.name} has no Python 3.9 or later"
                + (f" at {self._python}" if self._python else ""),
                fix="Set HPCBUILD_REMOTE_PYTHON to the path of one there; a conda env's will do.",
            )
        if outcome.status != 0:
            raise self._failed("install itself", outcome)

    def _supply_wheels(self, refusal: Transcript) -> str:
        from orchestrator.remote import wheels

        self._notify(f"{self.name} cannot fetch hpcbuild's dependencies; fetching them here")
        with tempfile.TemporaryDirectory() as folder:
            done = wheels.download(self._requirements, refusal.reports["needs_wheels"], Path(folder))
            if not done.ok:
                raise UnreachableError(
                    "neither machine can fetch hpcbuild's dependencies\n"
                    f"{self.name}: {refusal.reports['because']}\nthis machine: {done.complaint(lines=2)}",
                    fix="Give pip on either of them a package index or a proxy that it can reach.",
                )
            upload = Upload("hpcbuild's dependencies", {file.name: file for file in Path(folder).iterdir()})
            self._upload(upload)
            return upload.key

    def _failed(self, action: str, outcome: Transcript) -> HpcbuildError:
        if outcome.status is None:
            reason = f"the link dropped while hpcbuild tried to {action}"
            return SshError(self.name, reason, fix="Nothing was submitted. Repeat the command.")
        place = f"{self.name}:{outcome.reports['root']}"
        return HpcbuildError(
            f"hpcbuild could not {action} in {place}\n{outcome.last_words}".strip(),
            fix="Check your quota there. To use another folder, export HPCBUILD_HOME in your profile.",
        )


@contextlib.contextmanager
def _interrupts() -> Iterator[Iterable[bytes]]:
    """Turn the first Ctrl-C into a line for the remote script. A second one acts here."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # Safe to fill from a signal handler.
    usual = signal.getsignal(signal.SIGINT)

    def forward(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        lines.put(b"#\n")

    if usual != signal.SIG_IGN:
        signal.signal(signal.SIGINT, forward)
    try:
        yield iter(lines.get, b"")
    finally:
        signal.signal(signal.SIGINT, usual)
        lines.put(b"")
