"""Where hpcbuild keeps its own files, and where it looks for sites, recipes and templates."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from orchestrator.errors import InputError
from orchestrator.text import has_control_characters

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the data inside the package; a checkout holds it beside the package.
SHIPPED = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
# Where a centre keeps its own: in the env that it installed hpcbuild into, or for the whole machine.
STAFF_FOLDERS = (Path(sys.prefix, "etc/hpcbuild"), Path("/etc/hpcbuild"))
# Quoting cannot help with these. Slurm drops a backslash, search paths split at a colon, Lmod passes a
# double quote on unescaped, and setuptools expands {name}, and torch writes $ into ninja files as it is.
_UNUSABLE = r'[\\:"{}$]'


@dataclass(frozen=True)
class Home:
    state: Path
    """Small records that must last: runs, known envs, schedules."""
    cache: Path
    """Probe results. Safe to delete."""
    large: Path
    """The store, mirrors, tools and the compiler cache."""
    config: tuple[Path, ...]
    """Folders with `site-configs/`, `recipes/`, `fixes/` and `templates/`; the first match wins."""
    pinned: bool = False
    """HPCBUILD_HOME is set, so a site file cannot move anything."""
    is_large_moved: bool = False
    """`large` is a folder such as $WORK, in which the user has folders too."""

    @classmethod
    def from_environment(cls) -> Home:
        folders = filter(None, os.environ.get("HPCBUILD_PATH", "").split(os.pathsep))
        published = [Path(os.path.abspath(os.path.expanduser(folder))) for folder in folders]
        of_staff = filter(os.path.isdir, STAFF_FOLDERS)
        config = (platformdirs.user_config_path("hpcbuild"), *published, *of_staff, SHIPPED)
        if os.environ.get("HPCBUILD_HOME"):
            root = Path(os.path.abspath(os.path.expanduser(os.environ["HPCBUILD_HOME"])))
            return cls(root, root / "cache", root, (root / "config", *config), pinned=True)
        return cls(
            platformdirs.user_state_path("hpcbuild"),
            platformdirs.user_cache_path("hpcbuild"),
            platformdirs.user_data_path("hpcbuild"),
            config,
        )

    def with_large_files_in(self, folder: Path | None) -> Home:
        return self if folder is None or self.pinned else replace(self, large=folder, is_large_moved=True)

    def keep_private(self, with_store: bool = False) -> None:
        """Close the folders that hold the user's sources, builds and records to everybody else.

        Toolkits stay as the umask has them, since the libraries in a group's env load from there. Only the site
        can tell that the store is not a shared one.
        """
        if os.path.isdir(self.runs):  # Each new run closes its own folder.
            _close(self.runs, self.state)
        for name in ("secrets", "from-locks", "envs", "sync", "schedules", "local-jobs"):
            _close(self.state / name, self.state)
        for name in ("mirrors", "snapshots", "extensions", "tools/wheels", "tools/overlays"):
            _close(self.large / name, self.large)
        _close(self.compiler_cache, self.large)
        if with_store:
            _close(self.store, self.large)
        _close(self.cache, self.state if self.pinned else self.cache)

    @property
    def secrets(self) -> Path:
        return self.state / "secrets"

    @property
    def from_locks(self) -> Path:
        """The recipes, patches and fixes of the locks that were replayed."""
        return self.state / "from-locks"

    @property
    def runs(self) -> Path:
        return self.state / "runs"

    @property
    def store(self) -> Path:
        return self.large / "store"

    @property
    def mirrors(self) -> Path:
        return self.large / "mirrors"

    @property
    def snapshots(self) -> Path:
        return self.large / "snapshots"

    @property
    def tools(self) -> Path:
        return self.large / "tools"

    @property
    def compiler_cache(self) -> Path:
        """A cache evicts what it finds, so a `ccache` that may be the user's is left alone."""
        if self.is_large_moved and not (self.large / "ccache/measurements").is_dir():
            return self.large / "hpcbuild-compiler-cache"
        return self.large / "ccache"


def _close(folder: Path, top: Path) -> None:
    with contextlib.suppress(OSError):  # Whatever writes there will say what is wrong.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if top.name == "hpcbuild":  # Elsewhere, a folder that was there before may be the user's own.
            folder.chmod(folder.stat().st_mode & 0o7700)


def active_env() -> str | None:
    return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")


def require_usable_in_jobs(path: Path, what: str) -> None:
    odd = re.search(_UNUSABLE, str(path))
    if odd or has_control_characters(str(path)):
        raise InputError(
            f"{what} {str(path)!r} holds {repr(odd[0]) if odd else 'a control character'}, which jobs cannot use",
            fix="Choose a folder without it.",
        )
