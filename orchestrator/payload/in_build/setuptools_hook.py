"""A setuptools plug-in, on the path only while hpcbuild builds, that compiles everything at once.

The launcher bounds how many compilers run.
"""

from __future__ import annotations

import functools
import importlib
import multiprocessing
import multiprocessing.connection
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable

from ..launcher import flags, order, standards
from ..launcher.command import CompilerCommand
from ..records import events
from ..records.events import Events
from ..records.settings import Settings
from . import debug_info, missing_headers


def install(distribution: Any) -> None:
    from setuptools.command.build_ext import build_ext

    _note_project(distribution)
    if getattr(build_ext, "hpcbuild_hooked", False):
        return
    one_by_one = build_ext.build_extensions

    def build_extensions(command: Any) -> None:
        events.report(f"planned {sum(len(extension.sources) for extension in command.extensions)}")
        seconds = functools.partial(order.expected_seconds, _settings())
        if not _settings().plain:
            debug_info.lower_pythons(command.compiler)
        if hasattr(command, "use_ninja"):
            for extension in command.extensions:
                _note_unnamed_standards(extension)
        if not hasattr(command, "use_ninja"):  # Not torch's command.
            _compile_in_threads(command.compiler, seconds)
        elif not command.use_ninja:
            _compile_in_processes(command.compiler, seconds)
        else:
            _give_ninja_the_slowest_first(seconds)
            for extension in command.extensions:
                _make_includes_absolute(extension)
        if _independent(command, build_ext):
            _build_in_processes(command, seconds)
        else:
            one_by_one(command)

    finalize = build_ext.finalize_options

    def finalize_options(command: Any) -> None:
        finalize(command)
        if getattr(command, "use_ninja", False) and _is_ninja_lent() and _differs_under_ninja(command):
            command.use_ninja = False

    build_ext.build_extensions = build_extensions
    build_ext.finalize_options = finalize_options
    build_ext.hpcbuild_hooked = True


def _settings() -> Settings:
    return Settings.read(str(Path(__file__).parents[3]))


def _note_project(distribution: Any) -> None:
    """Note what setup() was given, once setuptools has read the project's other files too."""
    settings = _settings()
    run_commands = distribution.run_commands

    def noting() -> None:
        extensions = distribution.ext_modules or []
        sources = [source for extension in extensions for source in getattr(extension, "sources", [])]
        if extensions and distribution.metadata.name in (None, "UNKNOWN"):
            # Two scripts without a name would otherwise replace each other in the env.
            distribution.metadata.name = _name_after(extensions[0])
        absent = []
        if not settings.may_compile:  # In a job, to list a folder would make it an input of the build.
            for extension in extensions:
                absent += missing_headers.absent_folders(settings, extension, distribution.include_dirs or [])
        project = Events(
            lacks_include_folder=bool(absent),
            has_extensions=bool(extensions or distribution.libraries),
            setup_requires=[str(each) for each in distribution.setup_requires or []],
            extension_sources=[os.path.abspath(source) for source in sources],
        )
        events.note(settings.log, project)
        run_commands()

    distribution.run_commands = noting


def _name_after(extension: Any) -> str:
    stem = str(getattr(extension, "name", "")).rpartition(".")[2]
    return f"{stem}-extension".replace("/", "-").lstrip("_-")


def _note_unnamed_standards(extension: Any) -> None:
    for source in map(str, extension.sources):
        given = extension.extra_compile_args or []
        if isinstance(given, dict):
            given = given.get("nvcc" if source.endswith(".cu") else "cxx") or []
        if not any(str(word).lstrip("-").startswith("std") for word in given):
            standards.note_left_to_torch(_settings(), source)


def _is_ninja_lent() -> bool:
    """Return whether ninja is from the build's overlay, so that pip would have built without it."""
    overlay = Path(shutil.which("ninja") or "/").resolve().parent.parent
    return str(overlay / "lib") in _settings().import_folders


def _differs_under_ninja(command: Any) -> bool:
    """torch's ninja files compile C as C++, and take a `$` in a flag for a variable."""
    for extension in command.extensions or []:
        flags_given = str([extension.define_macros, extension.extra_compile_args, extension.include_dirs])
        if "$" in flags_given or any(str(source).endswith(".c") for source in extension.sources):
            # Only with ninja can torch link device code.
            return not any("nvcc_dlink" in each.extra_compile_args for each in command.extensions)
    return False


def _make_includes_absolute(extension: Any) -> None:
    """ninja runs the compilers in the build folder, where a path relative to setup.py leads nowhere."""
    given = extension.extra_compile_args
    if isinstance(given, dict):
        extension.extra_compile_args = {name: _absolute(name, words or []) for name, words in given.items()}
    elif given:
        extension.extra_compile_args = _absolute("nvcc", given)
    extension.include_dirs = [os.path.abspath(folder) for folder in extension.include_dirs]


def _absolute(compiler: str, words: list[Any]) -> list[str]:
    driver = "g++" if compiler == "cxx" else "nvcc"
    return flags.with_absolute_includes(CompilerCommand.parse(driver, [driver, *map(str, words)])).words


def _give_ninja_the_slowest_first(seconds: Callable[[str], float]) -> None:
    """ninja starts files in the order of its build file. The order in which they are linked stays."""
    helpers: Any = sys.modules.get("torch.utils.cpp_extension")
    compile_objects = getattr(helpers, "_write_ninja_file_and_compile_objects", None)
    if compile_objects is None:
        return

    def in_order(*arguments: Any, **options: Any) -> Any:
        if options.get("sources") and options.get("objects"):
            pairs = sorted(zip(options["sources"], options["objects"]), key=lambda pair: -seconds(pair[0]))
            options["sources"], options["objects"] = map(list, zip(*pairs))
        return compile_objects(*arguments, **options)

    helpers._write_ninja_file_and_compile_objects = in_order


def _compile_in_threads(compiler: Any, seconds: Callable[[str], float]) -> None:
    compile_all = compiler.compile

    def compile_each(sources: list[str], *arguments: Any, **options: Any) -> list[str]:
        with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or 1)) as pool:
            slowest_first = sorted(sources, key=lambda source: -seconds(str(source)))
            started = {
                each: pool.submit(compile_all, [each], *arguments, **options) for each in slowest_first
            }
            try:
                return [name for source in sources for name in started[source].result()]
            finally:
                for compiling in started.values():
                    compiling.cancel()

    # A package that has replaced the compiler's methods may keep state between calls.
    if not {"compile", "_compile"} & set(vars(compiler)):
        compiler.compile = compile_each


def _compile_in_processes(compiler: Any, seconds: Callable[[str], float]) -> None:
    """Without ninja, torch changes the compiler object for each file. So threads cannot share it."""
    compile_all, compile_one = compiler.compile, compiler._compile
    if "compile" in vars(compiler) or getattr(compile_one, "__module__", None) != "torch.utils.cpp_extension":
        return  # The package has replaced these methods, and may keep state between calls.
    compile_error = importlib.import_module("distutils.errors").CompileError

    def compile_or_exit(*arguments: Any) -> None:
        try:
            compile_one(*arguments)
        except compile_error as error:
            sys.exit(f"error: {error}")

    def compile_each(*arguments: Any, **options: Any) -> Any:
        if compiler._compile is not compile_one:
            return compile_all(*arguments, **options)
        calls: list[tuple[Any, ...]] = []
        compiler._compile = lambda *call: calls.append(call)
        try:
            objects = compile_all(*arguments, **options)
        finally:
            compiler._compile = compile_one
        calls.sort(key=lambda call: -seconds(str(call[1])))
        if not _run_in_processes(compile_or_exit, calls):
            raise compile_error("Error compiling objects for extension")
        return objects

    compiler.compile = compile_each


def _independent(command: Any, stock: Any) -> bool:
    """Whether the extensions can be built apart: the usual way, and none linking to another."""
    if len(command.extensions) < 2 or os.environ.get("HPCBUILD_PARALLEL_EXTENSIONS") != "1":
        return False
    names = [extension.name.rpartition(".")[2] for extension in command.extensions]
    linked = " ".join(
        str(word)
        for extension in command.extensions
        for word in [*extension.extra_objects, *extension.extra_link_args]
    )
    libraries = {library for extension in command.extensions for library in extension.libraries}
    needed = any(name in linked or name in libraries or name[3:] in libraries for name in names)
    return type(command).build_extension is stock.build_extension and not needed


def _build_in_processes(command: Any, seconds: Callable[[str], float]) -> None:
    def build(index: int) -> None:
        # Deep enough that the objects of sources like ../../src/a.cu stay apart too.
        command.build_temp = os.path.join(command.build_temp, f"extension{index}", "a", "b", "c")
        extension = command.extensions[index]
        with command._filter_build_errors(extension):
            command.build_extension(extension)

    command.check_extensions_list(command.extensions)
    slowest = [max(map(seconds, map(str, each.sources)), default=0.0) for each in command.extensions]
    indexes = sorted(range(len(slowest)), key=lambda index: -slowest[index])
    if not _run_in_processes(build, [(index,) for index in indexes]):
        raise RuntimeError("Error compiling objects for extension")


def _run_in_processes(function: Callable[..., None], calls: list[tuple[Any, ...]]) -> bool:
    """Make each call in a process of its own, in order, until one fails. Return whether all succeeded."""
    sys.stdout.flush()
    fork = multiprocessing.get_context("fork")
    waiting = list(calls)
    running: list[Any] = []
    has_failed = False
    while running or (waiting and not has_failed):
        while waiting and not has_failed and len(running) < int(os.environ.get("MAX_JOBS") or 1):
            running.append(fork.Process(target=function, args=waiting.pop(0)))
            running[-1].start()
        ended = multiprocessing.connection.wait([builder.sentinel for builder in running])
        for builder in [builder for builder in running if builder.sentinel in ended]:
            builder.join()
            running.remove(builder)
            has_failed = has_failed or builder.exitcode != 0
    return not has_failed
