"""Reading a C++ or CUDA file as tokens, each with the scope that it stands in. No macro is expanded."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Iterator, NamedTuple, Sequence

_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r\f\v\ufeff]+|\\\r?\n)
    |(?P<newline>\n)
    |(?P<comment>//(?:\\\r?\n|[^\n])*|/\*.*?\*/)
    |(?P<literal>(?:u8|[uUL])?(?:R"(?P<end>[^\s()\\]{0,16})\(.*?\)(?P=end)"|"(?:\\\r?.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'))
    |(?P<number>\.?\d(?:[eEpP][+-]|'\w|[\w.])*)
    |(?P<name>\w+)
    |(?P<mark>::|->|\#\#|\.\.\.|[=!]=|.)""",
    re.VERBOSE | re.DOTALL,
)
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_AFTER_A_DECLARED_NAME = ("(", "=", ";", "[", ",", "{", ":")
UNKNOWN_CLASS = "?"


class Scope(NamedTuple):
    kind: str = "namespace"
    """`namespace`, `class`, or `body` for a function's or an initializer's braces."""
    namespace: str = ""
    class_name: str = ""
    """The class whose members an unqualified name may mean here."""


@dataclass
class Token:
    kind: str
    text: str
    start: int
    end: int
    scope: Scope = field(default_factory=lambda: Scope("body", "", UNKNOWN_CLASS))
    """Within a macro it is not known."""
    is_declared: bool = False
    """Whether this is where a namespace or a class declares the name."""


class Directive(NamedTuple):
    keyword: str
    tokens: list[Token]
    """Those after the keyword."""
    start: int
    end: int
    """Past the end of its line."""

    @property
    def words(self) -> list[str]:
        return [token.text for token in self.tokens]

    @property
    def header(self) -> str:
        """The name in an #include, or nothing."""
        return "".join(self.words)[1:-1] if self.keyword == "include" else ""


class Macro(NamedTuple):
    name: str
    parameters: list[str]
    body: list[Token]


class Change(NamedTuple):
    start: int
    end: int
    text: str


def scan(text: str) -> Iterator[Token]:
    """Yield the tokens, comments and line ends of `text`."""
    for match in _TOKEN.finditer(text):
        if match.lastgroup != "blank":
            yield Token(str(match.lastgroup), match[0], match.start(), match.end())


class SourceFile:
    def __init__(self, text: str) -> None:
        self.text = text
        self.code: list[Token] = []
        """The tokens outside directives, in all branches of each #if."""
        self.directives: list[Directive] = []
        self.macros: list[Macro] = []
        scopes = _Scopes()
        for line, end in _lines(text):
            if line[0].text != "#":
                self.code += line
                for token in line:
                    scopes.take(token)
            elif len(line) > 1:
                self.directives.append(Directive(line[1].text, line[2:], line[0].start, end))
                scopes.follow_condition(line[1].text)
                if line[1].text == "define" and line[2:]:
                    self.macros.append(_macro(line[2:]))
        self.leaves_a_scope_open = bool(scopes.enclosing)

    @property
    def runs(self) -> list[list[Token]]:
        """Its code, and the body of each macro."""
        return [self.code, *(macro.body for macro in self.macros)]

    @property
    def line_end(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def line_of(self, token: Token) -> int:
        return self.text.count("\n", 0, token.start) + 1

    def changed(self, changes: Sequence[Change]) -> str:
        return with_changes(self.text, changes)


def with_changes(text: str, changes: Sequence[Change]) -> str:
    for change in sorted(set(changes), reverse=True):
        text = text[: change.start] + change.text + text[change.end :]
    return text


def text_at(tokens: Sequence[Token], index: int) -> str:
    """Return a token's text, or nothing beyond either end."""
    return tokens[index].text if 0 <= index < len(tokens) else ""


def arguments(tokens: Sequence[Token], name: int) -> list[list[Token]]:
    """Return the arguments of the call whose name is at the index `name`. Empty if it is no call."""
    if text_at(tokens, name + 1) != "(":
        return []
    passed: list[list[Token]] = [[]]
    depth = 0
    for index in range(name + 2, len(tokens)):
        token = tokens[index]
        depth += (token.text in _OPENING) - (token.text in _CLOSING)
        if depth < 0:
            break
        if depth == 0 and token.text == ",":
            passed.append([])
        else:
            passed[-1].append(token)
    return passed


def _lines(text: str) -> Iterator[tuple[list[Token], int]]:
    """Yield the tokens of each logical line that has any, and where the line ends."""
    line: list[Token] = []
    for token in scan(text):
        if token.kind == "newline" and line:
            yield line, token.end
            line = []
        elif token.kind not in ("newline", "comment"):
            line.append(token)
    if line:
        yield line, len(text)


def _macro(tokens: list[Token]) -> Macro:
    name, words = tokens[0], [token.text for token in tokens]
    if text_at(tokens, 1) != "(" or tokens[1].start != name.end or ")" not in words:
        return Macro(name.text, [], tokens[1:])
    end = words.index(")")
    return Macro(name.text, [word for word in words[2:end] if word != ","], tokens[end + 1 :])


class _Scopes:
    """Follows the braces of a file's code, and marks each token."""

    def __init__(self) -> None:
        self.enclosing: list[tuple[Scope, list[Token]]] = []
        self._scope = Scope()
        self._head: list[Token] = []
        """The tokens of the statement so far."""
        self._parentheses = 0
        self._at_if: list[tuple[Scope, list[tuple[Scope, list[Token]]], int]] = []
        self._head_before_braces: list[Token] = []

    def follow_condition(self, keyword: str) -> None:
        """Start each branch of an #if in the same scope, since each may open the same brace."""
        if keyword.startswith("if"):
            self._at_if.append((self._scope, list(self.enclosing), self._parentheses))
        elif keyword.startswith("el") and self._at_if:
            self._scope, enclosing, self._parentheses = self._at_if[-1]
            self.enclosing = list(enclosing)
        elif keyword == "endif" and self._at_if:
            self._at_if.pop()

    def take(self, token: Token) -> None:
        if token.text in (",", "{") and not self._head:
            self._head = self._head_before_braces  # As in `A::A() : b{1}, c{2} {`.
        self._head_before_braces = []
        head = self._head
        token.scope = head[-1].scope if head else self._scope
        if self._scope.kind != "body" and not self._parentheses and token.text in _AFTER_A_DECLARED_NAME:
            _mark_if_declared(head)
            if (
                token.text == "("
                and text_at(head, len(head) - 2) == "::"
                and "=" not in _outside_brackets(head)
            ):
                token.scope = token.scope._replace(class_name=text_at(head, len(head) - 3))
        if token.text == "{":
            self.enclosing.append((self._scope, head))
            self._scope, self._head = _opened_by(head, token.scope), []
        elif token.text == "}" and self.enclosing:
            self._scope, self._head_before_braces = self.enclosing.pop()
            self._head = []
        elif token.text == ";":
            self._head = []
        else:
            self._parentheses += (token.text == "(") - (token.text == ")")
            head.append(token)


def _mark_if_declared(head: list[Token]) -> None:
    if len(head) < 2 or head[-1].kind != "name":
        return
    follows_a_type = head[-2].kind == "name" or head[-2].text in ("*", "&", ">", ",")
    head[-1].is_declared = follows_a_type and "=" not in _outside_brackets(head)


def _outside_brackets(head: list[Token]) -> list[str]:
    """Return the words of a declaration without its template and function parameters."""
    words, depth = [], 0
    for token in head:
        depth += token.text in ("<", "(", "[")
        if depth == 0:
            words.append(token.text)
        if token.text in (">", ")", "]") and depth:
            depth -= 1
            if depth == 0 and token.text == ")":
                words.append("()")
    return words


def _opened_by(head: list[Token], scope: Scope) -> Scope:
    """Return the scope within the brace that follows `head`."""
    words = _outside_brackets(head)
    if words[-2:-1] == ["extern"] and head[-1].kind == "literal":
        return scope
    if "namespace" in words:
        return Scope("namespace", scope.namespace if words[-1] == "namespace" else words[-1])
    keys = [index for index, word in enumerate(words) if word in ("class", "struct", "union")]
    if keys and "=" not in words and "enum" not in words:
        named = [*words[keys[-1] :], ":"]
        named = [word for word in named[: named.index(":")] if word not in ("final", "const", "noexcept")]
        if named[-1] != "()":
            return Scope("class", scope.namespace, named[-1])
    return scope._replace(kind="body")
