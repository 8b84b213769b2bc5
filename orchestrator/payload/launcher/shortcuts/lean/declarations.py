"""Splitting preprocessed C++ into its declarations, and telling what each declares.

This is no C++ parser. It knows the ordinary forms, and calls all others `OTHER`, which are always kept.
"""

from __future__ import annotations

import enum
import functools
import re
from typing import NamedTuple, Tuple

from . import effects

Namespace = Tuple[str, ...]

_PUNCTUATION = re.compile(r"[{};]")
_BRACE = re.compile(r"[{}]")
_GOES_ON = re.compile(r"\s*[;,{]")
_OPENS_NAMESPACE = re.compile(r"\s*(?:(?P<inline>inline\s+)?namespace\b(?P<name>.*)|extern\s*)", re.DOTALL)
_WORD = re.compile(r"[A-Za-z_]\w*")

# In a flattened head, @ stands for (...) and $ for <...>.
_PARENTHESES = re.compile(r"\([^()]*\)")
_ANGLES = re.compile(r"<[^<>]*>")
_OPERATOR = re.compile(r"\boperator\b\s*(?:\(\s*\)|[^\w\s(]*)")
_NOISE = re.compile(
    r"\[\[.*?\]\]|\b(?:__attribute__|alignas|decltype|noexcept|explicit) ?@|\b__extension__\b"
)
_TEMPLATE = re.compile(r"(?: ?(?:extern )?template\b ?\$?)* ?(?:requires ?(?:@|[\w:]+\$) ?)?")
_EXPLICIT = re.compile(r"\s*(?:extern\s+)?template\b\s*(?:<\s*>|[^<\s])")
_NAME = r"(?P<scope>(?:\w+ ?\$? ?:: ?)*)(?P<name>~?\w+) ?(?P<arguments>\$)? ?"
_TYPE = re.compile(
    rf"(?P<key>class|struct|union|enum class|enum struct|enum) +{_NAME}(?:final ?)?(?::(?!:).*)?"
)
_FUNCTION = re.compile(rf"[^@=]*?(?<![\w~]){_NAME}@(?! ?[@\[])")
_CONSTANT = re.compile(
    rf"(?=[^=]*\b(?:const|constexpr|extern|concept)\b|.*=$)[^@=,]*?\b{_NAME}(?:\[[^=]*)?(?:=.*)?"
)
_ALIAS = re.compile(
    r"using (?!namespace |enum )(?:(?:[\w$ ]*::)+ ?)?(?P<name>\w+) ?(?:=.*)?|typedef [^@,]*\b(?P<last>\w+) ?"
)


class UntrimmableError(Exception):
    """The text must be compiled whole. The message says why."""

    def __init__(self, reason: str = "torch's headers do not split into whole declarations") -> None:
        super().__init__(reason)


class Kind(enum.Enum):
    TYPE = "the definition of a class or an enum"
    FORWARD = "a class that is only declared"
    FUNCTION = "a function"
    OPERATOR = "an operator"
    VALUE = "a constant or an alias"
    MEMBER = "a definition outside the class or namespace that declared it"
    SPECIALIZATION = "a specialization or an instantiation of a template"
    ASSERTION = "a static_assert, or an empty declaration"
    OTHER = "anything else"


class Declaration(NamedTuple):
    start: int
    end: int
    namespace: Namespace
    kind: Kind
    names: list[str]
    """What it declares. For a member or a specialization, the parts of its qualified name."""
    head: str
    """Its text up to its body."""
    is_class: bool


class Splitter:
    """Splits the stretches of a text one by one. A namespace may stay open from one to the next."""

    def __init__(self, code: str) -> None:
        """`code` has blanks in place of its literals and directives."""
        self._code = code
        self._open: list[Namespace] = [()]
        self._inline_namespaces = {"inline"}
        self.declarations: list[Declaration] = []

    def split(self, start: int, end: int) -> None:
        code, position = self._code, start
        while True:
            mark = _PUNCTUATION.search(code, position, end)
            if mark is None:
                break
            # A line marker leaves many blanks, which every pattern would go through.
            head, position = code[start : mark.start()].lstrip(), mark.end()
            opened = _OPENS_NAMESPACE.fullmatch(head) if mark[0] == "{" else None
            if opened:
                self._enter(opened["name"] or "", is_inline=bool(opened["inline"]))
            elif mark[0] == "}":
                if head or len(self._open) == 1:
                    raise UntrimmableError
                self._open.pop()
            elif head.count("(") > head.count(")"):  # As in the default argument `= {}`.
                position = self._after_block(position, end) if mark[0] == "{" else position
                continue
            else:
                position = self._add(start, position, end, head, has_body=mark[0] == "{")
            start = position
        if code[start:end].strip():
            raise UntrimmableError

    def _enter(self, name: str, is_inline: bool) -> None:
        """Enter a namespace. An inline one counts as part of its parent, also where it is opened again."""
        names = _namespace_names(name)
        if is_inline or "inline" in names:
            self._inline_namespaces.update(names[-1:])
        outer = [each for each in names if each not in self._inline_namespaces]
        self._open.append((*self._open[-1], *outer))

    def _add(self, start: int, position: int, end: int, head: str, has_body: bool) -> int:
        """Add the declaration whose head ends at `position`, and return where it ends."""
        flat = _flattened(head)
        kind, names = _described(head, flat, has_body)
        is_class = has_body and kind in (Kind.TYPE, Kind.MEMBER, Kind.SPECIALIZATION) and "@" not in flat
        if has_body:
            body = position
            position = self._after_block(position, end)
            after_body = position
            ends_with_body = "@" in flat.partition("=")[0]
            while not ends_with_body or _GOES_ON.match(self._code, position):
                mark = _PUNCTUATION.search(self._code, position, end)
                if mark is None or mark[0] == "}":
                    raise UntrimmableError
                if mark[0] == ";":
                    position = mark.end()
                    break
                position = self._after_block(mark.end(), end)
            if kind is Kind.TYPE and _WORD.search(self._code, after_body, position):
                kind = Kind.OTHER  # It declares a variable too.
            elif kind is Kind.TYPE and re.match(r" ?enum (?!class |struct )", flat):
                names += _WORD.findall(self._code, body, position)
        code = self._code[start:position].lstrip()
        if effects.starts_when_instantiated(flat, code):
            raise UntrimmableError(f"any use of this template of torch's may run code at the start: {flat}")
        if kind not in (Kind.FORWARD, Kind.ASSERTION) and effects.matters_unused(flat, code, has_body):
            kind = Kind.OTHER
        self.declarations.append(Declaration(start, position, self._open[-1], kind, names, head, is_class))
        return position

    def _after_block(self, position: int, end: int) -> int:
        closing = self._code.find("}", position, end)
        if closing >= 0 and self._code.find("{", position, closing) < 0:  # Most blocks hold no other.
            return closing + 1
        depth = 1
        for brace in _BRACE.finditer(self._code, position, end):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return brace.end()
        raise UntrimmableError


@functools.lru_cache(maxsize=None)
def _namespace_names(head: str) -> list[str]:
    return _WORD.findall(_flattened(head))


def _flattened(head: str) -> str:
    """Return a head without its attributes and what it has in brackets, and with single spaces."""
    if "operator" in head:
        head = _OPERATOR.sub("operator ", head)
    count = 1
    while count and "(" in head:
        head, count = _PARENTHESES.subn("@", head)
    head = head.replace("->", " ").replace(" >= ", " ").replace(" <= ", " ")
    while "<" in head:
        head, count = _ANGLES.subn("$", head)
        if not count:
            break
    head, count = _NOISE.subn(" ", " ".join(head.split()))
    return " ".join(head.split()) if count else head


def _described(head: str, flat: str, has_body: bool) -> tuple[Kind, list[str]]:
    """Return the kind of a declaration and its names."""
    if not flat or flat.startswith("static_assert"):
        return Kind.ASSERTION, []
    rest = _TEMPLATE.sub("", flat, count=1) if "template" in flat else flat
    if rest.startswith(("using ", "typedef ", "namespace ")):
        alias = _ALIAS.fullmatch(rest)
        if alias is None or (has_body and "=" not in rest) or "operator" in _WORD.findall(rest):
            return Kind.OTHER, []
        return Kind.VALUE, [alias["name"] or alias["last"]]
    if "<" in rest.partition("=")[0] or rest.startswith(("requires", "&&", "||")):
        return Kind.OTHER, []

    rest = re.sub(r"\boperator [^@]*@", "operator@", rest) if "operator " in rest else rest
    as_type = _TYPE.fullmatch(rest)
    found = as_type or _FUNCTION.match(rest) or _CONSTANT.fullmatch(rest)
    if found is None:
        return Kind.OTHER, []
    name, scope = found["name"], _WORD.findall(found["scope"])
    if found["arguments"] or _EXPLICIT.match(head):
        return Kind.SPECIALIZATION, [*scope, name]
    if as_type and scope:
        return Kind.MEMBER, [*scope, name]
    if not as_type and not has_body and "," in rest:  # It declares several names.
        return Kind.OTHER, []
    if as_type:
        return Kind.TYPE if has_body or as_type["key"].startswith("enum") else Kind.FORWARD, [name]
    if scope:
        return Kind.MEMBER, [*scope, name]
    if name == "operator":
        return Kind.OPERATOR, []
    return Kind.FUNCTION if found.re is _FUNCTION else Kind.VALUE, [name]
