"""The kinds of value that the models accept, each converted from YAML's text."""

from __future__ import annotations

import datetime
import re
from typing import Annotated, Any, Callable, TypeVar, Union

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from orchestrator.gpus import parse_architecture, parse_target
from orchestrator.text import has_control_characters, without_credentials
from orchestrator.units import parse_duration, parse_interval, parse_size

T = TypeVar("T")
FORMAT = 1
# The job script's own variables, and those that bash evaluates or will not set.
_RESERVED = re.compile(
    "run|task|python|base|scratch|work|jobs|parts?|outputs|builds|failed|"
    r"BASH\w*|SHELLOPTS|IFS|ENV|PS[0-4]|S?RANDOM|SECONDS|OPTIND|HISTCMD|E?UID|PPID"
)


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _parsed_by(parse: Callable[[str], int]) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} {advice}")
        return text

    return AfterValidator(check)


def _one_line(text: str) -> str:
    if has_control_characters(text):
        raise ValueError(f"{text!r} holds a line break or a control character; remove it")
    return text


def _no_credentials(text: str) -> str:
    if without_credentials(text) != text:
        raise ValueError("holds a password or token, which would be recorded; use a git credential helper")
    return text


def _not_reserved(name: str) -> str:
    if _RESERVED.fullmatch(name):
        raise ValueError(f"{name!r} belongs to bash or to the job script; choose another name")
    return name


def _proxy(text: str) -> str:
    """The message leaves out the value, which may be a password in a form that nothing recognises."""
    url = text if re.match(r"\w+://", text) else f"http://{text}"
    if not re.fullmatch(r"\w+://([^\s/?#@]*@)?([\w.-]+|\[[\w:.]+\])(:\d{1,5})?/?", url, re.ASCII):
        raise ValueError(
            "write it like http://user:password@host:3128, with a password's / ? # @ as %2F %3F %23 %40"
        )
    return url


def _unquoted(option: str) -> str:
    """Options are copied from scripts, where the quotes of --constraint="a&b" are not part of the value."""
    return re.sub(r"""^([^=]*=)(["'])((?:(?!\2).)+)\2$""", r"\1\3", option)


def _slurm_value(text: str) -> str:
    if "$" in text or "\\" in text:
        raise ValueError(f"{text!r} holds $ or \\, and Slurm expands no variables; write the value itself")
    return text


def _inside(text: str) -> str:
    if text.startswith("/") or ".." in text.split("/"):
        raise ValueError(f"{text!r} leaves the source tree; give a path inside it")
    return text


def _requirement(text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement:
        raise ValueError(f"{text!r} is not a requirement; write it like numpy>=1.24") from None
    return text


def _version_range(text: str) -> str:
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise ValueError(f"{text!r} is not a version range; write it like '>=11.8,<13'") from None
    return text


def _day(text: str) -> str:
    try:
        if text == "today" or datetime.date.fromisoformat(text).isoformat() == text:
            return text
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a date; write it like 2023-09-14, or today")


def _nodes(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,2}", text, re.ASCII):
        raise ValueError(f"{text!r} is not a number of nodes; give one from 1 to 999")
    return int(text)


def _known_format(version: int) -> int:
    if version != FORMAT:
        raise ValueError(f"this hpcbuild reads format {FORMAT}, not {version}; upgrade it")
    return version


def _as_list(value: Any) -> Any:
    return value if isinstance(value, (list, tuple)) else [value]


Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
Line = Annotated[str, AfterValidator(_one_line)]
PublicLine = Annotated[Line, AfterValidator(_no_credentials)]
Name = Annotated[str, _matching(r"\w[\w.+-]*", "is not a name; use letters, digits, '.', '-' and '_'")]
Word = Annotated[Line, _matching(r"[^\s,]+", "is not one word; write several as a list, like [a, b]")]
Variable = Annotated[
    str,
    _matching(r"[A-Za-z_]\w*", "is not a variable name; use letters, digits and '_'"),
    AfterValidator(_not_reserved),
]
Proxy = Annotated[str, AfterValidator(_proxy)]
SlurmValue = Annotated[PublicLine, AfterValidator(_slurm_value)]
SlurmOption = Annotated[
    SlurmValue,
    _matching(r"--[a-z][a-z-]*(=.+)?", "is not a long option; write it like --gres=gpu:1"),
    AfterValidator(_unquoted),
]
InnerPath = Annotated[Line, AfterValidator(_inside)]
RequirementText = Annotated[PublicLine, AfterValidator(_requirement)]
VersionRange = Annotated[str, AfterValidator(_version_range)]
Version = Annotated[str, _matching(r"\d{1,9}(\.\d{1,9})*", "is not a version; write it like 570.26")]
Day = Annotated[str, AfterValidator(_day)]
Count = Annotated[int, Field(gt=0)]
Nodes = Annotated[int, _parsed_by(_nodes)]
Seconds = Annotated[int, _parsed_by(parse_duration)]
Interval = Annotated[int, _parsed_by(parse_interval)]
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Mebibytes = Annotated[int, _parsed_by(parse_size)]
Architecture = Annotated[int, _parsed_by(parse_architecture)]
Target = Annotated[Union[int, str], BeforeValidator(lambda value: parse_target(str(value)))]
Format = Annotated[int, AfterValidator(_known_format)]
