"""Reading the runs of hpcbuild 0.1, which had one package each. Their files are left as they are."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from orchestrator.payload.base import files

Json = Mapping[str, object]


def run_record(values: Json) -> Json:
    if "packages" in values or "entry" not in values:
        return values
    how = "store" if values.get("cached") else "built"
    package = {"name": values.get("package"), "version": "", "how": how, "entry": values["entry"]}
    return {**values, "packages": [package], "waits_for": values.get("twins", [])}


def installed(values: Json, folder: Path) -> Json:
    if "packages" in values:
        return values
    record = files.read_json_if_sound(folder / "run.json") or {}
    spec = files.read_json_if_sound(folder / "job.json") or {}
    how = "store" if record.get("cached") else "built"
    package = {
        **values,
        "name": values.get("package"),
        "how": how,
        "requested": True,
        "entry": record.get("entry"),
    }
    added = values.get("added")
    names = added if isinstance(added, list) else []
    dependencies = [{"name": name, "version": "", "how": "index", "requested": False} for name in names]
    run_time = spec.get("install_record", {}).get("run_time", [])
    return {"packages": [package, *dependencies], "run_time": run_time, "time": values.get("time")}
