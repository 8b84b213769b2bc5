"""Keeping untrusted text harmless on a terminal and credentials out of what is written down."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# The optional part is a password typed with a bare slash, which differs from a port in not being a number.
_USERINFO = re.compile(r"(?<=://)(?:[\w.%+-]{1,99}:(?!\d*/)[^\s@]{1,200}(?=@))?[^/\s]*@")
# Proxies are often written with no scheme: user:password@host:3128.
_BARE_USERINFO = re.compile(r"(?<![\w.%+:/@-])[\w.%+-]{1,99}:(?!//)\S{1,200}@(?=[\w.-]{1,253}:\d{1,5}\b)")
_QUERY_SECRET = re.compile(
    r"(?<=[?&])((?:[\w-]{0,30}(?:token|signature|password|secret|api_?key)|sig)=)[^\s&#'\"]+", re.IGNORECASE
)
# An ssh user name is no secret, and the URL is useless without it.
_SSH_USER = re.compile(r"ssh://[^/\s:@]*@(?![^/\s]*@)")
SCP_STYLE = re.compile(r"\w[\w.-]*@\w[\w.-]*:")


def is_url(text: str) -> bool:
    return "://" in text or bool(SCP_STYLE.match(text.removeprefix("git+")))


def has_control_characters(text: str) -> bool:
    return _CONTROL.search(text) is not None


def printable(text: str, keep: str = "\n\t") -> str:
    """`text` without credentials, and with control characters spelled out instead of obeyed."""
    return _CONTROL.sub(
        lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], without_credentials(text)
    )


def without_credentials(text: str) -> str:
    """`text` with the `user:password@`, `token@` or `?token=` value of every URL removed."""
    if "?" in text:
        text = _QUERY_SECRET.sub(r"\1", text)
    if "@" not in text:
        return text
    harmless = {match.end() for match in _SSH_USER.finditer(text)}
    text = _USERINFO.sub(lambda match: match[0] if match.end() in harmless else "", text)
    return _BARE_USERINFO.sub("", text)


def did_you_mean(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A suggestion for a misspelt word. With none, `otherwise` or else the list of choices."""
    choices = sorted(known)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices) or '(none)'}." if otherwise is None else otherwise


def first_few(names: Sequence[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
