"""Why a project does not start, and what the user can do."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.config.request import Request
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, error
from orchestrator.payload.records.starts import Failure, Starts
from orchestrator.planning.compatibility import release, short
from orchestrator.projects import import_names, names
from orchestrator.projects.listing import shown

_MOST_SHOWN = 8
_FOR_OWN_STACK = "For an env with the project's own Python and torch: "
# The last Python that had what old code still uses.
_LAST_PYTHONS = {
    "3.9": r"collections\.[A-Z]\w+|parser|symbol|formatter",
    "3.10": r"inspect\.(getargspec|formatargspec|ArgSpec)|asyncio\.coroutine|binhex",
    "3.11": r"imp|distutils(\..*)?|asyncore|asynchat|smtpd|pkgutil\.ImpImporter|configparser\.SafeConfigParser",
    "3.12": r"cgi|cgitb|imghdr|audioop|aifc|sunau|chunk|crypt|pipes|telnetlib|uu|lib2to3|sndhdr|nntplib",
}
_FOR_NUMPY_1 = re.compile(
    r"compiled using NumPy 1|_ARRAY_API not found|multiarray failed to|numpy.dtype size changed"
)
_CUDA_LIBRARY = re.compile(r"lib(?:cudart|cublas|cublasLt|nvrtc|nvJitLink|npp\w+)\.so\.(\d+)")
_TORCH_SYMBOL = re.compile(
    r"undefined symbol: _Z\w*?(3c10|2at|5torch|6caffe2)|libtorch_\w+\.so|operator torchvision::"
)


def is_for_numpy_1(failure: Failure) -> bool:
    return bool(_FOR_NUMPY_1.search(failure.error + failure.output))


def other_cuda(failure: Failure, env: EnvFacts) -> str:
    """Return the CUDA that a binary was built for, if that is not torch's."""
    library = _CUDA_LIBRARY.search(failure.error)
    if library and env.torch and env.torch.cuda and int(library[1]) != release(env.torch.cuda)[0]:
        return library[1]
    return ""


def last_python(failure: Failure) -> str:
    """Return the last Python that could run the code, if the env's is too new for it."""
    if "mutable default" in failure.error:  # Of a dataclass.
        return "3.10"
    for version, removed in _LAST_PYTHONS.items():
        if re.fullmatch(removed, failure.lacks):
            return version
    return ""


def is_about_torch(failure: Failure) -> bool:
    top = failure.lacks.partition(".")[0]
    lacks_a_name = "." in failure.lacks and (top == "torch" or names.follows_torch(top))
    return lacks_a_name or bool(_TORCH_SYMBOL.search(failure.error))


def refusal(
    starts: Starts,
    request: Request,
    env: EnvFacts,
    versions: Mapping[str, str],
    pins_other_stack: bool = False,
) -> Finding:
    """`versions` are those of the env as it would be. A project may pin another Python or torch than it has."""
    failures: dict[str, Failure] = {}
    for start in starts.blocking:
        for failure in start.failures:
            failures.setdefault(failure.lacks or failure.error, failure)
    scripts = ", ".join(start.entry.script for start in starts.blocking[:_MOST_SHOWN])
    lines, fixes = [f"{scripts} would not start:"], []
    for failure in list(failures.values())[:_MOST_SHOWN]:
        reason, fix = _explain(failure, request, env, versions)
        lines += filter(None, [str(failure), reason and f"  {reason}"])
        fixes.append(fix)
    if len(failures) > _MOST_SHOWN:
        lines.append(f"and {len(failures) - _MOST_SHOWN} more")
    is_in_a_package = any(failure.packages for failure in failures.values())
    if pins_other_stack and is_in_a_package and not any("--create" in fix for fix in fixes):
        fixes.insert(0, _FOR_OWN_STACK + _create_command(request))
    working = next((start.entry.script for start in starts.entries if not start.failures), None)
    other = f"If another script is all you need: --entry {shlex.quote(working)}. " if working else ""
    fixes.append(f"{other}--no-start-check installs without this proof.")
    return error("project-does-not-start", "\n".join(lines), "", "\n".join(dict.fromkeys(fixes)))


def _explain(
    failure: Failure, request: Request, env: EnvFacts, versions: Mapping[str, str]
) -> tuple[str, str]:
    """Return the reason in plain words, and the next step."""

    def release_of(name: str) -> str:
        return f"{name} {versions.get(name, '')}".strip()

    user = release_of(failure.packages[-1]) if failure.packages else "the project"
    python, torch = short(env.version), env.torch.version if env.torch else ""
    create = _FOR_OWN_STACK + _create_command(request)
    if cuda := other_cuda(failure, env):
        assert env.torch
        user = release_of(failure.packages[-1]) if failure.packages else failure.module
        reason = f"{user} is built for CUDA {cuda}, and the env's torch for CUDA {env.torch.cuda}"
        return (
            reason,
            f"Name its source or another wheel with --with, or use an env whose torch is for CUDA {cuda}.",
        )
    if last := last_python(failure):
        reason = f"{user} is too old for Python {python}: it needs {last} or earlier"
        return reason, f"For an env with that Python: {_create_command(request, '--python', last)}"
    if is_about_torch(failure):
        return (
            f"{user} is made for another torch than the env's {torch}, which hpcbuild never changes",
            f"{create}\nIf this is that env, name another torch with --torch VERSION.",
        )
    if is_for_numpy_1(failure) or failure.owner == "numpy":
        reason = f"{user} is made for another NumPy than {versions.get('numpy')}"
        if is_for_numpy_1(failure):
            reason += ": it needs numpy<2"
        return reason, create
    if failure.owner:
        reason = f"{user} is made for another release than {release_of(failure.owner)}"
        wanted = f"one that has {failure.lacks}" if failure.lacks else "another"
        return reason, f"Name {wanted}: --with {failure.owner}==VERSION"
    if failure.error.startswith(
        ("SyntaxError", "TabError", "TypeError: 'type'", "TypeError: unsupported operand")
    ):
        return (
            f"Python {python} cannot run this code",
            f"Correct it, if it is a slip. {create} --python VERSION",
        )
    return "", _next_step(failure, request)


def _next_step(failure: Failure, request: Request) -> str:
    if "libGL.so" in failure.error and "opencv-python" in failure.packages:
        return "This machine has no OpenGL. Put opencv-python-headless in the place of opencv-python."
    if "cannot open shared object" in failure.error:
        return "Load the module that gives that library, and run this again."
    top = failure.lacks.partition(".")[0]
    project = Path(str(request.project))
    if "." in failure.lacks and any((project / folder / top).exists() for folder in (".", "src")):
        return f"The project has no {failure.lacks}. If its README says to fetch or to generate that, do so first."
    if url := import_names.repository_of(top):
        return f"For {top} from its makers' repository, add: --with git+{url}"
    if failure.error.startswith("ModuleNotFoundError"):
        return f"Name the package or the repository that gives {failure.lacks}: --with WHAT. hpcbuild guesses none."
    return "Correct that line, or name another release of the package with --with."


def _create_command(request: Request, *more: str) -> str:
    project = Path(str(request.project))
    words = ["hpcbuild", "setup"]
    if host := os.environ.get("HPCBUILD_RELAY_HOST"):
        words = ["hpcbuild", "--host", host, "setup"]  # The user's own paths are on the laptop.
    else:
        if shown(project) != ".":
            words.append(shown(project))
        for file in request.requirements:
            words += ["-r", shown(Path(file))]
    given: dict[str, Sequence[str | None]] = {
        "--with": [] if host else (request.what, *request.also),
        "--extra": request.extras,
        "--skip": request.skip,
        "--entry": request.entries,
        "--arch": list(map(str, request.arch)),
        "--site": [request.site],
        "--account": [request.account],
        "--partition": [request.partition],
        "--as-of": [] if request.as_of_why else [request.as_of],
    }
    for option, values in given.items():
        for value in filter(None, values):
            words += [option, value]
    if not request.gpu_check:
        words.append("--no-gpu-check")
    name = re.sub(r"[^a-z0-9]+", "-", project.name.lower()).strip("-") or "paper"
    return shlex.join([*words, "--create", name if host else f"./{name}-env", *more])
