"""Telling from an operator's or a specialization's head which types it is for."""

from __future__ import annotations

import re

_WORD = re.compile(r"\w+")
_OPERATOR = re.compile(r"\boperator\b\s*(?P<symbol>[^\w\s(]*)\s*")
_LITERAL_OPERATOR = re.compile(r"\boperator\s+(_\w+)")
_TEMPLATE = re.compile(r"\s*\btemplate\s*<")
_TYPE_PARAMETER = re.compile(r"\s*(?:class|typename)[\s.]+(\w+)\s*")
_CONVERSION = re.compile(r"operator\s+(?:const\s+)?(\w+)\s*(?:const\s*)?&*\s*\(")
# With these, a conversion makes no object of a class unasked.
_NO_CLASS_UNASKED = re.compile(r"\bexplicit\s|enable_if_t<std::is_integral<\w+>::value,")
_INHERITS_CONSTRUCTORS = re.compile(r"\busing\b[^=;]*;")
_BRACKET_OR_COMMA = re.compile(r"[<>()\[\]{},]")
# Such as `const c10::List<T>& values`, once what it has in brackets is gone.
_PLAIN_TYPE = re.compile(
    r"\s*(?:const\s+)?(?:struct\s+|class\s+|enum\s+)?(?:::)?(?P<name>\w+(?:::\w+)*)\s*(?:<>)?"
    r"\s*(?:const\b)?[\s&*]*\w*\s*"
)


def _listed(code: str, opening: int) -> list[str]:
    """Return the items of the list whose bracket is at `opening`, with inner brackets emptied."""
    items, depth, position = [""], 0, opening + 1
    for mark in _BRACKET_OR_COMMA.finditer(code, position):
        if depth == 0:
            items[-1] += code[position : mark.start()]
        position = mark.end()
        if mark[0] in ">)]}":
            if depth == 0:
                return items
            depth -= 1
        if depth == 0 and mark[0] == ",":
            items.append("")
        elif depth == 0:
            items[-1] += mark[0]
        if mark[0] in "<([{":
            depth += 1
    return []


def operator_symbol(head: str) -> str:
    found = _OPERATOR.search(head)
    return found["symbol"] if found else ""


def literal_suffix(head: str) -> str:
    """Return the `_a` of the operator that makes `"name"_a`, or nothing for another operator."""
    found = _LITERAL_OPERATOR.search(head)
    return found[1] if found else ""


def operands(head: str) -> list[list[str]]:
    """Return the qualified name of each operand's type, where that is plain to see."""
    found = _OPERATOR.search(head)
    if not found or not found["symbol"] or not head.startswith("(", found.end()):
        return []
    parameters = _listed(head, found.end())
    if found["symbol"].endswith("=") and found["symbol"] not in ("==", "!=", "<=", ">="):
        parameters = parameters[:1]  # On the right of +=, a list in braces can make any class.
    # nullptr converts to any pointer.
    return _type_names([parameter for parameter in parameters if "*" not in parameter], head)


def specialized_for(head: str, names: list[str]) -> list[list[str]]:
    """Return the qualified name of each type that a specialization is for, where that is plain to see."""
    found = list(re.finditer(rf"\b(?:{'|'.join(names)})\s*<", head))
    return _type_names(_listed(head, found[0].end() - 1), head) if len(found) == 1 else []


def template_parameters(head: str) -> set[str]:
    """Return the names of the type parameters that a head declares."""
    names = set()
    opening = _TEMPLATE.match(head)
    for parameter in _listed(head, opening.end() - 1) if opening else []:
        found = _TYPE_PARAMETER.fullmatch(parameter.partition("=")[0])
        if found:
            names.add(found[1])
    return names


def _type_names(items: list[str], head: str) -> list[list[str]]:
    parameters = set()
    for opening in _TEMPLATE.finditer(head):
        for parameter in _listed(head, opening.end() - 1):
            parameters.update(_WORD.findall(parameter.partition("=")[0])[-1:])
    names = []
    for item in items:
        plain = _PLAIN_TYPE.fullmatch(item)
        if plain and parameters.isdisjoint(plain["name"].split("::")):
            names.append(plain["name"].split("::"))
    return names


def converts_implicitly(class_code: str, name: str) -> bool:
    """Return whether a class may have a constructor that makes it from a value of another type, unasked."""
    if _INHERITS_CONSTRUCTORS.search(class_code):
        return True
    for constructor in re.finditer(rf"(explicit\s+(?:constexpr\s+)?|~)?\b{name}\s*\(", class_code):
        parameters = _listed(class_code, constructor.end() - 1)
        if constructor[1]:
            continue
        if not parameters:
            return True
        if re.fullmatch(rf"\s*(?:(?:const\s+)?{name}\s*&&?\s*\w*\s*)?", parameters[0]):
            continue
        if all("=" in parameter or "..." in parameter for parameter in parameters[1:]):
            return True
    return False


def converts_to_anything(code: str) -> bool:
    """Return whether `code` has a conversion such as `template <class T> operator T()`."""
    for conversion in _CONVERSION.finditer(code):
        start = max(code.rfind(mark, 0, conversion.start()) for mark in ";{}") + 1
        before = code[start : conversion.start()]
        if before.endswith((".", "->")) or _NO_CLASS_UNASKED.search(before):
            continue
        opening = _TEMPLATE.search(before)
        if opening and conversion[1] in template_parameters(before[opening.start() :]):
            return True
    return False
