"""The text of direct_url.json (PEP 610), from which `pip freeze` tells where a package came from."""

from __future__ import annotations

import json
from pathlib import Path

from orchestrator.payload.base import files
from orchestrator.secrecy import public_text


def of_commit(url: str, commit: str, ref: str | None, subdirectory: str) -> str:
    details = {"vcs": "git", "commit_id": commit}
    if ref:
        details["requested_revision"] = ref
    return _text(url, "vcs_info", details, subdirectory)


def of_folder(folder: Path, subdirectory: str) -> str:
    return _text(str(folder), "dir_info", {}, subdirectory)


def of_archive(origin: str, archive: Path, subdirectory: str) -> str:
    checksum = files.sha256(archive)
    details = {"hash": f"sha256={checksum}", "hashes": {"sha256": checksum}}
    return _text(origin, "archive_info", details, subdirectory)


def _text(origin: str, kind: str, details: object, subdirectory: str) -> str:
    record = {"url": as_url(origin), kind: details}
    if subdirectory:
        record["subdirectory"] = subdirectory
    return json.dumps(record, sort_keys=True)


def as_url(origin: str) -> str:
    """Return a path, a URL or git's `user@host:path` as a URL without secrets."""
    if origin.startswith("/"):
        return Path(origin).as_uri()
    if "://" not in origin:
        host, _, path = origin.partition(":")
        origin = f"ssh://{host}/{path.lstrip('/')}"
    return public_text(origin).partition("#")[0]
