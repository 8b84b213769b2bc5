"""Telling which declarations change a program although nothing uses them.

Each function takes a declaration's code, and its flattened head, in which @ stands for (...) and $ for <...>.
"""

from __future__ import annotations

import re

_WORD = re.compile(r"\w+")
_ATTRIBUTE_WITH_EFFECT = re.compile(
    r"(?:\(\(|\[\[\s*gnu::)[\w\s,]*?\b_*(?:constructor|destructor|used|global|constant|managed)_*\b"
)
_TEMPLATE_WITH_PARAMETERS = re.compile(r"\s*(?:template\s*<\s*>\s*)*template\s*<\s*[^>\s]")
# A list that is empty, or starts with a type and a name.
_PARAMETERS = re.compile(r"\w\((?:\)|\s*(?!new\b)[\w:]+(?:<[^()]*>)?[&*]*\s+[&*]*\w)")
_INLINE_MEMBER = re.compile(r"(?:constexpr\s+)?\b(?:static\s+inline|inline\s+static)\b[^;]*;")
# A variable of a built-in type, one of Python's C structs, or the number of a locale's facet.
_PLAIN_VARIABLE = re.compile(
    r"\s*(?:template\s*<[^<>]*>)?(?:\b(?:static|inline|const|unsigned|char|int|long|float|double|bool|u?int\d+_t|size_t"
    r"|PyMethodDef|PyType_Slot|PyType_Spec|std::locale::id|typename [\w<>]+::size_type)"
    r"\b|[\s*])+(?:\w+(?:<[^<>]*>)?::)*\w+\s*(?:\[\w*\])?\s*[=;]"
)
_CAST_OR_SIZE = re.compile(r"\bsizeof\b|\b\w+_cast<[^<>]*>")
_CALL = re.compile(r"[\w>)\]]\s*[({]|\bnew\b")
_NOTHING_TO_RUN = {"constexpr", "consteval", "concept", "using", "typedef"}
_CLASS = re.compile(r"(?:template ?\$ ?|requires .*?)*\b(?:class|struct|union|enum)\b")


def matters_unused(flat: str, code: str, has_body: bool) -> bool:
    """Return whether a declaration may put a symbol into the object, or run code when the library is loaded."""
    if _TEMPLATE_WITH_PARAMETERS.match(code):
        return False
    words = _specifiers(flat)
    if flat.startswith("template ") and not flat.startswith("template $"):
        return True  # An explicit instantiation.
    # A kernel must be in the host's text and the GPU's alike, even if only one of them names it.
    if "<<<" in code or _ATTRIBUTE_WITH_EFFECT.search(code.partition("{")[0]):
        return True
    if not words.isdisjoint(_NOTHING_TO_RUN):
        return False
    if _is_function(flat):
        is_private = not words.isdisjoint({"inline", "static"})
        if has_body:
            return not is_private
        # `static Registration registration(name);` only looks like a function.
        return is_private and not _PARAMETERS.search(code)
    if "extern" in words and "=" not in flat and not has_body:
        return False
    return _has_an_initializer_to_run(flat, code)


def starts_when_instantiated(flat: str, code: str) -> bool:
    """Return whether a template has a variable whose initializer runs if any code, even unused, instantiates it."""
    if _is_function(flat) or not _TEMPLATE_WITH_PARAMETERS.match(code):
        return False
    if "<" in flat.partition("=")[0]:  # A comparison among its parameters hides that it is a function.
        return False
    return _specifiers(flat).isdisjoint(_NOTHING_TO_RUN) and _has_an_initializer_to_run(flat, code)


def _specifiers(flat: str) -> set[str]:
    return set(_WORD.findall(flat.partition("=")[0].partition("@")[0]))


def _is_function(flat: str) -> bool:
    return "@" in flat.partition("=")[0]


def _has_an_initializer_to_run(flat: str, code: str) -> bool:
    """Return whether a variable, or a class's static member, may be initialized by a call."""
    if not _CLASS.match(flat):
        return not _is_plain(code)
    if "inline" not in code:
        return False
    for member in _INLINE_MEMBER.findall(code):
        start = re.split(r"[={]", member)[0]
        is_variable = "(" not in start and "operator" not in start
        if is_variable and "constexpr" not in start and not _is_plain(member):
            return True
    return False


def _is_plain(variable: str) -> bool:
    return bool(_PLAIN_VARIABLE.match(variable)) and not _CALL.search(_CAST_OR_SIZE.sub("", variable))
