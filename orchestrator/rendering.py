"""Jinja2 templates. An undefined variable fails, and each filter quotes for one kind of reader."""

from __future__ import annotations

import functools
import os
import re
import shlex
import traceback
from pathlib import Path

import jinja2
import jinja2.meta

from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.text import has_control_characters, printable


def shell_word(value: object) -> str:
    return shlex.quote(str(value))


def shell_word_with_variables(value: object) -> str:
    """One word in which `$NAME`, `${NAME}` and a leading `~/` expand when the script runs. Nothing else does."""
    text = re.sub("^~(?=/)", "$HOME", str(value))
    pieces = re.split(r"\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", text, flags=re.ASCII)
    word = ""
    for position, piece in enumerate(pieces):
        if piece:
            word += shlex.quote(piece) if position % 3 == 0 else f'"${{{piece}:-}}"'
    return word or "''"


def directive(option: object) -> str:
    """One option of an `#SBATCH` line, which Slurm splits by its own rules, not a shell's."""
    text = str(option)
    if has_control_characters(text) or "\\" in text:
        raise InputError(
            f"the Slurm option {text!r} holds a backslash or a control character", fix="Remove it."
        )
    name, equals, value = text.partition("=")
    if re.fullmatch(r"[\w@%+=:,./-]*", value, flags=re.ASCII):
        return text
    escaped = value.replace('"', '\\"')
    return f'{name}{equals}"{escaped}"'


def tcl_word(value: object) -> str:
    """Lmod reads a module file as Latin-1 whatever the locale, so other letters are written as escapes."""
    word = re.sub(r"([^\w@%+=:,./\x80-\uffff-])", r"\\\1", printable(str(value), keep=""))
    return re.sub("[\x80-\uffff]", lambda letter: f"\\u{ord(letter[0]):04x}", word)


def variable_name(text: str) -> str:
    name = re.sub(r"\W", "_", text).upper()
    return f"_{name}" if name[0].isdigit() else name


@functools.lru_cache(maxsize=8)
def _engine(folders: tuple[Path, ...]) -> jinja2.Environment:
    """Return an engine. It is kept, since it compiles each template only once."""
    engine = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder / "templates" for folder in folders], "utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Bash has its own use for "{#".
        comment_start_string="{##",
        comment_end_string="##}",
    )
    engine.filters.update(
        sh=shell_word,
        sh_expand=shell_word_with_variables,
        directive=directive,
        tcl=tcl_word,
        dirname=os.path.dirname,
        variable_name=variable_name,
        comment=lambda value: printable(str(value), keep=""),
    )
    return engine


def variables_of(home: Home, template: Path) -> set[str]:
    """Return the variables that a template takes. One that cannot be parsed has its error when it is rendered."""
    try:
        return jinja2.meta.find_undeclared_variables(_engine(home.config).parse(template.read_text("utf-8")))
    except (jinja2.TemplateError, ValueError):
        return set()


def render(home: Home, template: str, /, **values: object) -> str:
    engine = _engine(home.config)
    try:
        return engine.get_template(template).render(**values)
    except (jinja2.TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        # Jinja puts the lines of templates into the traceback.
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".j2")
        ]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else template
        said = error.message if isinstance(error, jinja2.TemplateSyntaxError) else error
        raise InputError(f"{place}: {said}", fix="Correct your copy of the template, or remove it.") from None
