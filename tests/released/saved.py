"""A user whose files a release wrote: how those files are saved without their paths, and laid out again."""

import hashlib
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import installer
import pyproject_hooks

from tests.beds.machine import PROJECT, SYSTEM_PYTHON, require, sh
from tests.beds.researcher import Researcher, site_packages

RELEASES = ("5c3a19f", "4786544")
BUILD_TOOLS = ("pip", "setuptools", "wheel", "packaging", "ninja")
ENVS = ("env", "lab", "broken", "unrecorded", "waiting", "retrying")
# From the second release on: an env that `setup` filled, and one with an editable install.
PROJECT_ENVS = ("project", "editable")
# Runs with no outcome yet. A plain `status` or `sync` moves all of them on, so a test asks for those it wants.
UNFINISHED = ("unrecorded", "waiting", "retrying")

_CRONTAB = """#!/bin/sh
table=$(dirname "$0")/../crontab.txt
case $1 in
-l) cat "$table" 2>/dev/null || { echo "no crontab for $(id -un)" >&2; exit 1; } ;;
-) cat >"$table" ;;
*) exit 2 ;;
esac
"""
_NO_SLURM = '#!/bin/sh\necho "$0: there is no Slurm here" >&2\nexit 1\n'


class Release:
    """The saved files of one release."""

    def __init__(self, commit):
        self.commit = commit
        self.folder = Path(__file__).with_name(commit)
        self.shipped = self.folder / "shipped"

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    @property
    def runs(self):
        return self.read("facts.json")["runs"]

    def edition(self, number):
        """Return the checksums of the first env's files while it held that edition."""
        return self.read("facts.json")["editions"][str(number)]


class User(Researcher):
    """Runs the hpcbuild in `checkout`, with a crontab of their own and no Slurm or package index."""

    def __init__(self, folder, release, checkout=PROJECT):
        super().__init__(folder)
        self.release = release
        self.write("bin/crontab", _CRONTAB, 0o755)
        for program in ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "scrontab", "sinfo", "squeue"):
            self.write(f"bin/{program}", _NO_SLURM, 0o755)
        self.variables.update(
            HOME=str(folder),
            PATH=f"{folder}/bin:{os.environ['PATH']}",
            PYTHONPATH=str(checkout),
            PIP_NO_INDEX="1",
            PIP_FIND_LINKS=str(folder / "wheels"),
        )
        self.places = {
            "@ROOT@": str(folder),
            "@CHECKOUT@": str(checkout),
            "@PYTHON@": sys.executable,
            "@BUILD-TOOLS@": (site_packages(self.env) / "shared.pth").read_text().strip(),
            "@CUDA@": _toolkit_folder(),
            "@CCACHE@": shutil.which("ccache") or str(folder / "no-ccache"),
        }
        # The release names some files after a digest of a path, so those names move with the folder.
        origin = f"file://{folder}/tinykernel"
        self.places["@MIRROR@"] = _digest(origin)[:10]
        for name in (*ENVS, *PROJECT_ENVS):
            python = str(folder / name / "bin/python")
            wish = _digest([python, f"git+{origin}", None])
            self.places[f"@ID-OF-{name.upper()}@"] = _digest(str(folder / name))[:16]
            self.places[f"@SYNC-OF-{name.upper()}@"] = wish[:16]

    def with_placeholders(self, text):
        for placeholder, value in sorted(self.places.items(), key=lambda pair: -len(pair[1])):
            text = text.replace(value, placeholder)
        return re.sub(rf'(?<=[" ]){re.escape(os.uname().nodename)}(?=["\n])', "@HOST@", text)

    def with_places(self, text):
        for placeholder, value in {**self.places, "@HOST@": os.uname().nodename}.items():
            text = text.replace(placeholder, value)
        return text

    def installed_files(self, env="env"):
        """Return a checksum of each file that was installed into an env, the same in whatever folder it lies."""
        found = {}
        for path in sorted((self.folder / env).glob("lib/*/site-packages/**/*")):
            if path.name == "shared.pth" or "__pycache__" in path.parts:
                continue
            name = str(path.relative_to(self.folder / env))
            if path.is_dir():
                found[name] = "folder"
            else:
                found[name] = hashlib.sha256(converted(path, self.with_placeholders)).hexdigest()
        return found

    def help(self, command):
        """Return a command's subcommands, and for each of its flags whether it takes a value."""
        options, _, commands = self.run(*command.split(), "--help").stdout.partition("\nCommands:")
        flags = {}
        for names, value in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)( \S+)?", options, re.MULTILINE):
            flags.update(dict.fromkeys(names.split(", "), bool(value)))
        return {"commands": re.findall(r"^  (\w[\w-]*)", commands, re.MULTILINE), "flags": flags}


def converted(path, convert):
    """Return a file's bytes, passed through `convert` if they are text."""
    data = path.read_bytes()
    try:
        return data if b"\0" in data else convert(data.decode()).encode()
    except UnicodeDecodeError:
        return data


def toolchain():
    """Return what decides whether this machine can load the saved wheels, and would build the same ones."""
    python = "import sysconfig; print(sysconfig.get_config_var('SOABI'))"
    return {
        "python": sh(SYSTEM_PYTHON, "-c", python).strip(),
        "nvcc": re.search(r"V(\d[\d.]+)", sh(require("nvcc"), "--version"))[1],
        "gcc": sh("g++", "-dumpfullversion").strip(),
        "glibc": os.confstr("CS_GNU_LIBC_VERSION").split()[1],
    }


def lay_out(user, unfinished=(), projects=False):
    """Give `user` the saved files, with those of the UNFINISHED runs that are named, and perhaps the projects."""
    release = user.release
    facts = release.read("facts.json")
    for name in (*ENVS[1:], *PROJECT_ENVS):
        user.new_env(name)
    for name in facts["empty_folders"] + (facts["empty_folders_of_projects"] if projects else []):
        (user.folder / user.with_places(name)).mkdir(parents=True, exist_ok=True)
    for top in ("user", "projects") if projects else ("user",):
        for path in filter(Path.is_file, (release.folder / top).rglob("*")):
            target = user.folder / user.with_places(str(path.relative_to(release.folder / top)))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(converted(path, user.with_places))
            shutil.copymode(path, target)
    for name in set(UNFINISHED) - set(unfinished):
        shutil.rmtree(user.home / "runs" / facts["runs"][name])
    for run in user.home.glob("runs/[!.]*"):
        _add_payload(release, run)
    origin = user.folder / "tinykernel"
    sh("git", "init", "-b", "main", origin)
    history = release.folder / "origin.gitbundle"
    sh("git", "-C", origin, "fetch", "--update-head-ok", history, "refs/heads/*:refs/heads/*")
    sh("git", "-C", origin, "reset", "--hard")


def _add_payload(release, run):
    """The first release's payload is a folder. Later ones are zip files, saved without others' libraries."""
    if (release.folder / "payload.tar.gz").exists():
        sh("tar", "--no-same-owner", "-xf", release.folder / "payload.tar.gz", "-C", run)
        return
    with zipfile.ZipFile(shutil.copy(release.folder / "payload.zip", run / "payload"), "a") as payload:
        for library in (installer, pyproject_hooks):
            folder = Path(library.__file__).parent
            for path in folder.rglob("*.py"):
                payload.write(path, f"libraries/{path.relative_to(folder.parent)}")


def write_wheel(folder, name, version="1.0"):
    """Write a wheel that holds one empty module."""
    info = f"{name}-{version}.dist-info"
    members = {
        f"{name}.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in [*members, f"{info}/RECORD"])
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for member, text in members.items():
            wheel.writestr(zipfile.ZipInfo(member), text)


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _toolkit_folder():
    """Ask nvcc, since the one on PATH may be a script that calls it."""
    steps = sh("sh", "-c", "nvcc --dryrun -c nothing.cu 2>&1")
    return str(Path(re.search(r"_HERE_=(.*)", steps)[1]).resolve().parent)
