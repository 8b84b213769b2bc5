"""Which of torch's declarations a file can reach.

Code reaches what it names, and whatever that names in turn. It also reaches things without naming them: the
special members of its classes, the overloads that are found by their arguments, and the specializations of its
templates, among which are pybind11's type casters. Names are compared as text, so every overload of a name counts.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Callable, Iterable

from .declarations import Declaration, Kind, Namespace

_WORD = re.compile(r"\w+")
_BLANK_BETWEEN_WORDS = {number: " " for number in range(128) if not _WORD.match(chr(number))}
# A word after . or -> names a member, and one after std:: is not torch's.
_NAME = re.compile(r"(?:\.(?<!\.\.)|->)\w+\b(?!\s*::)|std::\w+|(\w+)")
_QUALIFIED = re.compile(r"\b\w+(?:\s*::\s*(?:template\s+)?\w+)+")
_QUALIFIER = re.compile(r"\b(\w+)\s*::")
_NAMESPACE_DIRECTIVE = re.compile(r"\bnamespace\b([\w\s:=]*)")
_MEMBER_DECLARATION = re.compile(r"([\w&*>])(?<!->)[\s&*]*\b\w+\(")
_VIRTUAL = re.compile(r"\bvirtual\b[^(]*|\b\w+(?=\([^;{}]*\b(?:override|final)\b)")
_PARAMETER_NAME = re.compile(r"(?<=[\w&*>])(?<!const)[\s&*]*\b\w+\s*(?=[,)]|$)")
_TEMPLATE_PARAMETER = re.compile(r"\b(?:class|typename)\b[\s.]*(\w+)\s*[,>=]")
_OPERATOR_SYMBOL = re.compile(r"\boperator\b\s*([^\w\s(]*)")
_CONDITION = re.compile(r"enable_if|requires|conditional|!")
# The language itself uses these, for a range-based for loop and a structured binding.
_IMPLICIT = {"begin", "end", "get"}


class Reach:
    """Give it the rest of the file, and then ask what is `reached`."""

    def __init__(self, code: str, declarations: list[Declaration], file_at: Callable[[int], str]) -> None:
        self._code = code
        self._declarations = declarations
        self._file_at = file_at
        self._by_name: dict[str, list[Declaration]] = defaultdict(list)
        self._kept: set[int] = set()
        """The start of each declaration that is reached."""
        self._waiting: list[Declaration] = []
        self._words = set(_IMPLICIT)
        """Every word of the code that is reached, the toolchain's too."""
        self._package_names = set(_IMPLICIT)
        self._files_in_use: set[str] = set()
        self._with_types: set[Namespace] = {()}
        self._opened: list[tuple[set[str], set[str]]] = []
        """Code that sees the first namespaces also sees the second, by a using-directive or an alias."""
        self._visible: dict[frozenset[str], set[str]] = {}
        for declaration in declarations:
            if declaration.kind in (Kind.TYPE, Kind.FORWARD, Kind.FUNCTION, Kind.VALUE):
                for name in declaration.names:
                    self._by_name[name].append(declaration)
            elif declaration.kind is Kind.OTHER:
                self._keep(declaration)
                self._keep_a_named_operator(declaration)
                for directive in _NAMESPACE_DIRECTIVE.findall(declaration.head):
                    alias, _, target = directive.rpartition("=")
                    outer = set(_WORD.findall(alias) or declaration.namespace)
                    self._opened.append((outer, set(_WORD.findall(target))))

    def from_toolchain(self, spans: list[tuple[int, int]]) -> None:
        """Add code whose templates can call torch's functions and members, but which names none of its types."""
        for start, end in spans:
            self._words.update(_words(self._code[start:end]))

    def from_package(self, spans: list[tuple[int, int]]) -> None:
        code = " ".join(self._code[start:end] for start, end in spans)
        self._words.update(_words(code))
        self._package_names |= _names(code)
        entered = _entered(code)
        for start, end in spans:
            self._use(self._code[start:end], start, entered)

    def reached(self) -> set[int]:
        """Follow everything to its end, and return the start of each declaration that is reached."""
        tests = {
            Kind.TYPE: self._completes_kept,
            Kind.MEMBER: self._is_used_member,
            Kind.FUNCTION: self._is_found_by_arguments,
            Kind.OPERATOR: self._is_usable_operator,
            Kind.SPECIALIZATION: self._specializes_kept,
        }
        candidates = [each for each in self._declarations if each.kind in tests]
        while True:
            while self._waiting:
                self._follow(self._waiting.pop())
            candidates = [each for each in candidates if each.start not in self._kept]
            for declaration in candidates:
                if tests[declaration.kind](declaration):
                    self._keep(declaration)
            if not self._waiting:
                return self._kept

    def _keep(self, declaration: Declaration) -> None:
        if declaration.start not in self._kept:
            self._kept.add(declaration.start)
            self._waiting.append(declaration)

    def _keep_a_named_operator(self, declaration: Declaration) -> None:
        """Keep one of the operators that `using space::operator+` names. It is an error if there is none."""
        symbol = _OPERATOR_SYMBOL.findall(declaration.head)
        if not symbol or declaration.head.split()[0] != "using":
            return
        space = tuple(_QUALIFIER.findall(declaration.head))
        for each in self._declarations:
            is_there = each.kind is Kind.OPERATOR and each.namespace[-len(space) :] == space
            if is_there and _OPERATOR_SYMBOL.findall(each.head)[:1] == symbol:
                self._keep(each)
                return

    def _any_kept(self, declarations: Iterable[Declaration]) -> bool:
        return any(each.start in self._kept for each in declarations)

    def _follow(self, declaration: Declaration) -> None:
        code = self._code[declaration.start : declaration.end]
        if declaration.kind is Kind.TYPE:
            self._with_types.add(declaration.namespace)
        if declaration.kind not in (Kind.FORWARD, Kind.OTHER):
            self._files_in_use.add(self._file_at(declaration.end - 1))
        if declaration.is_class:
            # Virtual functions are called without being named.
            self._words.update(_WORD.findall(" ".join(_VIRTUAL.findall(code))))
            code = _without_member_declarations(code)
        self._words.update(_words(code))
        self._use(code, declaration.start, {*declaration.namespace, *_entered(code)})
        is_only_declared = code.endswith(";") and (declaration.kind is Kind.FUNCTION or "extern" in code)
        if is_only_declared and declaration.kind in (Kind.FUNCTION, Kind.VALUE):
            self._keep_definition_of(declaration)

    def _keep_definition_of(self, declaration: Declaration) -> None:
        for other in self._by_name[declaration.names[0]]:
            is_namesake = other.namespace == declaration.namespace and other.kind is declaration.kind
            if is_namesake and self._missing_types(other, other.head) <= _names(declaration.head):
                self._keep(other)

    def _use(self, code: str, position: int, entered: set[str]) -> None:
        """Keep what the names in `code` can mean, at `position` and within the namespaces `entered`."""
        meanings = self._meanings(_names(code), entered)
        for path in set(_QUALIFIED.findall(code)):
            words = _WORD.findall(path)
            if words[0] != "std":
                meanings += self._meanings(words, {*entered, *words})
        for declaration in meanings:
            if declaration.start < position:
                self._keep(declaration)

    def _meanings(self, names: Iterable[str], entered: set[str]) -> list[Declaration]:
        key = frozenset(entered)
        if key not in self._visible:
            visible, count = set(entered), -1
            while count != len(visible):
                count = len(visible)
                visible.update(*[inner for outer, inner in self._opened if outer <= visible])
            self._visible[key] = visible
        sees = self._visible[key].issuperset
        return [each for name in names for each in self._by_name.get(name, ()) if sees(each.namespace)]

    def _completes_kept(self, definition: Declaration) -> bool:
        """Return whether a class that was only declared where it was named may be needed whole."""
        is_template = "template" in definition.head and definition.namespace in self._with_types
        if not is_template and self._file_at(definition.end - 1) not in self._files_in_use:
            return False
        namesakes = self._by_name[definition.names[0]]
        return self._any_kept(each for each in namesakes if each.namespace == definition.namespace)

    def _is_used_member(self, member: Declaration) -> bool:
        scope, name = member.names[-2:]
        is_special = name in ("operator", scope, f"~{scope}") or "template" in member.head
        if not is_special and name not in self._words:
            return False
        classes = self._classes(scope, member, member.names)
        return self._any_kept(classes) if classes else scope in self._words

    def _is_found_by_arguments(self, function: Declaration) -> bool:
        name = function.names[0]
        if name not in self._words or function.namespace not in self._with_types:
            return False
        parameters = _required_parameters(function.head.partition(name)[2])
        if name not in self._package_names:
            # Other code has most words somewhere, so there the function must take a type of its own namespace.
            types = (each for word in _names(parameters) for each in self._by_name.get(word, ()))
            own = (each for each in types if each.namespace == function.namespace)
            if not self._any_kept(each for each in own if each.kind is Kind.TYPE):
                return False
        return not self._missing_types(function, parameters)

    def _is_usable_operator(self, operator: Declaration) -> bool:
        rest = operator.head.partition("operator")[2]
        suffix = re.match(r"\s+(_\w+)", rest)  # Of a literal, like the _a of "name"_a.
        if suffix:
            return bool(re.search(rf" (\d\w*)?{suffix[1]} ", f" {' '.join(self._words)} "))
        return not self._missing_types(operator, rest)

    def _specializes_kept(self, specialization: Declaration) -> bool:
        # The template, or the class or namespace of which it is a member.
        outer = specialization.names[-2:][0]
        templates = self._meanings([outer], {*specialization.namespace, *specialization.names})
        if templates and not self._any_kept(templates):
            return False
        without_bases = re.split(r"(?<!:):(?!:)", specialization.head)[0]
        return not self._missing_types(specialization, without_bases)

    def _missing_types(self, declaration: Declaration, text: str) -> set[str]:
        """Return the classes in `text`, a part of a head, that are left out. No code can have one of them."""
        if _CONDITION.search(declaration.head):
            return set()
        scopes = _QUALIFIER.findall(text)
        names = _names(_PARAMETER_NAME.sub("", text))
        missing = set()
        for name in names.difference(_TEMPLATE_PARAMETER.findall(declaration.head), scopes):
            classes = self._classes(name, declaration, scopes)
            if classes and not self._any_kept(classes):
                missing.add(name)
        return missing

    def _classes(self, name: str, user: Declaration, scopes: list[str]) -> list[Declaration]:
        """Return the classes that `name` can mean in the head of `user`, and any aliases of the same name."""
        meanings = self._meanings([name], {*user.namespace, *scopes}) if name in self._by_name else []
        if not any(each.kind is Kind.TYPE for each in meanings):
            return []
        return [each for each in meanings if each.kind in (Kind.TYPE, Kind.VALUE)]


def _words(code: str) -> list[str]:
    return code.translate(_BLANK_BETWEEN_WORDS).split()  # Much faster than a regular expression.


def _names(code: str) -> set[str]:
    return set(_NAME.findall(code))


def _entered(code: str) -> set[str]:
    """Return the namespaces that `code` opens, uses or gives another name."""
    if "namespace" not in code:
        return set()
    return set(_WORD.findall(" ".join(_NAMESPACE_DIRECTIVE.findall(code))))


def _without_member_declarations(class_code: str) -> str:
    """Return a class's code without the names of the member functions that it declares."""
    pieces, depth = [], 0
    for piece in re.split(r"([{}])", class_code):
        depth += (piece == "{") - (piece == "}")
        pieces.append(_MEMBER_DECLARATION.sub(r"\1(", piece) if depth == 1 else piece)
    return "".join(pieces)


def _required_parameters(parameters: str) -> str:
    """Return a parameter list up to the first with a default."""
    before, equals, _ = parameters.partition("=")
    return before.rpartition(",")[0] if equals else before
