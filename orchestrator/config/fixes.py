"""The cures for known compile errors: `fixes/*.yaml` in each configuration folder."""

import re
from typing import Annotated, Optional

from pydantic import AfterValidator, model_validator

from orchestrator.config.catalog import SUFFIXES
from orchestrator.config.document import read_document
from orchestrator.config.validation import validate
from orchestrator.config.values import Format, Line, Many, Model, Name
from orchestrator.home import Home
from orchestrator.payload.base import typed_json
from orchestrator.payload.records.fixes import Fix


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"this is not a regular expression: {error}") from None
    return text


def _require_groups(pattern: str, template: str) -> None:
    try:
        re.sub(pattern, template, "")
    except (re.error, IndexError) as error:
        raise ValueError(f"{template!r} does not fit the pattern {pattern!r}: {error}") from None


def _code(text: str) -> str:
    if not (text[:1].isidentifier() and text.isprintable()):
        raise ValueError("this must be one line of C++ that starts with a name")
    return text


Pattern = Annotated[str, AfterValidator(_pattern)]
Code = Annotated[str, AfterValidator(_code)]


class FixEdit(Model):
    find: Pattern
    """A regular expression. A match that starts within a comment or a string is skipped."""
    replace: str = ""
    """The new text, in which `\\1` is the first group."""

    @model_validator(mode="after")
    def _check_groups(self) -> "FixEdit":
        _require_groups(self.find, self.replace)
        return self


class FixEntry(Model):
    says: Line = ""
    """What follows the file's name in the `fixed` line."""
    error: Optional[Pattern] = None
    """A regular expression for part of an error message, with `'` for every quotation mark."""
    undeclared: Optional[Pattern] = None
    """A regular expression for a whole name that the compiler does not know, such as `thrust::sort`."""
    include: Optional[Line] = None
    """A header for the file with the error, or else for each file that the fix changes."""
    declarations: str = ""
    """Lines of C++ to put where `include` would go."""
    code: dict[Code, str] = {}
    """From old code, in which `_` is any one name, to its replacement. The package's own names are left alone."""
    headers: dict[Line, Many[Line]] = {}
    """From a header that is gone to those that replace it."""
    own_names: Many[Code] = ()
    """Names that the package defines and that must give way. They change in all its files."""
    scalar_types: bool = False
    """`yes` hands torch's dispatch macros `.scalar_type()` in place of `.type()`."""
    edits: Many[FixEdit] = ()
    """Changes by regular expression to each of the package's files that the failed compile reads."""
    nvcc_flags: Many[Line] = ()
    """Flags for the failed CUDA file, or for all CUDA files of a failed link."""
    remove_flags: Many[Line] = ()
    """Arguments to take out of the failed command."""
    enabled: bool = True
    """`no` turns off the fix of this name."""

    @model_validator(mode="after")
    def _check_completeness(self) -> "FixEntry":
        if not self.enabled:
            return self
        if not (self.error or self.undeclared):
            raise ValueError("say which error it cures, with `error` or `undeclared`")
        changes = (self.declarations, self.code, self.headers, self.own_names, self.scalar_types, self.edits)
        if not (self.include or any(changes) or self.nvcc_flags or self.remove_flags):
            raise ValueError("say what it does, with a key like `include`, `code`, `edits` or `nvcc_flags`")
        for pattern in filter(None, (self.error, self.undeclared)):
            _require_groups(pattern, self.says)
            _require_groups(pattern, self.include or "")
        return self


class FixesFile(Model):
    format: Format = 1
    """The version of this file's format."""
    fixes: dict[Name, FixEntry]
    """Each fix, by its name."""


def known_fixes(home: Home) -> list[Fix]:
    """Return the fixes of all configuration folders. Of two with one name, the user's or the site's counts."""
    entries: dict[str, FixEntry] = {}
    for folder in home.config:
        for file in sorted((folder / "fixes").glob("[!.]*")):
            if file.suffix in SUFFIXES:
                for name, entry in validate(FixesFile, read_document(file)).fixes.items():
                    entries.setdefault(name, entry)
    return [as_fix(name, entry) for name, entry in entries.items() if entry.enabled]


def as_fix(name: str, entry: FixEntry) -> Fix:
    says = entry.says or (f"lacks <{entry.include}>" if entry.include else f"needs the fix {name}")
    return typed_json.load(Fix, {**entry.model_dump(mode="json"), "name": name, "says": says})
