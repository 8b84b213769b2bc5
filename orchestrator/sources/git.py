"""Bare mirrors on the login node, from which jobs clone without a network."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Callable, NamedTuple, TypeVar

from orchestrator import process
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.model.source import Submodule
from orchestrator.payload.base import files, ownership
from orchestrator.payload.base.lock import Lock
from orchestrator.secrecy import public_text
from orchestrator.sources import network as net
from orchestrator.sources.git_login import split_login
from orchestrator.text import did_you_mean, has_control_characters, without_credentials

T = TypeVar("T")
MAX_NESTING = 8
_NETWORK_FAULT = re.compile(
    "Could not resolve|Failed to connect|[Cc]onnection (refused|reset|timed)|timed out|unreachable|early EOF"
    "|RPC failed|error: (5\\d\\d|403|407|429)|HTTP code|CONNECT|no answer after|too slow|SSL|TLS|Empty reply"
    "|unable to (look up|connect)|No route to host|transfer closed|Recv failure|Send failure|[Pp]roxy"
    "|certificate"
)
# Few packs instead of many loose files: homes have file quotas. Pruning lets a branch a/b follow a branch a.
_FETCH = ("-c", "fetch.unpackLimit=1", "fetch", "-q", "--no-tags", "--prune", "--update-shallow", "--")
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_OPTIONAL_ANSWER_SECONDS = 10
_PROTOCOLS = {"file", "git", "http", "https", "ssh"}
_UNSEEN = "hpcbuild"

Tags = dict[str, str]
"""Object ids by ref, as `git ls-remote` lists them: an annotated tag's commit is under REF^{}."""


class ResolvedRef(NamedTuple):
    commit: str
    tags: Tags | None
    """All tags of the origin, or None if it did not answer."""


class _DamagedMirrorError(Exception):
    pass


def run_git(
    *words: str | Path, env: Mapping[str, str] | None = None, timeout: float = 3600
) -> process.Result:
    """Without `env`, which a command that asks a server gives, git reads only this machine's folders."""
    variables = dict(env or {**os.environ, "GIT_ALLOW_PROTOCOL": "file"})
    for name in _REPOSITORY_VARIABLES:
        variables.pop(name, None)
    variables.update(
        LC_ALL="C",
        GIT_TERMINAL_PROMPT="0",
        GIT_LFS_SKIP_SMUDGE="1",
        GIT_LITERAL_PATHSPECS="1",
        GIT_PROTOCOL_FROM_USER="0",  # A submodule's URL is not the user's, and must start no helper program.
        GIT_HTTP_LOW_SPEED_LIMIT="100",
        GIT_HTTP_LOW_SPEED_TIME="60",
    )
    settings = ["-c", "gc.auto=0", "-c", "maintenance.auto=false"]
    settings += ["-c", "protocol.file.allow=always", "-c", "protocol.ext.allow=never"]
    return process.run(["git", *settings, *words], env=variables, cwd="/", timeout=timeout)


def _ask_server(
    network: Network, command: Sequence[str | Path], url: str, refspecs: Sequence[str], timeout: float
) -> process.Result:
    env = net.environment(network)
    if url.startswith("/"):
        env["GIT_ALLOW_PROTOCOL"] = "file"  # The user's own folder, which is no server.
    elif "GIT_ALLOW_PROTOCOL" in env:
        allowed = set(env["GIT_ALLOW_PROTOCOL"].split(":")) & _PROTOCOLS
        env["GIT_ALLOW_PROTOCOL"] = ":".join(sorted(allowed))
    return net.trusting_bundle(lambda env: _ask_with_login(env, command, url, refspecs, timeout), env)


def _ask_with_login(
    env: Mapping[str, str], command: Sequence[str | Path], url: str, refspecs: Sequence[str], timeout: float
) -> process.Result:
    if login := split_login(url):
        answer = _ask({**env, **login.variables}, (*login.settings, *command), login.url, refspecs, timeout)
        # What stands alone before the @ is a token, or else a name whose password the user's helper has.
        if login.has_password or "Authentication failed" not in answer.stderr:
            return answer
    return _ask(env, command, url, refspecs, timeout)


def _ask(
    env: Mapping[str, str], command: Sequence[str | Path], url: str, refspecs: Sequence[str], timeout: float
) -> process.Result:
    """Run the command. A URL that may hold a token goes in a variable, since all users can read command lines."""
    if public_text(url) == url:
        return run_git(*command, url, *refspecs, env=env, timeout=timeout)
    variables = with_settings(env, [(f"remote.{_UNSEEN}.url", url)])
    if not run_git("ls-remote", "--get-url", _UNSEEN, env=variables).stdout.startswith("http"):
        return run_git(*command, _UNSEEN, *refspecs, env=variables, timeout=timeout)
    # git would put the URL on the command line of its HTTP helper. This one is given only the remote's name.
    helper = [
        (f"alias.remote-{_UNSEEN}", f"!git remote-http {_UNSEEN} #"),
        (f"protocol.{_UNSEEN}.allow", "always"),
    ]
    variables = with_settings(variables, helper)
    if "GIT_ALLOW_PROTOCOL" in variables:
        variables["GIT_ALLOW_PROTOCOL"] += f":{_UNSEEN}"  # The helper still holds the URL against the list.
    return run_git(*command, f"{_UNSEEN}::origin", *refspecs, env=variables, timeout=timeout)


def reach(url: str, network: Network, ask: Callable[[], process.Result]) -> str:
    """Return the output of a git command that reads `url`. It is repeated after a network fault."""

    def attempt() -> str:
        answer = ask()
        if answer.status == process.NOT_FOUND:
            raise HpcbuildError("git is not installed", fix="Load a git module, or build from an archive.")
        if answer.ok:
            return answer.stdout
        lines = answer.stderr.splitlines()
        # A quoted URL may hold any word, and a folder on this machine is never out of reach.
        faults = [line for line in lines if _NETWORK_FAULT.search(re.sub("'[^' ]*/[^' ]*'", "", line))]
        if faults and not is_local(net.rewritten(network, url)):
            raise net.unreachable(url, faults[-1])
        if re.search("No space left|quota exceeded", answer.stderr):
            raise HpcbuildError(f"there is no room to fetch {url}", fix="Free some space.", cause="disk-full")
        said = next((line for line in lines if "fatal" in line), answer.complaint())
        raise InputError(
            without_credentials(f"cannot read {url}: {said}"),
            fix="Check the URL, and that `git ls-remote` can read it without asking for a password.",
            cause="source-not-found",
        )

    return net.retrying(attempt)


def with_settings(env: Mapping[str, str], settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return variables that give git these settings. They may hold a login, which a command line would show."""
    variables = dict(env)
    quoted = ["'" + f"{key}={value}".replace("'", "'\\''") + "'" for key, value in settings]
    variables["GIT_CONFIG_PARAMETERS"] = " ".join(
        [variables.get("GIT_CONFIG_PARAMETERS", ""), *quoted]
    ).strip()
    return variables


def settings_in(listing: str) -> dict[str, str]:
    """Parse the output of `git config -z --list`."""
    return dict(entry.partition("\n")[::2] for entry in listing.split("\0") if entry)


def submodules_in(listing: str) -> Iterator[tuple[str, str, str]]:
    """Yield the name, path and URL of each submodule that a .gitmodules, as `git config` lists it, has in use."""
    settings = settings_in(listing)
    for key, path in settings.items():
        name = key.removeprefix("submodule.").removesuffix(".path")
        if key.endswith(".path") and settings.get(f"submodule.{name}.update") != "none":
            yield name, path, settings.get(f"submodule.{name}.url", "")


def pinned_branch(commit: str) -> str:
    return f"hpcbuild/{commit}"


def _refs(listing: str) -> dict[str, str]:
    """Parse the output of `git ls-remote` or `git show-ref`."""
    refs = {}
    for line in listing.split("\n"):
        if match := re.fullmatch(r"([0-9a-f]+)[ \t](.+)", line):
            refs[match[2]] = match[1]
    return refs


def _tags(listing: str) -> Tags:
    return {name: target for name, target in _refs(listing).items() if name.startswith("refs/tags/")}


def tags_of(git_dir: Path) -> Tags:
    return _tags(run_git("--git-dir", git_dir, "show-ref", "--tags", "--dereference").stdout)


def history(git_dir: Path, commit: str, tags: Tags) -> str:
    """Return a digest of `commit`, which `git_dir` holds, and of the `tags` on it or on its ancestors."""
    leading = {}
    if tags:
        ancestors = set(run_git("--git-dir", git_dir, "rev-list", commit, "--").stdout.split())
        for name, target in tags.items():
            if tags.get(name + "^{}", target) in ancestors:
                leading[name] = target
    return files.digest([commit, leading])


def is_local(url: str) -> bool:
    return url.startswith("file:") or not re.match("[^/]*:", url)


def resolve_relative(url: str, parent: str) -> str:
    """A submodule's `../other` is relative to its parent's URL."""
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            parent = re.sub(r"[^/:]+/*$", "", parent)
        if not url.startswith(("./", "../")):
            return parent + ("" if parent.endswith(("/", ":")) else "/") + url
    return url


class Mirror:
    def __init__(self, folder: Path, url: str, network: Network) -> None:
        self.url = url
        self._folder = folder
        self._network = network
        address = without_credentials(url).rstrip("/")
        name = re.split("[/:]", public_text(address))[-1].removesuffix(".git")
        label = re.sub(r"\W+", "-", name, flags=re.ASCII)[:40]
        self.path = folder / f"{label}-{files.digest(address)[:10]}.git"

    def _git(self, *words: str) -> process.Result:
        return run_git("--git-dir", self.path, *words)

    def _remote(self, command: Sequence[str | Path], url: str, *refspecs: str, timeout: float = 3600) -> str:
        source = net.rewritten(self._network, url)
        return reach(
            url, self._network, lambda: _ask_server(self._network, command, source, refspecs, timeout)
        )

    def _fetch(self, *refspecs: str, url: str | None = None) -> None:
        self._remote(("--git-dir", self.path, *_FETCH), url or self.url, *refspecs)

    def _fetch_everything(self, url: str | None = None) -> None:
        self._fetch("+refs/heads/*:refs/upstream/*", "+refs/tags/*:refs/tags/*", url=url)

    def _commit(self, name: str) -> str | None:
        answer = self._git("rev-parse", "-q", "--verify", f"{name}^{{commit}}")
        return answer.stdout.strip() if answer.ok else None

    def _repairing(self, work: Callable[[], T]) -> T:
        """Purges take files one by one. A mirror holds nothing that cannot be fetched again."""
        with Lock(self.path.with_suffix(".lock")):
            existed = self._git("rev-parse", "--git-dir").ok
            if existed:
                try:
                    with ownership.claiming_changes(self.path):
                        return work()
                except (InputError, _DamagedMirrorError):
                    if self._git("fsck", "--connectivity-only").ok and not any(self.path.rglob("*.lock")):
                        raise
            ownership.make_way(self.path, ownership.read(self.path))
            self.path.mkdir(mode=0o700)
            with ownership.claiming_changes(self.path):
                created = run_git("init", "-q", "--bare", "--template=", self.path)
                if not created.ok:
                    message = f"cannot create {self.path}: {created.complaint(1)}"
                    raise HpcbuildError(message, cause="disk-full")
                return work()

    def _tags_if_reachable(self) -> Tags | None:
        """Ask the origin once and briefly, since a commit that is mirrored can be built without it."""
        url = net.rewritten(self._network, self.url)
        answer = _ask_server(self._network, ("ls-remote", "--tags", "--"), url, (), _OPTIONAL_ANSWER_SECONDS)
        return _tags(answer.stdout) if answer.ok else None

    def resolve(self, ref: str | None) -> ResolvedRef:
        """Return the commit that `ref`, or else the default branch, names at the origin now."""
        ref = ref or "HEAD"
        if re.fullmatch("[0-9a-fA-F]{40}", ref):
            return ResolvedRef(ref.lower(), self._tags_if_reachable())
        listing = self._remote(("ls-remote", "--"), self.url, timeout=120)
        refs, tags = _refs(listing), _tags(listing)
        for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}", f"refs/{ref}", f"refs/remotes/{ref}"):
            if name in refs:
                return ResolvedRef(refs.get(name + "^{}", refs[name]), tags)
        if re.fullmatch("[0-9a-fA-F]{4,39}", ref):

            def expand() -> str | None:
                if not self._commit(ref):
                    self._fetch_everything()
                return self._commit(ref)

            if commit := self._repairing(expand):
                return ResolvedRef(commit, tags)
        names = {match[1] for name in refs if (match := re.fullmatch(r"refs/(?:heads|tags)/([^^]*)", name))}
        raise InputError(
            f"{without_credentials(self.url)} has no branch, tag or commit '{ref}'",
            fix=did_you_mean(ref, names)[:300],
            cause="source-not-found",
        )

    def obtain(self, commit: str, urls: tuple[str, ...] = (), tags: Tags | None = None) -> None:
        """Hold `commit` whole, under a branch of its own.

        `urls` are tried instead of the origin, in order. If the mirror's tags are not `tags`, they are fetched.
        """

        def is_whole() -> bool:
            return self._git("rev-list", "--objects", "--quiet", commit, "--").ok

        def work() -> None:
            *nearby, origin = urls or (self.url,)
            for url in nearby:
                if not is_whole():
                    self._git(*_FETCH, url, commit)
            if not is_whole():
                self._fetch_everything(origin)
            if not is_whole():
                try:
                    self._fetch(commit, url=origin)  # On no branch, such as a pull request's.
                except InputError:
                    fix = "Give a commit, tag or branch that it has with --ref."
                    raise InputError(
                        f"{without_credentials(origin)} has no commit {commit}",
                        fix=fix,
                        cause="source-not-found",
                    ) from None
            if tags is not None and tags != tags_of(self.path):
                self._fetch("+refs/tags/*:refs/tags/*", url=origin)
            branch = f"refs/heads/{pinned_branch(commit)}"
            # A clone reads every ref, so damage anywhere would fail the job.
            sound = is_whole() and self._git("rev-list", "--objects", "--quiet", "--all").ok
            if not (sound and self._git("update-ref", branch, commit).ok):
                raise _DamagedMirrorError
            self._git("symbolic-ref", "HEAD", branch)
            self.touch()

        try:
            self._repairing(work)
        except _DamagedMirrorError:
            raise HpcbuildError(
                f"the mirror {self.path} is incomplete", fix="Delete it, and try again."
            ) from None

    def obtain_without_history(self, commit: str) -> None:
        """Hold the files of `commit`, to look at. No job can clone such a mirror."""
        command = ("--git-dir", self.path, "fetch", "-q", "--depth=1", "--")
        try:
            self._repairing(lambda: self._remote(command, self.url, commit))
        except InputError:
            self.obtain(commit)  # Not every server hands out a commit by itself.

    def touch(self) -> None:
        """Mark the mirror as used now. Pruning goes by this time."""
        with contextlib.suppress(OSError):
            os.utime(self.path)
            files.make_private(self.path)  # Up to 0.1 mirrors were open.

    def names(self, commit: str) -> list[str]:
        """Return the paths of the files in `commit`, without those of its submodules."""
        return self._git("ls-tree", "-r", "-z", "--name-only", commit).stdout.split("\0")[:-1]

    def read(self, commit: str, path: str) -> str | None:
        answer = self._git("cat-file", "blob", f"{commit}:{path}")
        if not answer.ok:
            return None
        return answer.stdout.encode("utf-8", "surrogateescape").decode("utf-8-sig", "replace")

    def export(self, commit: str, tar: Path) -> None:
        """What GitHub's download of `commit` holds."""
        self._git(
            "-c", "core.autocrlf=false", "archive", "--format=tar", "--prefix=top/", "-o", str(tar), commit
        )

    def _declared(self, commit: str) -> Iterator[tuple[str, str, str, str]]:
        """The name, path, URL and pinned commit of each submodule."""
        listing = self._git("config", "-z", "--blob", f"{commit}:.gitmodules", "--list").stdout
        for name, path, url in submodules_in(listing):
            link = self._git("ls-tree", commit, "--", path).stdout.split()
            if url and link[:1] == ["160000"]:
                yield name, path, url, link[2]

    def obtain_submodules(self, commit: str, checkout: Path | None = None) -> tuple[Submodule, ...]:
        """Mirror them at every depth. A `checkout` that already holds them saves the network."""
        mirrors: dict[str, Mirror] = {}
        seen: set[tuple[str, str]] = set()

        def walk(parent: Mirror, parent_url: str, commit: str, checkout: Path | None, depth: int) -> None:
            for name, path, declared, pin in parent._declared(commit):
                url = resolve_relative(declared, parent_url)
                is_odd = "=" in name or has_control_characters(name + url)
                if (
                    depth > MAX_NESTING
                    or is_odd
                    or (is_local(url) and not is_local(parent_url) and not checkout)
                ):
                    raise InputError(
                        f"'{name}' ({without_credentials(url)}) is nested too deep, oddly named, or a local path",
                        fix="Clone the source yourself, and give its folder to --source.",
                    )
                if (name, pin) in seen:
                    continue
                seen.add((name, pin))
                # The job redirects submodules by name, so those with one name share a mirror.
                mirror = mirrors.setdefault(name, Mirror(self._folder, url, self._network))
                nearby = checkout / path if checkout and (checkout / path / ".git").exists() else None
                mirror.obtain(pin, (str(nearby), url) if nearby else (url,))
                walk(mirror, url, pin, nearby, depth + 1)

        upstream = run_git("-C", checkout, "config", "remote.origin.url").stdout.strip() if checkout else ""
        walk(self, upstream or self.url, commit, checkout, 1)
        return tuple(Submodule(name=name, mirror=str(mirror.path)) for name, mirror in mirrors.items())


def checkout_top(folder: Path) -> Path | None:
    """The top of the git checkout that tracks `folder`, if one does."""
    top = run_git("-C", folder, "rev-parse", "--show-toplevel").stdout.rstrip("\n")
    tracked = top and run_git("-C", folder, "ls-tree", "HEAD").stdout
    return Path(top) if tracked else None


def head(checkout: Path) -> str:
    return run_git("-C", checkout, "rev-parse", "HEAD").stdout.strip()


def has_changes(checkout: Path) -> bool:
    """Return whether a tracked file or a submodule differs from HEAD."""
    options = ("--porcelain", "--untracked-files=no", "--ignore-submodules=untracked")
    status = run_git("--no-optional-locks", "-C", checkout, "status", *options)
    return not status.ok or bool(status.stdout)


def tracked_files(checkout: Path) -> list[str]:
    listing = run_git("-C", checkout, "ls-files", "-z", "--recurse-submodules")
    return listing.stdout.split("\0")[:-1]


def is_partial(checkout: Path) -> bool:
    """Return whether it is a partial clone, which cannot hand over the history that it never fetched."""
    return run_git("-C", checkout, "config", "--get-regexp", r"^remote\..*\.promisor$").ok


def is_bare(folder: Path) -> bool:
    return os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects")


def clone_options(submodules: tuple[Submodule, ...]) -> list[str]:
    """Settings for one command that send every submodule to its mirror. No git config is changed."""
    redirects = [f"submodule.{each.name}.url={Path(each.mirror).as_uri()}" for each in submodules]
    return ["protocol.file.allow=always", *redirects]
