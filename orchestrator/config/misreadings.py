"""Forms that are valid YAML, but that lose or join a part of what was typed.

A form that nobody can have meant is refused. One that somebody may have meant gets a warning, and is read as YAML
reads it. Quotes always say that the text is meant as it stands.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import yaml

# Keys whose value is source code, where #, & and NULL are ordinary text.
_CODE_KEYS = ("find", "replace", "setup_lacks")
_OPTION_KEYS = ("options", "gpu_request", "build_options")
# Below these, the keys are the user's own names.
_TABLES = ("env", "set", "config_settings", "rewrites", "architectures", "queues", "keep", "fixes")

# Narrow enough to pass over prose, such as "# if CUDA is old" or "#include the fix".
_DIRECTIVE = re.compile(
    r"""\#\s*(?:include\s*[<"] | (?:define|undef|ifdef|ifndef)\s+[A-Z_]{2} | pragma\s+(?:once|unroll) | endif\s*$)
    | \#(?:!/ | pragma\s | endif\b | else\s*$ | (?:if|elif)\s+[!(]*(?:[A-Z_]{2}|defined\b|\d))""",
    re.VERBOSE,
)
_MODULE_COMMANDS = r"(?<!\S)(?:reset|purge|(?:restore|use|unuse|load|unload|swap)(?= ))(?!\S)"
# A value such as CMAKE_CXX_FLAGS holds options of its own.
_HOLDS_OPTIONS = re.compile(r"(?i)[^=]*(?:(?:flags|options|args|definitions|comment)[^=]*=|=-)")
_QUOTE = "Quote the value."
_LIST = "Write a list as [a, b] or as `- a` lines. If it is one value, quote it."
_LINES = "Write | after the colon, and indent the lines below it. If it is one line, quote it."
# Keys, the values of theirs that seldom mean what was intended, how those are read, and the fix.
_DOUBTFUL = (
    ("envs patches requirements", ",", "one value", _LIST),
    ("headers extras skip", "[, ]", "one value", _LIST),
    ("node_local", "[, ]|:[/$]", "one value", _LIST),
    ("wheel_indexes", " ", "one value", _LIST),
    ("modules", r"\w,[a-z]", "one module", "Put spaces between modules."),
    ("partition", " ", "one name", "Write several as a,b with no space."),
    ("time max_time", r"^(0?\d|12|24|48|72):\d\d$", "minutes and seconds", "Write it like 90m or 1:30:00."),
    ("keep_runs", r"(?i)^\d+ ?m$", "minutes", "Write months as days, like 90d."),
    ("omit", "^(memory|cores)$", "an option that sbatch lacks", "Write mem or cpus-per-task."),
)


class Misreading(NamedTuple):
    node: yaml.Node
    problem: str
    fix: str
    is_certain: bool = True


class KeyAndValue(NamedTuple):
    """One `key: value` of a file."""

    parent: str | int | None
    mapping: yaml.MappingNode
    key: yaml.ScalarNode
    value: yaml.Node
    text: str
    """The whole file."""

    def typed(self, node: yaml.Node) -> str:
        return self.text[node.start_mark.index : node.end_mark.index]

    def misread(self, problem: str, fix: str = _QUOTE, is_certain: bool = True) -> Misreading:
        return Misreading(self.key, f"{self.key.value}: {problem}", fix, is_certain)


def find_misreading(entry: KeyAndValue) -> Misreading | None:
    """Return how YAML misreads the entry, if it does."""
    key, value = entry.key, entry.value
    # An alias points back at a value that was looked at where it is written.
    if isinstance(value, yaml.MappingNode) or value.start_mark.index < key.end_mark.index:
        return None
    if not entry.typed(value) and ":" not in entry.text[key.end_mark.index : value.start_mark.index]:
        return Misreading(
            key,
            f"'{key.value[:80]}' stands alone, as a key with no value",
            "Inside { }, a comma ends the value. Write a list as [a, b], and quote text with a comma.",
        )
    if entry.parent == "queues" and not entry.typed(value):
        fix = "Write `null` to remove it, or {} for a queue with no settings."
        return entry.misread("with no settings below it, this queue is left out", fix, is_certain=False)
    if entry.parent in _TABLES:
        return None
    if isinstance(value, yaml.SequenceNode):
        return _of_items(entry, value.value)
    assert isinstance(value, yaml.ScalarNode)
    if key.value in _CODE_KEYS:
        return _of_code(entry, value)
    return _of_text(entry, value) or _of_items(entry, [value])


def _comment_after(entry: KeyAndValue) -> str:
    """Return the comment on the line where the value ends."""
    comment = re.compile(r"[ \t]+(#.*)").match(entry.text, entry.value.end_mark.index)
    return comment[1] if comment else ""


def _comments_below(entry: KeyAndValue, indent: int) -> list[str]:
    """Return the comment lines that follow the value and have at least this indentation."""
    end = entry.key.end_mark.index if not entry.value.value else entry.value.end_mark.index
    lines = re.compile(rf".*((?:\n {{{indent},}}#.*)*)").match(entry.text, end)
    return [line.strip() for line in lines[1].splitlines()[1:]] if lines else []


def _of_text(entry: KeyAndValue, value: yaml.ScalarNode) -> Misreading | None:
    key, typed, comment = entry.key.value, entry.typed(value), _comment_after(entry)
    if not value.value and re.match(r">\d", typed):
        return entry.misread("YAML reads a leading > as the start of a block of text")
    if value.style is not None:
        return None
    lost = f"YAML reads '{comment[:80]}' as a comment"
    cuts_a_quotation = key == "check" and any(value.value.count(quote) % 2 for quote in "'\"")
    if comment and (cuts_a_quotation or re.match("#(?:subdirectory|egg|sha256)=", comment)):
        return entry.misread(lost)
    if key in ("description", "why", "options") and re.match(r"#\d", comment):
        return entry.misread(lost, is_certain=False)
    if key == "check" and "\n" in typed:
        return entry.misread("YAML joins these lines into one", _LINES, is_certain=False)
    if value.value:
        return None
    if typed.startswith("&"):
        return entry.misread(f"YAML drops '{typed[:80]}'", is_certain=False)
    if key == "what":
        return entry.misread("with no value, this means tiny-cuda-nn", "Name the package.", is_certain=False)
    below = _comments_below(entry, entry.key.start_mark.column + 1)
    if key in _OPTION_KEYS and any(each.startswith("#SBATCH") for each in [comment, *below]):
        return entry.misread("YAML reads #SBATCH as a comment", "Write the option alone.", is_certain=False)
    return None


def _of_code(entry: KeyAndValue, value: yaml.ScalarNode) -> Misreading | None:
    typed, column = entry.typed(value), entry.key.start_mark.column
    lost = "YAML reads the text from # on as a comment"
    if value.style in ("|", ">") and not value.value and _comments_below(entry, 0):
        return entry.misread(lost, "Indent the lines below the | further than the key.")
    if value.style in (None, ">") and re.search(
        r"\S\n *\S", typed.partition("\n")[2] if value.style else typed
    ):
        return entry.misread("YAML joins these lines into one", _LINES, is_certain=False)
    # A fix's edits, which name no file, are regular expressions.
    is_literal = any(key.value == "file" for key, _ in entry.mapping.value)
    if is_literal and value.style == "'" and re.search(r'#include *[<"][^\\]*[>"]\\n', value.value):
        return entry.misread(r"\n is a line break only within double quotes", _LINES, is_certain=False)
    if value.style is not None:
        return None
    comment = _comment_after(entry)
    before = re.findall("#.*", entry.text[entry.key.end_mark.index : value.start_mark.index])
    if any(map(_DIRECTIVE.match, [*before, comment, *_comments_below(entry, column + 1)])):
        return entry.misread(lost, is_certain=bool(before) or not typed)
    if value.value == "NULL":
        return entry.misread("YAML reads NULL as nothing")
    anchor = re.match(r"&(\S+)", typed)
    if (anchor and f"*{anchor[1]}" not in entry.text) or re.match("!(?!!str )", typed):
        return entry.misread(f"YAML drops the leading '{typed.split()[0][:80]}'")
    may_be_code = re.match(r"#\S", comment) or _comments_out_what_is_found(comment, entry.mapping)
    if comment.startswith("## ") or (may_be_code and not typed):
        return entry.misread(lost, 'Quote the value, or write "" for nothing.', is_certain=False)
    return None


def _comments_out_what_is_found(comment: str, edit: yaml.MappingNode) -> bool:
    """Return whether the comment is the edit's `find` text, made a comment of Python, CMake or the shell."""
    found = (value.value for key, value in edit.value if key.value == "find" and isinstance(value.value, str))
    return bool(comment) and any(comment.lstrip("# ").strip() == each.strip() for each in found)


def _of_items(entry: KeyAndValue, items: list[yaml.Node]) -> Misreading | None:
    key = entry.key.value
    for previous, item in zip([None, *items], items):
        if not isinstance(item, yaml.ScalarNode) or item.style not in (None, ">"):
            continue
        read = f"{key}: '{item.value[:80]}' is read as"
        if _is_several(key, item.value):
            return Misreading(item, f"{read} one value", _LIST)
        if key in _OPTION_KEYS and previous and "=" in previous.value and _continues(entry, previous, item):
            problem = f"{key}: inside [ ], the comma before '{item.value[:80]}' ends the value"
            return Misreading(item, problem, "Quote a value that holds a comma.")
        for keys, pattern, meaning, fix in _DOUBTFUL:
            if key in keys.split() and re.search(pattern, item.value):
                return Misreading(item, f"{read} {meaning}", fix, is_certain=False)
    return None


def _is_several(key: str, value: str) -> bool:
    if key in _OPTION_KEYS:
        unquoted = re.sub(r"""(["']).*?\1""", "", value)
        return bool(re.search(r"\s(- |--[a-z]|-[DG])", unquoted)) and not _HOLDS_OPTIONS.match(value)
    return key == "modules" and (len(re.findall(_MODULE_COMMANDS, value)) > 1 or ", " in value)


def _continues(entry: KeyAndValue, option: yaml.Node, item: yaml.ScalarNode) -> bool:
    """Return whether `item` is the rest of the value of `option`, and no argument of its own."""
    between = entry.text[option.end_mark.index : item.start_mark.index]
    if between == ", ":
        return bool(re.match(r"\d", item.value))
    follows_a_wrapper = re.search("=-(Xcompiler|Xlinker|Wl)$", option.value)
    return between == "," and bool(follows_a_wrapper or not item.value.startswith("-"))
