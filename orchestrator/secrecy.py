"""The public form of URLs and build settings: what may be printed, recorded and shared.

A value is public only if its form shows that it is no secret, as with a switch, a version or a compiler
option. Anything else is hidden, whatever its name. Code works with the real values, and calls these
functions where it writes.
"""

from __future__ import annotations

import os
import re
import urllib.parse
from typing import Any

from orchestrator.text import without_credentials

HIDDEN = "[hidden]"
# In a URL, brackets would not parse.
HIDDEN_IN_URL = "****"
SECRET_NAME = (
    r"[\w.-]{0,60}(?:token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie|jwt"
    r"|(?:api|access|private|license)[_-]?key|_key|_pass|_auth)"
)
# Tokens and the passwords that sites accept have at least this many characters.
_SHORTEST_SECRET = 8
_SWITCH = re.compile(r"|0|1|on|off|yes|no|true|false", re.IGNORECASE)
# 8.6+PTX, 90a-real, 64G, cu118, c++17, compute_86, gcc-12.2
_NUMBER = re.compile(
    r"(?:[a-z+]{1,4}|[a-z+]{1,7}[_-])?\d{1,4}(?:\.\d{1,4}){0,3}[a-z]?(?:\+ptx|-real|-virtual)?",
    re.IGNORECASE,
)
_WORD = re.compile(
    r"[a-z+]{1,7}|[A-Z][a-z]{1,6}|[A-Z]{1,7}|RelWithDebInfo|MinSizeRel|(?i:openblas|all-major)"
)
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")

_MOST_ASSIGNMENTS = 4

_URL = re.compile(r"""((?:https?|ssh|git|ftp)://[^\s/?#'"<>]*)([^\s"<>]*)""")
# They take no token in a path, and their paths are full of checksums.
_PUBLIC_HOSTS = (
    "github.com",
    "gitlab.com",
    "huggingface.co",
    "files.pythonhosted.org",
    "download.pytorch.org",
)
_CHECKSUM_IN_PATH = re.compile(
    r"(/(?:archive|commit|raw|resolve|tarball|zipball)/[0-9a-f]{7,40}\b|/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}\b"
    r"|@[^@]*$|/[^/]*\.whl$)"
)
_PUBLIC_FRAGMENTS = ("subdirectory", "egg", "md5", "sha1", "sha256", "sha384", "sha512")

_expanded: set[str] = set()


def note_variables_in(text: str) -> None:
    """Remember the variables that are about to be expanded in `text`, so that URLs show their names again."""
    _expanded.update(re.findall(r"\$\{?(\w+)", text))


def has_secret_name(name: str) -> bool:
    return re.fullmatch(SECRET_NAME, name, re.IGNORECASE) is not None


def is_public_setting(name: str, value: str) -> bool:
    """Return whether the value of a variable, a config setting or a query's field cannot be a secret."""
    if _SWITCH.fullmatch(value):
        return True
    if has_secret_name(name):
        return False
    words = re.split(r"[\s,;]+", value)
    # Several plain words could be a passphrase.
    if sum(1 for word in words if _WORD.fullmatch(word)) > 1:
        return False
    return all(map(_is_public_word, words))


def public_setting(name: str, value: str) -> str:
    return value if is_public_setting(name, value) else HIDDEN


def _is_public_word(word: str) -> bool:
    if re.fullmatch("[0-9]{1,12}", word):  # A size is round, unlike a PIN.
        return len(word) <= 3 or int(word) % 256 == 0 or int(word) % 100 == 0
    if _SWITCH.fullmatch(word) or _NUMBER.fullmatch(word) or _WORD.fullmatch(word):
        return True
    if word.count("=") > _MOST_ASSIGNMENTS:
        return False
    name, equals, value = word.partition("=")
    if equals and "://" not in name:
        is_assignment = bool(value.strip("=")) or name.startswith("-")  # Base64 ends with = too.
        return is_assignment and _is_name(name) and is_public_setting(name, value)
    if "://" in word:
        return public_text(word) == word and word.startswith(("file:", "http", "git", "ssh:"))
    if word.startswith(("/", "./", "../", "~/")):
        return all(os.path.exists(path) or _is_name(path) for path in word.split(":"))
    return word.startswith("-") and _is_name(word) and not has_secret_name(word)


def _is_name(text: str) -> bool:
    """Return whether `text` is made of words and versions, as people name things."""
    return not any(map(_looks_random, re.findall(r"[A-Za-z0-9]{6,}", text)))


def _looks_random(piece: str) -> bool:
    if piece.isdigit():
        return len(piece) > 9  # A date or an id is shorter.
    is_long = len(piece) >= _SHORTEST_SECRET
    if len(piece) > 28 or re.search(r"\d{5}", piece) or (is_long and re.fullmatch("(?i)[0-9a-f]+", piece)):
        return True
    # Words are long runs of one case, and have vowels.
    runs, vowels = _RUN.findall(piece), re.findall("(?i)[aeiouy]", piece)
    if len(runs) >= 4 and len(piece) < 4 * len(runs):
        return True
    return len(piece) >= 12 and len(piece) > 5 * len(vowels)


def public_text(text: str) -> str:
    """Return a URL, a requirement or any text without the logins and tokens of its URLs.

    What came from a variable is written `${NAME}`, which pip can expand again. Any other part that could be
    a token becomes `****`.
    """
    return _URL.sub(_public_url, without_credentials(text))


def _public_url(url: re.Match[str]) -> str:
    server, rest = url[1], url[2].rstrip("'.,:;)")
    punctuation = url[2][len(rest) :]
    rest, hash_mark, fragment = _with_variable_names(rest).partition("#")
    path, question_mark, query = rest.partition("?")
    if server.rpartition("/")[2].rpartition("@")[2] not in _PUBLIC_HOSTS:
        path = _public_path(path)
    query, fragment = _public_fields(query), _public_fields(fragment, is_fragment=True)
    return server + path + question_mark + query + hash_mark + fragment + punctuation


def _with_variable_names(text: str) -> str:
    for name, value in sorted(os.environ.items()):
        if value not in text or "://" in value or not (name in _expanded or has_secret_name(name)):
            continue
        if not is_public_setting(name, value):
            pattern = re.escape(value)
            if len(value) < _SHORTEST_SECRET:  # It may be a part of any word.
                pattern = rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
            text = re.sub(pattern, f"${{{name}}}", text)
    return text


def _public_path(path: str) -> str:
    # Every second piece is a checksum, a ref or a wheel's name.
    pieces = _CHECKSUM_IN_PATH.split(path)
    for index in range(0, len(pieces), 2):
        segments = pieces[index].split("/")
        pieces[index] = "/".join(
            each if _is_name(urllib.parse.unquote(each)) else HIDDEN_IN_URL for each in segments
        )
    return "".join(pieces)


def _public_fields(text: str, is_fragment: bool = False) -> str:
    fields = []
    for field in text.split("&"):
        name, equals, value = field.partition("=")
        is_known = (is_fragment and name in _PUBLIC_FRAGMENTS) or re.fullmatch(r"\$\{\w+\}", value)
        if not _is_name(name) or not (equals or is_fragment or is_public_setting("", name)):
            fields.append(HIDDEN_IN_URL)
        elif is_known or is_public_setting(name, value):
            fields.append(field)
        else:
            fields.append(f"{name}={HIDDEN_IN_URL}")
    return "&".join(fields)


def public_document(value: Any) -> Any:
    """Return a copy of a JSON value, such as a request or a plan, with its URLs and build settings public."""
    if isinstance(value, str):
        return public_text(value)
    if isinstance(value, (list, tuple)):
        return [public_document(item) for item in value]
    if not isinstance(value, dict):
        return value
    document = {}
    for key, item in value.items():
        if key in ("set", "config_settings") and isinstance(item, dict):
            item = _public_table(item)
        elif key == "build_options" and isinstance(item, list):
            item = public_options(item)
        elif key == "recipe" and isinstance(item, dict) and "env" in item:
            item = {**item, "env": _public_table(item["env"])}
        document[public_text(key)] = public_document(item)
    return document


def _public_table(table: dict[str, Any]) -> dict[str, Any]:
    public: dict[str, Any] = {}
    for name, given in table.items():
        if isinstance(given, str):
            public[name] = public_setting(name, given)
        else:
            public[name] = [public_setting(name, each) for each in given]
    return public


def public_options(words: list[str]) -> list[str]:
    """Return the arguments of a setup.py. One may be the value of the option before it."""
    public = []
    for before, word in zip(["", *words], words):
        is_flag = word.startswith("--") and "=" not in word and _is_name(word)
        public.append(word if is_flag else public_setting(before, word))
    return public
