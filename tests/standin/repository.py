"""Make the stand-in's git repositories. Needs only git and the standard library, so benchmarks can use it."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Optional

SOURCES = Path(__file__).resolve().parent


class Revision(NamedTuple):
    era: str
    version: str
    tag: Optional[str] = None
    knows_cuda_13: bool = False


HISTORY = (
    Revision("A", "1.6", tag="v1.6"),
    Revision("B", "1.7"),
    Revision("C", "1.7"),
    Revision("D", "2.0", tag="v2.0"),
    Revision("D", "2.0", knows_cuda_13=True),
    Revision("E", "2.0", knows_cuda_13=True),
)
ONLY_LIGHT = ("samples/*.cpp", "benchmarks/*.cpp", "bindings/torch/tinycudann/native.py")
GIT_CONFIG = """\
[user]
name = Stand-in
email = stand-in@example.invalid
[protocol "file"]
allow = always
# Tests hand the folder to the cluster's user and go on committing.
[safe]
directory = *
"""


@dataclass(frozen=True)
class StandIn:
    folder: Path

    @property
    def url(self) -> str:
        return self.url_of("tiny-cuda-nn")

    @property
    def work(self) -> Path:
        """A recursive checkout of master. Builds write into their checkout, so build in a copy."""
        return self.folder / "work"

    def url_of(self, repository: str) -> str:
        return (self.folder / "origin" / repository).as_uri()

    def head(self) -> str:
        return self.git("rev-parse", "HEAD")

    def commit(self, files: dict[str, str], message: str = "Change some files") -> str:
        """Write `files` (path in the checkout -> text), commit them, push, and return the commit."""
        _write(self.work, files)
        self.git("add", "--force", "--", *files)
        self.git("commit", "--allow-empty", "-m", message)
        self.git("push", "origin", "master")
        return self.head()

    def git(self, *words: str, cwd: Optional[Path] = None) -> str:
        """Run git in the checkout, whatever the caller's own git settings are."""
        home = str(self.folder / "git-home")
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env.update(HOME=home, XDG_CONFIG_HOME=home, GIT_CONFIG_NOSYSTEM="1")
        done = subprocess.run(["git", *words], cwd=cwd or self.work, env=env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"git {' '.join(words)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout.strip()


def create(folder: Path, era: str = "E", weight: int = 0, libraries: Optional[Path] = None) -> StandIn:
    """The history up to `era`. A weight adds two .cu files, each that many seconds per architecture.

    `libraries` is an include folder with fmt and nlohmann's JSON. With it, era E is the full stand-in.
    """
    if era not in {revision.era for revision in HISTORY}:
        raise ValueError(f"the eras are A to E, not {era!r}")
    standin = StandIn(Path(folder).resolve())
    _write(standin.folder, {"git-home/.gitconfig": GIT_CONFIG})
    _publish_submodules(standin, libraries)

    _start(standin, "tiny-cuda-nn", standin.work)
    for revision in HISTORY:
        if revision.era > era:
            break
        is_full = libraries is not None and revision.era == "E"
        _write(standin.work, project_files(revision, weight, is_full))
        if is_full:
            _make_full(standin, libraries)
        for name in ("cutlass", "fmt", "cmrc") if revision.era >= "D" else ("cutlass", "fmt"):
            _pin(standin, name, "master" if revision.era == "E" or name == "cmrc" else "master~1")
        standin.git("add", ".")
        standin.git("commit", "-m", f"Version {revision.version}, era {revision.era}")
        if revision.tag:
            standin.git("tag", revision.tag)
    standin.git("push", "--tags", "--set-upstream", "origin", "master")
    standin.git("submodule", "update", "--init", "--recursive")
    return standin


def _make_full(standin: StandIn, libraries: Path) -> None:
    standin.git("rm", "--force", *ONLY_LIGHT)
    _write(standin.work, _read(SOURCES / "full"))
    # Upstream keeps it in a folder named json.
    for name, text in _read(libraries / "nlohmann").items():
        _write(standin.work / "dependencies/json", {name: text.replace("<nlohmann/", "<json/")})


def project_files(revision: Revision, weight: int = 0, is_full: bool = False) -> dict[str, str]:
    """The top repository's files, with each `.in` file cut down to this revision."""
    switches = {revision.era, "full" if is_full else "light"}
    if revision.knows_cuda_13:
        switches.add("cuda13")
    if weight:
        switches.add("heavy")
    files = {}
    for name, text in _read(SOURCES / "project").items():
        if name.endswith(".in"):
            text = _select(text, switches)
            text = text.replace("@VERSION@", revision.version).replace("@WEIGHT@", str(weight))
            text = text.replace("@PROGRAM@", "cu" if is_full else "cpp")
        if text:
            files[name.removesuffix(".in")] = text
    return files


def _select(text: str, switches: set[str]) -> str:
    """`%% C D` keeps the lines after it only for those switches, until the next `%%` line."""
    kept, keeping = [], True
    for line in text.splitlines(keepends=True):
        if line.startswith("%%"):
            wanted = line.split()[1:]
            keeping = not wanted or not switches.isdisjoint(wanted)
        elif keeping:
            kept.append(line)
    return "".join(kept)


def _publish_submodules(standin: StandIn, libraries: Optional[Path]) -> None:
    """Each gets two commits, so that the pins can differ between eras."""
    for name in ("primes", "cutlass", "fmt", "cmrc"):
        draft = standin.folder / f"draft-{name}"
        _start(standin, name, draft)
        _write(draft, _read(SOURCES / "submodules" / name))
        if name == "cutlass":
            standin.git("submodule", "add", "../primes", "third_party/primes", cwd=draft)
        standin.git("add", ".", cwd=draft)
        standin.git("commit", "-m", "First release", cwd=draft)
        if name == "fmt" and libraries:
            shutil.copytree(libraries / "fmt", draft / "include/fmt", dirs_exist_ok=True)
            shutil.copyfile(SOURCES / "submodules/full-format.cc", draft / "src/format.cc")
            standin.git("add", ".", cwd=draft)
        standin.git("commit", "--allow-empty", "-m", "Second release", cwd=draft)
        standin.git("push", "origin", "master", cwd=draft)
        shutil.rmtree(draft)


def _start(standin: StandIn, repository: str, checkout: Path) -> None:
    init = ("init", "--template=", "--initial-branch=master")
    standin.git(*init, "--bare", f"origin/{repository}", cwd=standin.folder)
    standin.git(*init, str(checkout), cwd=standin.folder)
    standin.git("remote", "add", "origin", standin.url_of(repository), cwd=checkout)


def _pin(standin: StandIn, submodule: str, ref: str) -> None:
    path = f"dependencies/{submodule}"
    if not (standin.work / path).exists():
        standin.git("submodule", "add", standin.url_of(submodule), path)
    standin.git("checkout", "--detach", ref, cwd=standin.work / path)


def _read(folder: Path) -> dict[str, str]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
