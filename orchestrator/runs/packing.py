"""The payload as one zip file. Homes have file quotas, and hpcbuild may be upgraded while a job queues."""

from __future__ import annotations

import importlib.util
import zipfile
from pathlib import Path

from orchestrator import payload
from orchestrator.env import Env
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts
from orchestrator.payload.base import files

_LIBRARIES = ("installer", "pyproject_hooks")
# Python cannot cache byte code for a zip file, and a job starts the payload a dozen times.
_ADD_BYTE_CODE = """
import importlib.util, marshal, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "a", zipfile.ZIP_DEFLATED) as archive:
    for name in archive.namelist():
        if name.endswith(".py") and name != "__main__.py":
            code = marshal.dumps(compile(archive.read(name), "payload/" + name, "exec"))
            unchecked = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
            archive.writestr(name + "c", unchecked + code)
"""


def packed_payload(home: Home, env: EnvFacts) -> Path:
    """Return the zip file for the env's Python. It is made once for each revision of hpcbuild."""
    modules = _modules()
    contents = files.digest([(name, files.sha256(path)) for name, path in modules.items()])
    packed = home.cache / "payloads" / f"{env.abi}-{contents[:16]}.zip"
    if not zipfile.is_zipfile(packed):
        with files.replacing(packed) as draft:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                for name, path in modules.items():
                    archive.write(path, name)
            # Without the byte code it still works, only more slowly.
            Env.of(env).seeing(draft.parent).run_python(
                ["-I", "-S", "-c", _ADD_BYTE_CODE, draft], timeout=120
            )
    return packed


def _modules() -> dict[str, Path]:
    """Return the files to pack, by their names in the zip file."""
    folders = {Path(payload.__file__).parent: ""}
    for library in _LIBRARIES:
        found = importlib.util.find_spec(library)
        assert found and found.origin
        folders[Path(found.origin).parent] = f"libraries/{library}"
    return {
        str(Path(place, path.relative_to(folder))): path
        for folder, place in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".py", ".yaml", ".c")
    }
