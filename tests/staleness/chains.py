"""Seeds: one change each, after which hpcbuild's install must equal a fresh build by pip.

Seeds come in chains. A chain has one project and one store, and each seed starts from the state that the one
before it left. So a seed costs one submit, and the store holds many near misses.
"""

import hashlib
import json
import os
import random
import re
import shutil
import sys
import zipfile
from typing import NamedTuple

from tests.beds.machine import SYSTEM_PYTHON, made_once, sh
from tests.beds.researcher import NO_GPU, site_packages
from tests.staleness.parts import BACKEND, PARTS, STATIC_PROGRAM

CHAIN_LENGTH = 20
_VALUES = ("0", "1", "2")  # Few, so that earlier states come back. Each has the same size.
_INSIDE = ("inside.txt", "table.csv", "reference.out")
_LISTED = ("a.txt", "b.npy", "c.out", "d.o")


class Outcome(NamedTuple):
    seed: int
    parts: list[str]
    change: str
    verdict: str
    """`stale`, `rebuilt` or `reused`; or, for a build that changed nothing, `needless` or `escaped`."""
    detail: str


def run_seeds(user, seeds):
    """Yield the outcome of each seed of a range within one chain."""
    chain = seeds[0] // CHAIN_LENGTH
    project = Project(user, parts_of(chain))
    for earlier in range(chain * CHAIN_LENGTH, seeds[0]):
        project.change(earlier)
    project.submit()
    before = project.fresh_build()
    assert project.installed() == before, f"pip gives {before}, the first build {project.installed()}"
    for seed in seeds:
        change = project.change(seed)
        is_reused, said = project.submit()
        fresh, installed = project.fresh_build(), project.installed()
        detail = " ".join(
            line.strip() for line in said.splitlines() if re.search("changed|not all that", line)
        )
        if installed != fresh:
            verdict, detail = "stale", f"pip gives {fresh}, hpcbuild {installed}"
        elif is_reused:
            verdict = "reused"
        elif fresh != before:
            verdict = "rebuilt"
        elif "will not be reused" in said:
            verdict = "escaped"
        else:
            verdict = "needless"
        before = fresh
        yield Outcome(seed, project.parts, change, verdict, detail)


def parts_of(chain):
    """The first chains have one part each. Later ones have a second beside it."""
    names = list(PARTS)
    first = names[chain % len(names)]
    if chain < len(names):
        return [first]
    return [first, random.Random(chain).choice([name for name in names if name != first])]


class Project:
    def __init__(self, user, parts):
        self.user, self.parts = user, parts
        self.source = user.folder / "project"
        folders = [user.folder / "early", user.folder / "late", "/usr/bin", "/bin"]
        user.variables.update(
            PATH=":".join(map(str, folders)),
            CPATH=f"{user.folder}/headers/early:{user.folder}/headers/late",
            PKG_CONFIG_PATH=f"{user.folder}/library/0",
            CMAKE_PREFIX_PATH=f"{user.folder}/library/0",
        )
        user.write("early/.keep", "")
        user.write("headers/late/searched.h", "#define SEARCHED 0\n")
        for value in _VALUES:
            user.write(f"library/{value}/library.pc", f"Name: library\nDescription: x\nVersion: {value}\n")
            user.write(f"library/{value}/LibraryConfig.cmake", f"set(LIBRARY {value})\n")
        user.write("project/p/__init__.py", "")
        user.write("project/commands", "".join(map(self._add_part, parts)))
        if "setuptools" not in parts:
            table = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
            user.write("project/pyproject.toml", table)
            user.write("project/backend.py", BACKEND)

    def _add_part(self, name):
        """Write the part's files and its inputs, and return its line of commands."""
        user, outside = self.user, self.user.folder / "outside" / name
        files = [f"{name}.part/{file}" for file in _INSIDE]
        files += [f"{outside}/outside.txt", f"{outside}/current/linked.txt"]
        folders = [f"{name}.part/listed", f"{outside}/listed"]

        def filled(text):
            text = text.replace("@FILES@", " ".join(files)).replace("@FOLDERS@", " ".join(folders))
            return text.replace("@OUTSIDE@", str(outside))

        for value in _VALUES:
            user.write(outside / value / "linked.txt", value)
        (outside / "current").symlink_to("0")
        for file in files:
            user.write(self.source / file, "0")
        for folder in folders:
            user.write(self.source / folder / "first.h", "")
        user.write(f"late/{name}-tool", "#!/bin/sh\necho 0\n", 0o755)
        for file, text in PARTS[name].files.items():
            user.write(self.source / file, filled(text))
        if name == "static":
            shutil.copy(_static_program(), outside)
        if name == "meson":
            start = f"import sys\nsys.path.insert(0, '{_meson()}')\nfrom mesonbuild import mesonmain\n"
            user.write("late/meson", f"#!{SYSTEM_PYTHON}\n{start}sys.exit(mesonmain.main())\n", 0o755)
        return filled(f"{PARTS[name].command}\n").lstrip("\n")

    def change(self, seed):
        """Change one thing, and return what."""
        chance = random.Random(seed)
        name = chance.choice(self.parts)
        inside, outside = f"project/{name}.part", f"outside/{name}"
        script = "#!/bin/sh\necho {}\n"
        changes = [
            *(lambda file=file: self._file(chance, f"{inside}/{file}") for file in _INSIDE),
            lambda: self._file(chance, f"{outside}/outside.txt"),
            lambda: self._link(chance, f"{outside}/current"),
            lambda: self._name(f"{inside}/listed/{chance.choice(_LISTED)}"),
            lambda: self._name(f"{outside}/listed/{chance.choice(_LISTED)}"),
            lambda: self._variable(chance, f"SETTING_OF_{name.upper()}"),
            lambda: self._file(chance, f"late/{name}-tool", script, may_vanish=False),
            lambda: self._file(chance, f"early/{name}-tool", script),
        ]
        if PARTS[name].compiles:
            changes += [
                lambda: self._file(chance, "headers/late/searched.h", "#define SEARCHED {}\n", False),
                lambda: self._file(chance, "headers/early/searched.h", "#define SEARCHED {}\n"),
                lambda: self._file(chance, "headers/late/optional.h", "#define OPTIONAL {}\n"),
                lambda: self._variable(chance, "CFLAGS", "-DFLAG={}"),
            ]
        if name in ("cmake", "meson"):
            variable = "CMAKE_PREFIX_PATH" if name == "cmake" else "PKG_CONFIG_PATH"
            changes.append(
                lambda: self._variable(chance, variable, f"{self.user.folder}/library/{{}}", False)
            )
        irrelevant = [
            lambda: self._variable(chance, "UNRELATED"),
            lambda: self._variable(chance, "SSH_TTY", "/dev/pts/{}"),
            lambda: self._name(f"project/slurm-{seed}.out"),
            lambda: self._file(chance, "project/train.log"),
            lambda: self._file(chance, "early/unrelated", script),
            lambda: self._file(chance, f"{outside}/unrelated.txt"),
            self._build_in_place,
        ]
        if chance.random() < 0.25:
            return f"irrelevant: {chance.choice(irrelevant)()}"
        return chance.choice(changes)()

    def _file(self, chance, name, template="{}", may_vanish=True):
        """Write, edit or delete a file. An edit keeps its size and time, as `cp -p` can."""
        path = self.user.folder / name
        then = path.stat() if path.exists() else None
        if then and may_vanish and chance.random() < 0.3:
            path.unlink()
            return f"{name} vanishes"
        old = path.read_text() if then else None
        text = chance.choice([text for text in map(template.format, _VALUES) if text != old])
        self.user.write(name, text, 0o755 if text.startswith("#!") else 0o644)
        if not then:
            return f"{name} appears"
        os.utime(path, ns=(then.st_atime_ns, then.st_mtime_ns))
        return f"{name} is edited"

    def _name(self, name):
        path = self.user.folder / name
        if path.exists():
            path.unlink()
            return f"{name} vanishes"
        path.touch()
        return f"{name} appears"

    def _link(self, chance, name):
        path = self.user.folder / name
        target = chance.choice([value for value in _VALUES if value != os.readlink(path)])
        path.unlink()
        path.symlink_to(target)
        return f"{name} leads elsewhere"

    def _variable(self, chance, name, template="{}", may_vanish=True):
        old = self.user.variables.pop(name, None)
        if old and may_vanish and chance.random() < 0.3:
            return f"{name} is unset"
        values = [value for value in map(template.format, _VALUES) if value != old]
        self.user.variables[name] = chance.choice(values)
        return f"{name} is set"

    def _build_in_place(self):
        """Leave what a build by hand leaves. Later changes make it old."""
        if "setuptools" in self.parts:
            self._run(self.user.env / "bin/python", "setup.py", "build_ext", "--inplace", cwd=self.source)
        if "make" in self.parts:
            self._run(*PARTS["make"].command.split(), cwd=self.source)
        return "a build by hand"

    def _run(self, *command, **options):
        done = self.user.shell(*command, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    def submit(self):
        """Return whether the store served, and what was said."""
        done = self.user.run("submit", self.source, *NO_GPU, "--json")
        return json.loads(done.stdout)["cached"], done.stderr

    def installed(self):
        folder = site_packages(self.user.env) / "p"
        return {path.name: _meaning(path.read_bytes()) for path in folder.iterdir() if path.is_file()}

    def fresh_build(self):
        """Return the package's files as pip builds them from a clean copy of the source."""
        fresh = self.user.folder / "fresh"
        shutil.rmtree(fresh, ignore_errors=True)
        leftovers = shutil.ignore_patterns("build", "*.egg-info", "*.so", "n.o")
        shutil.copytree(self.source, fresh / "source", ignore=leftovers)
        options = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir", "--use-pep517"]
        self._run(self.user.env / "bin/python", "-m", "pip", "wheel", *options, "./source", cwd=fresh)
        with zipfile.ZipFile(next(fresh.glob("*.whl"))) as wheel:
            names = [name for name in wheel.namelist() if name.startswith("p/")]
            return {name.removeprefix("p/"): _meaning(wheel.read(name)) for name in names}


def _meaning(content):
    """Binaries hold the paths of their builds, so only their answers are compared."""
    if content.startswith(b"\x7fELF"):
        return re.search(rb"<answer [^>]*>", content)[0]
    return content


def _static_program():
    def make(folder):
        folder.mkdir()
        sh("gcc", "-static", "-x", "c", "-", "-o", folder / "static-program", input=STATIC_PROGRAM)

    name = f"static-program-{hashlib.sha256(STATIC_PROGRAM.encode()).hexdigest()[:8]}"
    return made_once(name, make) / "static-program"


def _meson():
    return made_once(
        "meson", lambda folder: sh(sys.executable, "-m", "pip", "install", "-t", folder, "meson")
    )
