"""Logging in with paramiko: keys, then a real dialogue. Its own way answers Duo with the password."""

from __future__ import annotations

import base64
import contextlib
import queue
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType

from orchestrator.remote.destination import Destination
from orchestrator.remote.transport import NEEDS_TERMINAL, NotAdmittedError, Terminal

_DEFAULT_KEYS = ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"]
_UNUSABLE_KEY = (paramiko.SSHException, UnknownKeyType, UnsupportedAlgorithm, TypeError, ValueError, OSError)


class Login:
    """A paramiko authentication strategy. It asks once, since sites lock an account after a few failures."""

    def __init__(self, destination: Destination, terminal: Terminal | None) -> None:
        self._destination = destination
        self._user = destination.user
        self._terminal = terminal

    def authenticate(self, transport: paramiko.Transport) -> None:
        try:
            wanted = transport.auth_none(self._user)
        except paramiko.BadAuthenticationType as refusal:
            wanted = refusal.allowed_types
        with contextlib.closing(paramiko.Agent()) as agent:
            keys = self._keys(agent)
            while not transport.is_authenticated():
                key = next(keys, None) if "publickey" in wanted else None
                if key is None:
                    wanted = self._ask(transport, wanted)
                    continue
                with contextlib.suppress(paramiko.AuthenticationException):
                    wanted = transport.auth_publickey(self._user, key)

    def _keys(self, agent: paramiko.Agent) -> Iterator[paramiko.PKey]:
        """The configured keys come first: a full agent could use up the server's patience."""
        held = {base64.b64encode(key.blob).decode(): key for key in agent.get_keys()}
        locked = []
        for path in map(
            self._destination.path, self._destination.settings.get("identityfile", _DEFAULT_KEYS)
        ):
            certificate = Path(f"{path}-cert.pub")
            in_agent = [held.pop(_public_half(file), None) for file in (certificate, Path(f"{path}.pub"))]
            yield from filter(None, in_agent)
            if not any(in_agent):
                try:
                    yield paramiko.PKey.from_path(path)  # With the certificate beside it, if there is one.
                except _UNUSABLE_KEY as error:
                    if "password" in str(error).lower():
                        locked.append(path)
        if self._destination.get("identitiesonly") != "yes":
            yield from held.values()
        for path in locked:
            if self._terminal and (phrase := self._terminal.ask(f"Passphrase for {path}: ", secret=True)):
                with contextlib.suppress(*_UNUSABLE_KEY):
                    yield paramiko.PKey.from_path(path, phrase.encode())  # type: ignore[arg-type]

    def _ask(self, transport: paramiko.Transport, wanted: Sequence[str]) -> list[str]:
        """Take one step that needs the user, and return the methods that the server wants next."""
        host = self._destination.name
        if not {"keyboard-interactive", "password"} & set(wanted):
            raise NotAdmittedError(host, f"it accepts no key of yours for {self._user} ({', '.join(wanted)})")
        if self._terminal is None:
            raise NotAdmittedError(host, "it asks for a password or a code", fix=NEEDS_TERMINAL)
        try:
            if "keyboard-interactive" in wanted:
                dialogue = _Dialogue(self._terminal)
                try:
                    return dialogue.hold(transport, self._user)
                except paramiko.AuthenticationException:
                    # Some servers offer the method with nothing behind it.
                    if dialogue.has_asked or "password" not in wanted:
                        raise
            password = self._terminal.ask(f"{self._user}@{host}'s password: ", secret=True)
            return transport.auth_password(self._user, password, fallback=False)
        except paramiko.AuthenticationException:
            raise NotAdmittedError(
                host, f"it refused the login of {self._user}", fix="Check the user name, password and code."
            ) from None


class _Dialogue:
    """Paramiko poses questions in its own thread. They are asked in this one, where Ctrl-C arrives."""

    def __init__(self, terminal: Terminal) -> None:
        self.has_asked = False
        self._terminal = terminal
        self._rounds: queue.Queue[tuple[str, list[tuple[str, bool]]] | None] = queue.Queue()
        self._answers: queue.Queue[list[str] | None] = queue.Queue()

    def hold(self, transport: paramiko.Transport, user: str) -> list[str]:
        outcome: Future[list[str]] = Future()

        def negotiate() -> None:
            try:
                outcome.set_result(transport.auth_interactive(user, self._pose))
            except Exception as error:
                outcome.set_exception(error)
            self._rounds.put(None)

        threading.Thread(target=negotiate, daemon=True).start()
        try:
            for text, prompts in iter(self._rounds.get, None):
                if text:
                    self._terminal.tell(text)
                self.has_asked |= bool(prompts)
                self._answers.put([self._terminal.ask(prompt, secret=not echo) for prompt, echo in prompts])
        finally:
            self._answers.put(None)
        return outcome.result()

    def _pose(self, title: str, instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
        self._rounds.put((f"{title}\n{instructions}".strip(), prompts))
        answers = self._answers.get()
        if answers is None:
            raise EOFError  # Ends the connection without an answer that would count as wrong.
        return answers


def _public_half(file: Path) -> str:
    try:
        return file.read_text().split()[1]
    except (OSError, IndexError, ValueError):
        return ""
