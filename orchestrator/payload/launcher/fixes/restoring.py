"""Declaring again the names that a library has dropped: only those that the compiler has missed."""

from __future__ import annotations

import os
import re

from ...records.fixes import Fix
from .compiler_errors import CompilerError
from .sources import Sources, read

_NOT_A_TEMPLATE = re.compile(r"'?(\w+)'? is not a template")


def lines_for(sources: Sources, fix: Fix, error: CompilerError) -> str:
    """Return the guarded declaration of the name that `error` is about, or nothing."""
    unknown_template = _NOT_A_TEMPLATE.match(error.message)
    written = unknown_template[1] if unknown_template else error.undeclared
    for name, declaration in fix.restores.items():
        namespace, _, last = name.rpartition("::")
        if written != name and not (written == last and _is_used_whole(sources, namespace)):
            continue
        own = sources.definitions(last, sources.read_by_compile)
        if own.is_macro or namespace in own.namespaces:
            return ""
        guard = "HPCBUILD_RESTORED_" + name.replace("::", "_")
        if any(f"#define {guard}" in read(path).splitlines() for path in _before(sources, error)):
            return ""
        condition = f" && ({fix.condition})" if fix.condition else ""
        return f"#if !defined({guard}){condition}\n#define {guard}\n{declaration.rstrip()}\n#endif\n"
    return ""


def _before(sources: Sources, error: CompilerError) -> list[str]:
    """Return the files in which an earlier round may have put the declaration for this error."""
    files = [sources.source]
    if error.file and os.path.realpath(error.file) in sources.read_by_compile:
        files.append(error.file)
    return files


def _is_used_whole(sources: Sources, namespace: str) -> bool:
    """Return whether a file of the compile has `using namespace` for it."""
    for path in sources.read_by_compile:
        words = " ".join(token.text for token in sources[path].code if token.text != "::")
        if f"using namespace {namespace} ;" in words:
            return True
    return False
