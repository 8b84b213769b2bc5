"""The cures for known compile errors: `fixes/*.yaml` in each configuration folder."""

import re
from typing import Annotated, Optional

from pydantic import AfterValidator, model_validator

from orchestrator.config.catalog import files_of
from orchestrator.config.document import read_document
from orchestrator.config.validation import validate
from orchestrator.config.values import Count, Format, Line, Many, Model, Name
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


def _module_member(text: str) -> str:
    module, _, name = text.partition(".")
    if not (module.isidentifier() and name.isidentifier()):
        raise ValueError("this must be a module and one of its names, like numpy.int_t")
    return text


ModuleMember = Annotated[str, AfterValidator(_module_member)]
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
    restores: dict[Code, str] = {}
    """From a name that is gone, such as `cub::Max`, to lines of C++ that declare it if the compiler misses it."""
    condition: Line = ""
    """An `#if` condition for the lines of `restores`."""
    members: dict[Code, Code] = {}
    """From a lost member to a function, as in `function(x).member`. It must return other types as they are."""
    cython: dict[ModuleMember, ModuleMember] = {}
    """From a name like `numpy.int_t` to its successor, in Cython files. It applies if the module lacks the name."""
    edits: Many[FixEdit] = ()
    """Changes by regular expression to each of the package's files that the failed compile reads."""
    nvcc_flags: Many[Line] = ()
    """Flags for the failed CUDA file, or for all CUDA files of a failed link."""
    nvcc_standard: Optional[Count] = None
    """The C++ standard, such as 20, to which the failed CUDA file is raised."""
    remove_flags: Many[Line] = ()
    """Arguments to take out of the failed command."""
    enabled: bool = True
    """`no` turns off the fix of this name."""

    @model_validator(mode="after")
    def _check_completeness(self) -> "FixEntry":
        if not self.enabled:
            return self
        if not (self.error or self.undeclared or self.cython):
            raise ValueError("say which error it cures, with `error` or `undeclared`")
        changes = (self.declarations, self.code, self.headers, self.own_names, self.scalar_types, self.edits)
        flags = (self.nvcc_flags, self.remove_flags, self.nvcc_standard)
        if not (self.include or self.restores or self.members or self.cython or any(changes) or any(flags)):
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
    for file in files_of(home, "fixes"):
        for name, entry in validate(FixesFile, read_document(file)).fixes.items():
            entries.setdefault(name, entry)
    return [as_fix(name, entry) for name, entry in entries.items() if entry.enabled]


def as_fix(name: str, entry: FixEntry) -> Fix:
    says = entry.says or (f"lacks <{entry.include}>" if entry.include else f"needs the fix {name}")
    return typed_json.load(Fix, {**entry.model_dump(mode="json"), "name": name, "says": says})
