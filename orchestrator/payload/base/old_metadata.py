"""Reading the requirements that pip took until 24.1, such as `torch (>=1.9.*)`."""

from __future__ import annotations

import re

_CLAUSE = re.compile(r"(===|[<>=!~]=|[<>])\s*v?(\d+(?:\.\d+)*(?:\.?(?:a|b|rc|post|dev)\d*)*)(\.?\*)?")


def in_todays_syntax(requirement: str) -> str:
    """Return the requirement with each limit as it was meant. A limit without a number is left out."""
    wanted, semicolon, marker = requirement.partition(";")
    name = re.match(r"\s*[\w.-]+(\s*\[[^\]]*\])?", wanted)
    if name is None or "@" in wanted or not re.match(r"\s*\(?\s*[<>=!~]", wanted[name.end() :]):
        return requirement
    clauses = []
    for operator, version, wildcard in _CLAUSE.findall(wanted[name.end() :]):
        if wildcard and operator in ("==", "!="):
            version += ".*"
        elif operator == "~=" and (wildcard or "." not in version):
            version += ".0"
        clauses.append(operator + version)
    return f"{name[0].strip()}{','.join(clauses)}{semicolon}{marker}"
