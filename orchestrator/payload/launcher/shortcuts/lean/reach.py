"""Which of torch's declarations a file can reach.

A declaration is left out only if no code that stays could find it, or be any different for its presence:

- A name keeps everything that lookup could find under it, by scope or by a call's arguments. So overloads stay or
  go together, and a class that stays is never incomplete.
- A member that is defined outside its class stays if the class does, unless nothing names or implicitly calls it.
- Whatever defines a symbol or runs at the start stays, and so does an assertion about what stays.
- An operator or a specialization stays unless it is for a class that no code which stays can have or convert to.

Names are compared as text. Wherever that leaves a doubt, the declaration stays.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Iterable, Match

from . import heads
from .declarations import Declaration, Kind, Namespace

_WORD = re.compile(r"\w+")
_BLANK_BETWEEN_WORDS = {number: " " for number in range(128) if not _WORD.match(chr(number))}
# These mean no function of the namespaces around them.
_MEMBER_OR_STANDARD = re.compile(r"\.(?<!\.\.)\w+|->(?<!-->)\w+|std::(?<!\wstd::)\w+")
_QUALIFIED = re.compile(r"\b\w+\b(?:\s*::\s*(?:template\s+)?\w+)+")
_UNQUALIFIED_CALL = re.compile(r"\b(?<!::)(\w+)\b\s*[(<]")
_NAMESPACE_DIRECTIVE = re.compile(r"\bnamespace\b([\w\s:=]*)")
_USING_OR_ALIAS = re.compile(r"namespace\s(?:\s*(\w+)\s*=)?([\w\s:]*);")
# The start of a declaration in a class, up to the name of the member function.
_MEMBER_FUNCTION = re.compile(
    r"((?:^|;|\b(?:public|protected|private):)\s*(?:\[\[\w+\]\]\s*)?"
    r"(?!\s)(?:(?!virtual\b)\w+\b|::|[\s&*]|<(?:[^<>();=]|<[^<>();=]*>)*>)+?)\b\w+(?=\()"
)
_FRIEND_CLASS = re.compile(r"\bfriend\s+(?:class|struct)\s+([\w:]+)\s*;")
# The language itself calls these, for a range-based for loop and a structured binding.
_IMPLICIT = {"begin", "end", "get"}
_NAMED_KINDS = (Kind.TYPE, Kind.FORWARD, Kind.FUNCTION, Kind.VALUE)


class Reach:
    """Give it the code that is not torch's, and then ask what is `reached`."""

    def __init__(self, code: str, declarations: list[Declaration]) -> None:
        self._code = code
        self._declarations = declarations
        self._by_name: dict[str, list[Declaration]] = defaultdict(list)
        self._namespace_names = {name for each in declarations for name in each.namespace}
        self._kept: set[int] = set()
        """The start of each declaration that is reached."""
        self._befriended: set[int] = set()
        """The same for classes that need only be declared."""
        self._waiting: list[Declaration] = []
        self._foreign_words: set[str] = set()
        """Every word of the code that is not torch's."""
        self._words = set(_IMPLICIT)
        """Every word of the code that stays, but for the names that member functions are declared with."""
        self._calls = set(_IMPLICIT)
        """The names that may be looked up by a call's arguments."""
        self._with_types: set[Namespace] = {()}
        """The namespaces in which such a lookup can search."""
        self._scopes: set[frozenset[str]] = set()
        """The namespaces that each piece of the code which stays is within."""
        self._opened: list[tuple[set[str], set[str]]] = []
        """Code that sees the first namespaces also sees the second, by a using-directive or an alias."""
        self._visible: dict[frozenset[str], set[str]] = {}
        self._converts_to_anything = False
        for declaration in declarations:
            if declaration.kind in _NAMED_KINDS:
                for name in declaration.names:
                    self._by_name[name].append(declaration)
            elif declaration.kind is Kind.OTHER:
                self._keep(declaration)
                self.open_to_all(f"{declaration.head};", declaration.namespace)

    def open_to_all(self, code: str, namespace: Namespace = ()) -> None:
        """Note the using-directives and aliases in `code`, which all in `namespace` see too. Call this first."""
        for alias, target in _USING_OR_ALIAS.findall(code):
            outer = {alias} if alias else set(namespace)
            self._opened.append((outer, set(_WORD.findall(target))))

    def add(self, code: str) -> None:
        """Add code that stays whole."""
        code = " ".join(code.split())  # Much of it is blanks.
        entered = _entered(code)
        self._foreign_words.update(_words(code))
        for namespace in {each.namespace for each in self._declarations}:
            if entered.issuperset(namespace):  # It may have declared a class there.
                self._with_types.add(namespace)
        self._scopes.add(frozenset(entered))
        self._use(code, code, entered)

    def reached(self) -> set[int]:
        """Follow everything to its end, and return the start of each declaration that is reached."""
        tests = {
            Kind.MEMBER: self._is_used_member,
            Kind.FUNCTION: self._is_found_by_arguments,
            Kind.VALUE: self._is_found_by_arguments,
            Kind.OPERATOR: self._is_usable_operator,
            Kind.ASSERTION: self._names_only_what_stays,
            Kind.SPECIALIZATION: self._is_usable_specialization,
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
                return self._kept | self._befriended

    def _keep(self, declaration: Declaration) -> None:
        if declaration.start not in self._kept:
            self._kept.add(declaration.start)
            self._waiting.append(declaration)

    def _any_kept(self, declarations: Iterable[Declaration]) -> bool:
        return any(each.start in self._kept for each in declarations)

    def _text(self, declaration: Declaration) -> str:
        return " ".join(self._code[declaration.start : declaration.end].split())

    def _follow(self, declaration: Declaration) -> None:
        code = self._text(declaration)
        if declaration.kind is Kind.OTHER and _USING_OR_ALIAS.search(f"{declaration.head};"):
            return
        if declaration.kind in (Kind.TYPE, Kind.FORWARD) or (declaration.kind is Kind.OTHER and "{" in code):
            self._with_types.add(declaration.namespace)
        if declaration.kind is Kind.OTHER:
            self._keep_a_named_operator(declaration)
        entered = {*declaration.namespace, *_entered(code)}
        if declaration.kind in (Kind.MEMBER, Kind.SPECIALIZATION):
            entered.update(declaration.names[:-1])
        self._scopes.add(frozenset(entered))
        without_members = code
        if declaration.is_class:
            code = _FRIEND_CLASS.sub(lambda friend: self._befriend(friend, entered), code)
            without_members = _without_member_names(code)
        self._use(code, without_members, entered, hidden=heads.template_parameters(declaration.head))

    def _befriend(self, friend: Match[str], entered: set[str]) -> str:
        """Keep a friend class declared but not defined, if torch declares it so. Return what is left to follow."""
        path = _WORD.findall(friend[1])
        meanings = self._meanings(path[-1:], {*entered, *path})
        declared = [each for each in meanings if each.kind is Kind.FORWARD]
        if not declared or len({each.namespace for each in meanings}) > 1:
            return friend[0]
        for each in declared:
            self._befriended.add(each.start)
            before_name = each.head.rpartition(path[-1])[0]
            self._use(before_name, before_name, set(each.namespace))
        return ";"

    def _keep_a_named_operator(self, declaration: Declaration) -> None:
        """Keep one of the operators that `using space::operator+` names. It is an error if there is none."""
        symbol = heads.operator_symbol(declaration.head)
        if not symbol or declaration.head.split()[0] != "using":
            return
        space = tuple(_WORD.findall(declaration.head)[1:-1])
        for each in self._declarations:
            is_there = each.kind is Kind.OPERATOR and each.namespace[-len(space) :] == space
            if is_there and heads.operator_symbol(each.head) == symbol:
                self._keep(each)
                return

    def _use(self, code: str, without_members: str, entered: set[str], hidden: Iterable[str] = ()) -> None:
        """Keep what the names in `code` can mean within the namespaces `entered`. Those `hidden` are its own."""
        named = set(_words(without_members))
        self._words.update(named)
        free = _MEMBER_OR_STANDARD.sub(" ", without_members)
        self._calls.update(_UNQUALIFIED_CALL.findall(free))
        meanings = self._meanings(set(_words(free)).difference(hidden), entered)
        # What looks like a member may be a type, as in `auto f()->Type`.
        every_word = named if code is without_members else set(_words(code))
        for each in self._meanings(every_word.difference(hidden), entered):
            if each.kind is not Kind.FUNCTION:
                meanings.append(each)
        for path in set(_QUALIFIED.findall(code)):
            words = _words(path)
            if words[-1] == "operator":
                self._scopes.add(frozenset({*entered, *words}))
            if self._by_name.keys().isdisjoint(words):
                continue
            if words[0] == "std":
                meanings += self._meanings(words, set(words))
            else:
                meanings += self._meanings(words, {*entered, *words})
        for declaration in meanings:
            self._keep(declaration)
        if heads.converts_to_anything(code):
            self._converts_to_anything = True

    def _visible_from(self, entered: frozenset[str]) -> set[str]:
        if entered not in self._visible:
            visible, count = set(entered), -1
            while count != len(visible):
                count = len(visible)
                visible.update(*[inner for outer, inner in self._opened if outer <= visible])
            self._visible[entered] = visible
        return self._visible[entered]

    def _meanings(self, names: Iterable[str], entered: set[str]) -> list[Declaration]:
        sees = self._visible_from(frozenset(entered)).issuperset
        known = self._by_name.keys() & names
        return [each for name in known for each in self._by_name[name] if sees(each.namespace)]

    def _is_found_by_arguments(self, declaration: Declaration) -> bool:
        if declaration.names[0] not in self._calls or declaration.namespace not in self._with_types:
            return False
        # Such a lookup also finds what `using space::function` brings in.
        return declaration.kind is Kind.FUNCTION or (
            "using" in declaration.head and "=" not in declaration.head
        )

    def _names_only_what_stays(self, assertion: Declaration) -> bool:
        words = _words(self._text(assertion))
        meanings = self._meanings(words, {*assertion.namespace, *words})
        return all(each.start in self._kept for each in meanings)

    def _is_used_member(self, member: Declaration) -> bool:
        scope, name = member.names[-2:]
        is_special = member.is_class or name in ("operator", scope, f"~{scope}") or "template" in member.head
        return (is_special or name in self._words) and self._has_its_owner(member)

    def _has_its_owner(self, declaration: Declaration) -> bool:
        """Return whether the class or template that a definition belongs to stays."""
        namespace = declaration.namespace
        for name in declaration.names:
            owners = [each for each in self._by_name.get(name, ()) if each.namespace == namespace]
            if owners:
                return self._any_kept(owners)
            namespace = (*namespace, name)
        return True

    def _is_usable_specialization(self, specialization: Declaration) -> bool:
        if not self._has_its_owner(specialization):
            return False
        for type_name in heads.specialized_for(specialization.head, specialization.names):
            if self._unreached_classes(type_name, specialization):
                return False
        return True

    def _is_usable_operator(self, operator: Declaration) -> bool:
        suffix = heads.literal_suffix(operator.head)
        if suffix:
            return any(
                word == suffix or (word.endswith(suffix) and word[0].isdigit()) for word in self._words
            )
        if operator.namespace not in self._with_types and not self._is_in_scope(operator.namespace):
            return False
        if self._converts_to_anything:
            return True
        for type_name in heads.operands(operator.head):
            classes = self._unreached_classes(type_name, operator)
            if classes and not any(
                heads.converts_implicitly(self._text(each), each.names[0]) for each in classes
            ):
                return False
        return True

    def _is_in_scope(self, namespace: Namespace) -> bool:
        return any(self._visible_from(scope).issuperset(namespace) for scope in self._scopes)

    def _unreached_classes(self, type_name: list[str], user: Declaration) -> list[Declaration]:
        """Return the classes that a qualified name in the head of `user` can mean, if none of them stays."""
        *scopes, name = type_name
        if name in self._foreign_words or not self._namespace_names.issuperset(scopes):
            return []
        meanings = self._meanings([name], {*user.namespace, *scopes})
        if self._any_kept(meanings) or any(each.kind is Kind.VALUE for each in meanings):
            return []
        return [each for each in meanings if each.kind in (Kind.TYPE, Kind.FORWARD)]


def _words(code: str) -> list[str]:
    return code.translate(_BLANK_BETWEEN_WORDS).split()  # Much faster than a regular expression.


def _entered(code: str) -> set[str]:
    """Return the namespaces that `code` opens, uses or gives another name."""
    if "namespace" not in code:
        return set()
    return set(_WORD.findall(" ".join(_NAMESPACE_DIRECTIVE.findall(code))))


def _without_member_names(class_code: str) -> str:
    """Return a class's code without the names of its member functions. A virtual one is called unnamed, and stays."""
    pieces, depth = [], 0
    for piece in re.split(r"([{}])", class_code):
        depth += (piece == "{") - (piece == "}")
        pieces.append(_MEMBER_FUNCTION.sub(r"\1", piece) if depth == 1 else piece)
    return "".join(pieces)
