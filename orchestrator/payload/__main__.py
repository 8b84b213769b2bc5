"""`python PAYLOAD COMMAND ...`, where PAYLOAD is a folder or a zip file with this package's contents."""

import gc
import importlib
import os
import sys
import types


def _libraries(place: str, step: str) -> str:
    """Return the folder from which the packed libraries are imported."""
    if sys.version_info >= (3, 9) or step not in ("ask", "wheel") or os.path.isdir(place):
        return os.path.join(place, "libraries")
    # pyproject_hooks runs one of its own files, which older Pythons cannot find below the top of a zip file.
    import atexit
    import shutil
    import tempfile
    import zipfile

    folder = tempfile.mkdtemp(prefix="hpcbuild-libraries-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(place) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if name.startswith("libraries/")])
    return os.path.join(folder, "libraries")


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Imports and records make many objects, and keep them.
    place = os.path.dirname(os.path.abspath(__file__))
    # As a package, and off sys.path, these modules can shadow nothing in the user's env.
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != place]
    package = types.ModuleType("hpcbuild_payload")
    package.__path__ = [place]
    sys.modules[package.__name__] = package
    # The launcher starts once for each compiled file, so it skips the other steps' imports.
    modules = {
        "launch": "launcher.main",
        "shortcuts": "launcher.shortcuts.main",
        "lean": "launcher.shortcuts.lean.trimming",
        "question": "launcher.questions",
        "watch": "watch.main",
        "trial": "steps.trial",
        "first-use": "steps.first_use",
        "describe": "base.environment",
        "pip": "in_pip.main",
        "exercise": "check.exercising",
        "starts": "check.starts.main",
    }
    if modules.get(sys.argv[1], "").startswith("launcher."):
        calls = importlib.import_module(f"{package.__name__}.base.watcher_calls")
        calls.tell_watcher(calls.IS_OWN)
    if sys.argv[1] not in modules:
        sys.path.insert(0, _libraries(place, sys.argv[1]))
    module = importlib.import_module(f"{package.__name__}.{modules.get(sys.argv[1], 'steps.main')}")
    gc.freeze()  # Or else Python goes through all that the imports made, several times, as it ends.
    sys.exit(module.main(sys.argv[1:]))
