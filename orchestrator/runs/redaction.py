"""Taking secrets out of text that is to be sent to other people."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable

from orchestrator.secrecy import HIDDEN, SECRET_NAME, has_secret_name, is_public_setting, public_text
from orchestrator.text import printable

_QUOTED_OR_WORD = r"""(?:(?:Bearer|Basic|token) +)?(?:'[^'\n]*'|"[^"\n]*"|[^\s'"]+)"""
# A compiler's "unexpected token: x" is no assignment, so a colon counts only after a quote or at a line's start.
_ASSIGNMENT = re.compile(
    rf"""((?<![\w.-])(?:{SECRET_NAME}(?:['"]?=|['"]: *)|--{SECRET_NAME} +|authorization: *)"""
    rf"|^[ >-]*{SECRET_NAME}(?:: +| = )){_QUOTED_OR_WORD}",
    re.IGNORECASE | re.MULTILINE,
)
# The tokens of GitHub, GitLab, Hugging Face, PyPI, OpenAI, Slack and AWS, JSON web tokens, and private keys.
_KNOWN_SHAPE = re.compile(
    r"\b(?:(?:gh[pousr]_|github_pat_|glpat-|pypi-Ag|sk-|xox[a-z]-)[\w-]{20,}|hf_[A-Za-z0-9]{30,}"
    r"|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
)
# Switches, small numbers, lists of architectures and compiler options.
_PLAIN_SETTING = re.compile(r"|on|off|yes|no|true|false|\d{1,3}(?:[.,; ]\d{1,3}|\+ptx)*|-.*", re.IGNORECASE)
# A shorter value would be found in all sorts of words.
_SHORTEST_SEARCHED = 6


class Redactor:
    """Hides what looks like a secret, the user's secret variables, and `settings` that could be secrets."""

    def __init__(self, settings: Iterable[tuple[str, str]]) -> None:
        secrets = [(name, value) for name, value in os.environ.items() if has_secret_name(name)]
        secrets += [
            (name, value)
            for name, value in settings
            if has_secret_name(name)
            or not (_PLAIN_SETTING.fullmatch(value) and is_public_setting(name, value))
        ]
        self._secrets = sorted(
            {(name, value) for name, value in secrets if value and not _is_path(value)},
            key=lambda secret: -len(secret[1]),
        )

    def text(self, text: str) -> str:
        for name, value in self._secrets:
            for written in (shlex.quote(value), value):
                if len(value) >= _SHORTEST_SEARCHED:
                    text = text.replace(written, HIDDEN)
                else:
                    after_name = rf"""({re.escape(name)}['"]?[=:] ?['"]?){re.escape(written)}"""
                    text = re.sub(after_name, rf"\1{HIDDEN}", text)
        text = _KNOWN_SHAPE.sub(HIDDEN, public_text(text))
        return printable(_ASSIGNMENT.sub(rf"\1{HIDDEN}", text))

    def document(self, value: object, name: str = "") -> object:
        """Return a copy of a JSON value with the secrets hidden. `name` is the key that it stands under."""
        if isinstance(value, dict):
            return {key: self.document(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.document(item, name) for item in value]
        if not isinstance(value, str):
            return value
        return HIDDEN if has_secret_name(name) or (name, value) in self._secrets else self.text(value)


def _is_path(value: str) -> bool:
    return os.path.isabs(value) and os.path.exists(value)
