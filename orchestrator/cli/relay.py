"""`--host`: run the command on a login node, and show what it shows."""

from __future__ import annotations

import contextlib
import getpass
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.cli import lock
from orchestrator.cli.output import Output, command, refuse_to_replace, warn
from orchestrator.cli.report import deliver
from orchestrator.home import Home
from orchestrator.payload.base import files
from orchestrator.remote import bundling, connecting, inputs
from orchestrator.remote.arguments import CommandLine
from orchestrator.remote.login_node import LoginNode
from orchestrator.remote.session import Transcript
from orchestrator.remote.transport import SshError, Stream
from orchestrator.remote.uploads import Word
from orchestrator.text import printable


def relay(host: str, arguments: list[str]) -> int:
    home, line = Home.from_environment(), CommandLine.parse(arguments)
    output = Output(line.has_flag("--json"))
    home.keep_private()
    # The site file is wanted here, where `--site FILE` and the config folder find it.
    site_file = line.value("--output") if line.command == "site init" else None
    if site_file:
        refuse_to_replace(site_file)
    named: list[Path] = []
    if line.command == "setup" or line.of_role("project") or line.of_role("requirements"):
        line, named = _with_project(home, line)
    destination = connecting.find_destination(home, host)
    sites = [host.rpartition("@")[2], *filter(None, [line.value("--site")])]
    transport = connecting.connect(home, destination, sites, _Terminal() if _has_terminal() else None)
    with contextlib.closing(transport), tempfile.TemporaryDirectory(prefix="hpcbuild-") as spool:
        node = LoginNode(home, host, transport, inputs.config_folders(home), warn)
        if site_file:
            _write_site_file(node, Path(site_file), output)
        elif line.command == "report":
            _write_report(node, line, output)
        elif line.command == "lock":
            _write_lock(node, home, line, Path(spool), output)
        else:
            return _exit_status(host, _run(node, home, line, Path(spool), named))
    return 0


def _with_project(home: Home, line: CommandLine) -> tuple[CommandLine, list[Path]]:
    """Settle here what needs a terminal or changes the checkout. Return the line, and what its files name."""
    from orchestrator.cli.setup import ask_which_file
    from orchestrator.remote import projects

    if line.command == "setup" and not line.of_role("project"):
        line = CommandLine.parse([*line.words(), "."])
    folder = projects.local_project(line)
    if line.command == "setup" and folder and not line.of_role("requirements"):
        for file in ask_which_file(folder):
            line = line.with_option("-r", file)
    return line, projects.named_paths(home, line, warn)


def _run(node: LoginNode, home: Home, line: CommandLine, spool: Path, named: list[Path]) -> Transcript:
    host = node.name
    environment = {**_terminal_facts(), "HPCBUILD_RELAY_HOST": host}
    if line.of_role("project"):
        from orchestrator.projects.dates import for_relay
        from orchestrator.remote.projects import local_project

        if project := local_project(line):
            environment.update(for_relay(project))
    only_watches = line.command in ("status", "logs")
    outcome = node.run(
        inputs.remote_words(home, line, spool, named), environment, _show, outlast_link=not only_watches
    )
    if "needs_bundle" not in outcome.reports or outcome.status is None:
        return outcome
    request = bundling.request(line, outcome.reports["needs_bundle"])
    warn(f"{host} cannot fetch what it needs, so this machine does: hpcbuild bundle {shlex.join(request)}")
    line = line.without("--source", "--ref").with_option("--source", str(bundling.make(host, request, spool)))
    environment["HPCBUILD_RELAY_BUNDLED"] = "1"
    return node.run(inputs.remote_words(home, line, spool, named), environment, _show, outlast_link=True)


def _exit_status(host: str, outcome: Transcript) -> int:
    if outcome.status is None:
        run = [str(outcome.reports["run"]), "--wait"] if "run" in outcome.reports else []
        fix = f"Whatever had begun goes on without you. Come back with: {command('status', *run, host=host)}"
        raise SshError(host, "the link dropped", fix=fix)
    return outcome.status


def _ask_for_json(node: LoginNode, words: Sequence[Word], output: Output) -> dict[str, Any]:
    """Run a command whose JSON is for this side, and return that. If it fails, end as it did."""
    reply = bytearray()

    def keep(stream: Stream, data: bytes) -> None:
        if stream is Stream.STDOUT:
            reply.extend(data)
        else:
            _show(stream, data)

    outcome = node.run(words, {"HPCBUILD_RELAY_HOST": node.name}, keep, outlast_link=False)
    status = _exit_status(node.name, outcome)
    document: dict[str, Any] = json.loads(reply or "{}")
    if status != 0:
        output.document(document)
        sys.exit(status)
    return document


def _write_report(node: LoginNode, line: CommandLine, output: Output) -> None:
    _, *rest = line.without("--output", "-o").words()
    document = _ask_for_json(node, ["report", "--output", "-", "--json", *rest], output)
    deliver(output, document["run"], document["text"], line.value("--output") or line.value("-o"))


def _write_lock(node: LoginNode, home: Home, line: CommandLine, spool: Path, output: Output) -> None:
    file = line.value("--output") or line.value("-o") or lock.DEFAULT_FILE
    lock.refuse_unless_free(file)
    asked = line.without("--output", "-o").with_option("--output", "-")
    document = _ask_for_json(node, [*inputs.remote_words(home, asked, spool), "--json"], output)
    lock.deliver(output, document, file, node.name)


def _write_site_file(node: LoginNode, file: Path, output: Output) -> None:
    document = _ask_for_json(node, ["site", "init", "--json"], output)
    files.write_text(file.absolute(), document["text"])
    trial = command("doctor", "--site", str(file), host=node.name)
    output.line(f"Wrote {file} on this machine. Try it: {trial}")
    output.document({**document, "file": str(file)})


def _show(stream: Stream, data: bytes) -> None:
    """As it is: the hpcbuild that wrote it has made it printable, and its live display needs the escapes."""
    target = sys.stdout if stream is Stream.STDOUT else sys.stderr
    target.buffer.write(data)
    target.buffer.flush()


def _terminal_facts() -> dict[str, str]:
    facts = {name: os.environ[name] for name in ("NO_COLOR",) if name in os.environ}
    if sys.stdout.isatty() and sys.stderr.isatty():
        facts["HPCBUILD_RELAY_TTY"] = str(shutil.get_terminal_size().columns)
        facts.update({name: os.environ[name] for name in ("TERM", "COLORTERM") if name in os.environ})
    return facts


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return True


class _Terminal:
    """Like ssh, it talks on the terminal itself, so that stdin and stdout stay free for pipes."""

    def tell(self, text: str) -> None:
        with open("/dev/tty", "w") as terminal:
            print(printable(text), file=terminal)

    def ask(self, prompt: str, *, secret: bool) -> str:
        if secret:
            return getpass.getpass(printable(prompt))
        with open("/dev/tty", "w") as screen, open("/dev/tty") as keyboard:
            print(printable(prompt), end="", file=screen, flush=True)
            return keyboard.readline().rstrip("\n")
