"""What to tell the user about files that a build needs and its source does not hold."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from orchestrator.config.site import Site
from orchestrator.model.findings import Finding, error, warning
from orchestrator.model.project import Project
from orchestrator.payload.records.events import Download
from orchestrator.payload.records.spec import Answer
from orchestrator.text import first_few

_GIT_SETTINGS = "GIT_CONFIG_PARAMETERS"
_MOST_FILES_NAMED = 3
_FORGE_PROJECT = re.compile(
    r"https?://(?:www\.)?(?:github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)/[\w.-]+/[\w.-]+"
)
_REPOSITORY_LABEL = re.compile("source|repo|code|git", re.IGNORECASE)


def missing_sources(project: Project, answer: Answer) -> list[Finding]:
    """Return an error if the build was about to compile files that are not there."""
    if not answer.missing_sources:
        return []
    source = project.source
    names = first_few(answer.missing_sources, _MOST_FILES_NAMED)
    found = f"{answer.name} {answer.version} compiles {names}, which its source lacks"
    if source.mirror or source.commit:
        fix = "If a script of the project makes the file, run it in a checkout, and submit that folder."
        fix += "\nIf it lies in a folder that is not copied, such as build/, have git track it."
    else:
        repository = _repository(answer.urls) or "URL"
        fix = "A release's archive often leaves sources out. Build from the repository, with that release's tag:"
        fix += f"\nhpcbuild submit git+{repository}@v{answer.version}"
    return [error("source-file-missing", found, "every file that the build lists", fix)]


def missing_headers(answer: Answer) -> list[Finding]:
    """Return an error if the build would look for a header in a folder that is not there."""
    if not answer.missing_headers:
        return []
    first = answer.missing_headers[0]
    folders = ", ".join(dict.fromkeys(first.absent_folders))
    found = f"{answer.name}: {first.source} includes {first.header}, and the include folder {folders} does not exist"
    fix = "Put that library's headers there, as the project's README may say. Or name another folder that has them:"
    fix += "\n--set CPATH=FOLDER"
    return [error("source-file-missing", f"{found} or is empty", "every header that the build includes", fix)]


def _repository(urls: Sequence[str]) -> str | None:
    """Return the likeliest repository among a package's links, each of which is `label, address`."""
    links = [url.partition(",")[::2] for url in urls]
    links.sort(key=lambda link: not _REPOSITORY_LABEL.search(link[0]))
    for label, address in links:
        if on_a_forge := _FORGE_PROJECT.match(address.strip()):
            return on_a_forge[0]
        if _REPOSITORY_LABEL.search(label):
            return address.strip()
    return None


def of_downloads(project: Project, answer: Answer, site: Site) -> list[Finding]:
    """Return an error if the job is sure to fail on a download, and a warning if it may."""
    if not answer.downloads or answer.wheel:
        return []
    found = f"{project.recipe.name}: {describe(answer.downloads)}"
    fix = advice(answer.downloads, project.recipe.env.get(_GIT_SETTINGS, ""))
    needed = "a copy that the job can read"
    if _has_failed_on_a_download(answer):
        return [error("build-downloads", f"{found}, which fails on this node", needed, fix)]
    if answer.fails_offline:
        return [error("build-downloads", f"{found}, and compute nodes have no network", needed, fix)]
    if site.network.compute_nodes == "open":
        return []
    return [warning("build-downloads", f"{found}, which compute nodes may not reach", fix=fix)]


def _has_failed_on_a_download(answer: Answer) -> bool:
    """Return whether the backend's traceback passes through the line of a download."""
    for download in answer.downloads:
        name = re.escape(posixpath.basename(download.file))
        if re.search(rf'File "(<string>|[^"]*{name})", line {download.line},', answer.error or ""):
            return True
    return False


def describe(downloads: Sequence[Download]) -> str:
    return "; ".join(f"line {each.line} of {each.file} downloads {each.address}" for each in downloads)


def advice(downloads: Sequence[Download], git_settings: str = "") -> str:
    """Return the commands that make local copies, and how to have the build use them.

    `git_settings` are those that the request has already, since a second --set would replace them.
    """
    commands, uses, redirects = [], [], []
    for download in downloads:
        name = re.sub(r"[^\w.-]+", "-", download.address.rpartition("://")[2])
        copy = str(Path.home() / "hpcbuild-downloads" / name)
        if download.is_git:
            commands.append(shlex.join(["git", "clone", "--mirror", download.address, copy]))
            redirects.append(f"'url.{copy}.insteadOf={download.address}'")
        else:
            commands.append(shlex.join(["curl", "-fL", "--create-dirs", "-o", copy, download.address]))
            uses.append(
                f"Make line {download.line} of {download.file} read that file, by an edit or with --patch FILE."
                f" urllib and curl accept the address {Path(copy).as_uri()}"
            )
    if redirects:
        settings = " ".join(filter(None, [git_settings, *dict.fromkeys(redirects)]))
        quoted = re.sub(r'(["$`\\])', r"\\\1", settings)
        uses.append(f'Then submit with: --set {_GIT_SETTINGS}="{quoted}"')
    return "\n".join(
        ["Make a copy where there is a network, usually on the login node:", *dict.fromkeys(commands), *uses]
    )
