"""Adding a header where it means what it means everywhere else.

That is among a file's opening directives: before any code, any #pragma that could change a layout or a linkage, and
any macro that could rename something in the header. A header of the package qualifies only if every
file includes it there.
"""

from __future__ import annotations

import os

from .sources import Sources
from .tokens import Change, Directive, SourceFile

_HARMLESS_PRAGMAS = ("once", "message", "warning", "nv_diag_suppress", "diag_suppress", "diagnostic")


def with_lines_for(sources: Sources, needing: str, lines: str) -> dict[str, str]:
    """Return the new text of the file that gets `lines`, so that the file `needing` sees them."""
    is_own = needing in sources.read_by_compile
    path = needing if is_own and _is_included_plainly(sources, needing) else sources.source
    if path.endswith(".c"):
        return {}
    file = sources[path]
    if path.endswith(".h"):
        lines = f"#ifdef __cplusplus\n{lines}#endif\n"
    addition = lines.replace("\n", file.line_end)
    opening = _opening_directives(sources, path)
    place = _place(file, opening, after_includes=path == needing)
    if addition in file.text[: max([place, *(directive.end for directive in opening)]) + len(addition)]:
        return {}
    return {path: file.changed([Change(place, place, addition)])}


def _place(file: SourceFile, opening: list[Directive], after_includes: bool) -> int:
    """Return where the last unconditional #include ends, or else where the first begins.

    A #define before it may configure a header. With no #include, the header used to come from an earlier file.
    """
    place = len(file.text) - len(file.text.lstrip("\ufeff"))
    if _has_include_guard(file):
        place = file.directives[1].end
        opening = [directive for directive in opening if directive.start >= place]
    depth, unconditional = 0, place
    for directive in opening:
        depth += directive.keyword.startswith("if") - (directive.keyword == "endif")
        if directive.header and not after_includes:
            return unconditional
        if depth < 0 or file.text[directive.end - 1] != "\n":
            break
        if depth == 0:
            unconditional = directive.end
        if directive.header or directive.words == ["once"]:
            place = unconditional
    return place


def _has_include_guard(file: SourceFile) -> bool:
    if len(file.directives) < 3 or (file.code and file.code[0].start < file.directives[1].start):
        return False
    test, definition = file.directives[:2]
    if not (test.keyword.startswith("if") and definition.keyword == "define" and definition.words):
        return False
    depth = 0
    for directive in file.directives:
        depth += directive.keyword.startswith("if") - (directive.keyword == "endif")
        if depth == 0:
            is_last = directive is file.directives[-1] and not (
                file.code and file.code[-1].end > directive.start
            )
            return is_last and definition.words[0] in test.words
    return False


def _opening_directives(sources: Sources, path: str) -> list[Directive]:
    file, opening = sources[path], []
    for directive in file.directives:
        if file.code and directive.start > file.code[0].start:
            break
        if directive.keyword == "pragma" and set(directive.words[:2]).isdisjoint(_HARMLESS_PRAGMAS):
            break
        # The library's own names are in lower case, and the macros that configure it are not.
        if directive.keyword == "define" and directive.words and directive.words[0][0].islower():
            break
        if any(_leaves_a_state(sources, each, {path}) for each in sources.named(directive.header)):
            break
        opening.append(directive)
    return opening


def _leaves_a_state(sources: Sources, path: str, visited: set[str]) -> bool:
    """Return whether a brace or a #pragma of this header is still in force after it."""
    if path in visited:
        return False
    visited.add(path)
    file = sources[path]
    pushed, is_packed = 0, False
    for directive in file.directives:
        words = directive.words
        if directive.keyword == "pragma":
            pushed += ("push" in words or "push_options" in words) - (
                "pop" in words or "pop_options" in words
            )
            if words[:1] == ["pack"]:
                is_packed = "pop" not in words and words != ["pack", "(", ")"]
        for included in sources.named(directive.header):
            if _leaves_a_state(sources, included, visited):
                return True
    return file.leaves_a_scope_open or is_packed or pushed > 0


def _is_included_plainly(sources: Sources, path: str) -> bool:
    """Return whether each #include of this file, and of those that include it, is an opening directive."""
    waiting, seen = [path], {path}
    while waiting:
        included = waiting.pop()
        for includer in sources.mentioning(os.path.basename(included)):
            for directive in sources[includer].directives:
                if included not in sources.named(directive.header):
                    continue
                if directive not in _opening_directives(sources, includer):
                    return False
                if includer not in seen:
                    seen.add(includer)
                    waiting.append(includer)
    return True
