"""Getting a node-local folder ready to compile in."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from ..base import claims, environment, files, startup_hook, typed_json
from ..records import devices, events, fixes
from ..records.events import Events
from ..records.job import Job
from ..records.places import with_parents
from ..records.settings import Settings
from ..records.spec import BuildSpec, Limits, PackageSpec, Tools
from ..watch import fast_calls
from . import costs, governor, toolkit
from .allocation import Capacity, capacity_of_job
from .needs import stage_needs

_ENV_FOLDERS = ("bin", "lib", "lib64", "include", "share", "etc", "conda-meta")
# These do not go through the launcher, so on the login node they are refused by name.
_OTHER_COMPILERS = ("cargo", "rustc", "go", "gfortran", "clang", "clang++")


def event_logs(job: Job, package: PackageSpec) -> list[Path]:
    """Return the package's event logs: one for each job that compiled a part of it."""
    return sorted(job.folder.glob(f"*.{package.number}.events"))


def prepare(job: Job, package: PackageSpec, work: Path, may_compile: bool) -> int:
    """Set up the toolkit, the launcher and the Python hooks. Returns how many compilers may run."""
    spec, build = job.spec, package.build
    assert build
    limits = typed_json.read_if_sound(job.folder / "limits.json", Limits)
    most = limits.max_compiles if limits else None
    capacity = capacity_of_job(spec.memory_per_compile, spec.memory, os.environ, most)
    (work / "tmp").mkdir()
    log = _start_log(package, work)
    payload = startup_hook.install(work / "hook", job.folder / "payload", "in_build.startup", str(work))
    _register_setuptools_hook(work / "hook")
    toolkit.write_wrapper(work / "bin/watched", startup_hook.command_line(str(work), "watch"))
    typed_json.write(work / fixes.FILE, fixes.Fixes(spec.fixes))
    typed_json.write(work / devices.FILE, devices.Devices(build.devices))
    if spec.tools:
        toolkit.assemble(work, spec.tools)
        if may_compile:
            fast_calls.build(str(work), payload, spec.tools.cc)
    if not may_compile:
        refused = _OTHER_COMPILERS if spec.tools else (*_OTHER_COMPILERS, "gcc", "g++", "cc", "c++", "nvcc")
        noting = f"echo {shlex.quote(Events(ran_compiler=True).as_line())} >>{shlex.quote(log)}"
        for name in refused:
            toolkit.write_script(work / "bin" / name, f"{noting}\nexit 1")
    shared = stage_needs(job, build, work)
    settings = _settings(job, build, work, log, capacity, may_compile)
    settings.protected.extend(shared)
    _with_helpers(settings, job, package).write()
    if may_compile:
        governor.start(settings.slot_name, capacity)
        events.report(f"began {time.time():.0f}")
    return capacity.slots


def _with_helpers(settings: Settings, job: Job, package: PackageSpec) -> Settings:
    folder, is_helper = job.folder / claims.FOLDER, "HPCBUILD_HELPER" in os.environ
    if job.spec.helpers is None or not (is_helper or folder.is_dir()):
        return settings
    return settings._replace(
        claims=f"{folder}/{package.number}-", is_helper=is_helper, patience=job.spec.helpers.patience
    )


def _start_log(package: PackageSpec, work: Path) -> str:
    progress = os.environ.get("HPCBUILD_PROGRESS")
    log = Path(progress).with_suffix(f".{package.number}.events") if progress else work / "events"
    log.write_bytes(b"")
    events.note(str(log), Events(started=[time.time()]))
    return str(log)


def _settings(
    job: Job, build: BuildSpec, work: Path, log: str, capacity: Capacity, may_compile: bool
) -> Settings:
    spec, torch = job.spec, environment.torch_build()
    tools = spec.tools or Tools("", "", "", [], [], 0)
    compilers = {name: value for name, value in spec.expected.items() if name != "torch"}
    default_include_dirs = _default_include_dirs(tools.cxx) if tools.cxx else []
    overlay = [os.path.realpath(f"{build.overlay}/lib")] if build.overlay else []
    sites = [folder for folder in map(os.path.realpath, sys.path) if _holds_installed_packages(folder)]
    protected = [os.path.join(spec.layout.prefix, name) for name in _ENV_FOLDERS]
    now = job.surroundings(build)
    scratch = [os.path.dirname(work), os.environ["TMPDIR"]]
    return Settings(
        work=str(work),
        log=log,
        payload=str(job.folder / "payload"),
        may_compile=may_compile,
        nvcc=tools.nvcc,
        cxx=tools.cxx,
        targets=build.targets or [str(arch) for arch in build.provenance.archs],
        torch_standard=tools.torch_standard,
        torch_folder=torch.folder if torch else None,
        slots=capacity.slots,
        threads=capacity.threads,
        # All builds of one job share the slots.
        slot_name=f"hpcbuild-{files.digest([str(job.folder), os.environ.get('HPCBUILD_PROGRESS')])[:16]}",
        plain=build.plain_compile,
        seconds=costs.earlier_seconds(spec, build),
        links=_link_env(work / "env", torch.folder if torch else None),
        default_include_dirs=default_include_dirs,
        toolchain_folders=[
            os.path.realpath(folder)
            for folder in (*tools.include_dirs, *tools.library_dirs, sysconfig.get_path("include"))
        ],
        import_folders=[str(work / "staged/lib"), *overlay, spec.layout.site_packages, *sites],
        protected=[folder for folder in protected if os.path.isdir(folder) and not os.path.islink(folder)],
        toolchain_identity=files.digest([compilers, os.uname().machine]),
        torch_identity=torch.identity if torch else "",
        prefix=spec.layout.prefix,
        python_path=[str(work / "staged/lib"), *overlay, *now.import_folders()],
        overlay=os.path.realpath(build.overlay) if build.overlay else "",
        own_folders=[*scratch, str(job.folder), os.path.realpath(job.folder)],
        aliases=_aliases([*sys.path, sys.prefix, build.overlay, os.environ.get("HOME")]),
        extras=build.checkout.extras,
        withheld=now.withheld(),
        cache_folder=spec.ccache_dir,
        cache_bytes=spec.ccache_size << 20,
        run=spec.run,
        force=build.force,
    )


def _aliases(folders: list[str | None]) -> dict[str, str]:
    """Return the real path of each folder that is reached through a link."""
    aliases = {}
    for folder in with_parents(os.path.abspath(each) for each in folders if each):
        # The watcher replaces the outermost link first.
        link = os.path.join(os.path.realpath(os.path.dirname(folder)), os.path.basename(folder))
        if os.path.islink(link):
            aliases[link] = os.path.realpath(link)
    return aliases


def _holds_installed_packages(folder: str) -> bool:
    return any(place.endswith(".dist-info") for _, place in environment.distributions(folder).values())


def _default_include_dirs(cxx: str) -> list[str]:
    """Return the folders that the compiler searches by itself. /usr/local is the user's, not the compiler's."""
    bare = {name: value for name, value in os.environ.items() if not name.endswith(("CPATH", "INCLUDE_PATH"))}
    command = [cxx, "-E", "-v", "-x", "c++", os.devnull]
    said = subprocess.run(command, capture_output=True, env={**bare, "LC_ALL": "C"}).stderr
    folders = re.findall(r"^ (/.*)$", os.fsdecode(said).partition("search starts here")[2], re.MULTILINE)
    return [os.path.normpath(folder) for folder in folders if folder != "/usr/local/include"]


def _link_env(folder: Path, torch: str | None) -> dict[str, str]:
    places = {
        "torch": torch,
        "site-packages": sysconfig.get_path("platlib"),
        "python": sysconfig.get_path("include"),
        "prefix": sys.prefix if sys.prefix != "/usr" else None,
    }
    folder.mkdir()
    links = {}
    for name, place in places.items():
        if place:
            (folder / name).symlink_to(place)
            links[place] = str(folder / name)
    return links


def _register_setuptools_hook(folder: Path) -> None:
    metadata = folder / "hpcbuild_hook-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: hpcbuild-hook\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[setuptools.finalize_distribution_options]\n"
        f"hpcbuild = {startup_hook.PACKAGE}.in_build.setuptools_hook:install\n"
        f"hpcbuild-sources = {startup_hook.PACKAGE}.in_build.missing_sources:install\n"
        f"hpcbuild-gpus = {startup_hook.PACKAGE}.in_build.planned_gpus:note_setup\n"
    )
