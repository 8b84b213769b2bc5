"""A package index in a folder, whose pages give upload times."""

import html
import shutil

from tests.beds.machine import sh
from tests.beds.researcher import site_packages
from tests.faults.envs import wheel

FOR_NUMPY_1 = b"\0numpy.core.multiarray\0_ARRAY_API\0"
FOR_NUMPY_2 = b"\0numpy._core._multiarray_umath\0numpy.core._multiarray_umath\0_ARRAY_API\0"


class DatedIndex:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.variables = {"PIP_CONFIG_FILE": "/dev/null", "PIP_INDEX_URL": folder.as_uri()}
        self.variables["PIP_FIND_LINKS"] = str(folder / "nothing")
        (folder / "nothing").mkdir()

    def wheel(self, name, version, day, code="", requires=(), members=None, tag=None):
        module = name.replace("-", "_")
        if code is not None:
            members = {f"{module}.py": f"VERSION = {str(version)!r}\n{code}", **(members or {})}
        path = wheel(self._place(name), module, version, members, requires)
        if tag:
            path = path.rename(path.with_name(path.name.replace("py3-none-any", tag)))
        return self._list(path, day)

    def sdist(self, folder, version, day):
        stem = self._place(folder.name) / f"{folder.name}-{version}"
        shutil.make_archive(stem, "gztar", folder.parent, folder.name)
        return self._list(stem.with_name(f"{stem.name}.tar.gz"), day)

    def offer(self, real_wheel):
        place = self._place(real_wheel.name.partition("-")[0].lower())
        self._list(place / shutil.copy(real_wheel, place), None)

    def _place(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def _list(self, path, day):
        time = f' data-upload-time="{day}T12:00:00Z"' if day else ""
        with open(path.with_name("index.html"), "a") as page:
            page.write(f'<a href="{html.escape(path.name)}"{time}>{path.name}</a>\n')
        return path


def versions(prepared):
    assert not prepared.errors
    return {node.name: node.version for node in prepared.plan.graph.change}


def said(prepared, level):
    return "\n".join(finding.found for finding in prepared.findings if finding.level == level)


def put(user, *wheels):
    """Install wheels as another tool would."""
    for path in wheels:
        shutil.unpack_archive(path, site_packages(user.env), "zip")


def commit(folder, day, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = [
        "env",
        f"GIT_COMMITTER_DATE={day}T12:00",
        "git",
        "-c",
        "user.name=T",
        "-c",
        "user.email=t@example.invalid",
    ]
    sh(*git, "-C", folder, "init", "-q")
    sh(*git, "-C", folder, "add", "-A")
    sh(*git, "-C", folder, "commit", "-qm", "Change")
