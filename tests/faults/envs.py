"""Small real envs, and wheels to put into them."""

import sys
import zipfile

from orchestrator.payload.install import changes
from orchestrator.payload.records.spec import InstallRecord, Layout
from tests.beds.machine import SYSTEM_PYTHON, sh
from tests.beds.researcher import site_packages


class Env:
    def __init__(self, prefix):
        self.prefix, self.site_packages, self.python = prefix, site_packages(prefix), prefix / "bin/python"
        self.layout = Layout(str(prefix), str(self.site_packages), str(self.python))


def new_env(prefix):
    sh(SYSTEM_PYTHON, "-m", "venv", "--without-pip", prefix)
    return Env(prefix)


def wheel(folder, name, version, members, requires=(), scripts=None):
    """In `members`, DATA/ and INFO/ stand for the wheel's .data and .dist-info folders."""
    stem = f"{name}-{version}"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    members = {
        "INFO/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        "INFO/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **({"INFO/entry_points.txt": f"[console_scripts]\n{scripts}\n"} if scripts else {}),
        **members,
    }
    folders = {"INFO/": f"{stem}.dist-info/", "DATA/": f"{stem}.data/"}
    members = {folders.get(n[:5], n[:5]) + n[5:]: content for n, content in members.items()}
    record = f"{stem}.dist-info/RECORD"
    members[record] = "".join(f"{each},,\n" for each in [*members, record])
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(zipfile.ZipInfo(member), content)
    return path


def put(env, path, *dependencies):
    """Install `path` as the one requested package, and return what became of each wheel."""
    requested = changes.IncomingWheel(path, InstallRecord(key=path.name), requested=True, replaces=True)
    return changes.install(env.layout, [requested, *map(changes.IncomingWheel, dependencies)])


def put_all(env, paths):
    """Install `paths` as requested packages, in one change."""
    requested = [
        changes.IncomingWheel(path, InstallRecord(key=path.name), True, replaces=True) for path in paths
    ]
    return changes.install(env.layout, requested)


def pip(layout, *words):
    return sh(sys.executable, "-m", "pip", "--python", layout.python, "--disable-pip-version-check", *words)


def two_versions(folder, modules=2):
    """An old wheel, a new one that adds, changes and drops files everywhere, and its dependency."""
    wheels = []
    for version in (1, 2):
        members = {
            "demo/__init__.py": f"def main():\n    print({version})\n",
            f"demo/only_in_{version}/table.bin": bytes([version]) * 20_000,
            f"DATA/data/share/demo{version}/notes.txt": f"version {version}",
            **{f"demo_{n + version}.py": f"VERSION = {version}\n" for n in range(modules)},
        }
        needs = ["helper"] * (version - 1)
        wheels.append(wheel(folder, "demo", version, members, needs, scripts="demo = demo:main"))
    return *wheels, wheel(folder, "helper", 1, {"helper.py": ""})


def many_packages(folder, version, count=3):
    """The wheels of a paper. They share a namespace, and each version adds one and moves a file to another."""
    wheels = []
    for number in range(count + version - 1):
        members = {f"paper/part{number}.py": f"VERSION = {version}\n"}
        if number == version - 1:
            members["paper/moving.py"] = f"OWNER = {number}\n"
        wheels.append(wheel(folder, f"part{number}", version, members))
    return wheels
