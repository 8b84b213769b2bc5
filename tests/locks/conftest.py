import hashlib
import io
import os
import sys
import tarfile
import zipfile

import pytest

from orchestrator.locks.contents import record_hash
from tests.beds.machine import sh
from tests.sources import servers


def wheel(folder, name, version, members=None, requires=()):
    """A wheel whose RECORD has hashes. Its one module tells its version."""
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    members = {
        **(members or {f"{name}.py": f"VERSION = '{version}'\n"}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    rows = [
        f"{member},{record_hash(hashlib.sha256(text.encode()).hexdigest())},{len(text)}\n"
        for member, text in members.items()
    ]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"])
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for member, text in members.items():
            archive.writestr(zipfile.ZipInfo(member), text)
    return folder / f"{name}-{version}-py3-none-any.whl"


def setup_py(name, version="1", more=""):
    return f"import os, setuptools\nsetuptools.setup(name='{name}', version='{version}', py_modules=['{name}'], {more})"


class PackageIndex:
    """A package index and git repositories, on one local server."""

    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.address = f"http://{server.address}"
        self.variables = {"PIP_INDEX_URL": f"{self.address}/simple", "PIP_CONFIG_FILE": os.devnull}
        self.variables["PIP_EXTRA_INDEX_URL"] = ""

    def release(self, name, version, members=None, requires=()):
        return self._listed(wheel(self.folder / "simple" / name, name, version, members, requires))

    def source_release(self, name, version):
        files = {
            "setup.py": setup_py(name, version),
            f"{name}.py": f"VERSION = '{version}'\n",
        }
        path = self.folder / "simple" / name / f"{name}-{version}.tar.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path, "w:gz") as archive:
            for member, text in files.items():
                entry = tarfile.TarInfo(f"{name}-{version}/{member}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        return self._listed(path)

    def _listed(self, path):
        links = [
            f'<a href="{file.name}#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}">{file.name}</a>'
            for file in sorted(path.parent.glob("*-*"))
        ]
        (path.parent / "index.html").write_text("\n".join(links))
        return path

    def pip_install(self, env, *words):
        command = [sys.executable, "-m", "pip", "--python", env / "bin/python", "install", "--no-cache-dir"]
        sh(*command, "--disable-pip-version-check", *words, env={**os.environ, **self.variables})

    def serve(self, *people):
        for person in people:
            person.variables.update(self.variables)


@pytest.fixture
def index(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (tmp_path / "served").mkdir()
    with servers.serving(tmp_path / "served", tmp_path / "server-home") as server:
        yield PackageIndex(tmp_path / "served", server)
