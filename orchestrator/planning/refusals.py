"""Telling a backend's failure that every job would repeat from one that the login node may have caused."""

from __future__ import annotations

import ast
import operator
import re
from typing import Any, Callable

from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, warning
from orchestrator.model.project import Project
from orchestrator.payload.base.failure import summary_of
from orchestrator.payload.records.spec import Answer
from orchestrator.planning.compatibility import release

_CAUSE = "build-would-fail"
# What a compute node may have more of, or a job's toolchain may change.
_OF_THE_NODE = re.compile(
    r"(?<![a-z_])(cuda|gpu|nvidia|driver|nvcc|compiler|cmake|cpu|avx|slurm)|memory|thread|errno|killed"
    r"|returned non-zero|shared object|segmentation",
    re.IGNORECASE,
)
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_PYTHON_MINORS = range(7, 15)


def of_failure(project: Project, answer: Answer, env: EnvFacts, has_all_needs: bool) -> Finding:
    """Return a warning. One that a job would repeat becomes an error in `as_final`."""
    assert answer.error
    name, summary = project.recipe.name, summary_of(answer.error)
    # A bare `assert` has its reason in the line of code above it.
    reason = " ".join(answer.error.strip().splitlines()[-3:]) if summary == "AssertionError" else summary
    is_of_the_node = not answer.missing_module and _OF_THE_NODE.search(reason)
    if not (answer.fails_by_itself and has_all_needs) or answer.downloads or is_of_the_node:
        fix = "Its requirements are read from its files instead. If the job fails too, its log has the whole error."
        return warning("backend-failed", f"{name}'s build backend fails on this node: {summary}", fix=fix)
    fix = "Correct its build script, or take another revision. If it fails only on this node, add --force."
    if python := _python_it_takes(project.source.build_file("setup.py"), env.version):
        fix = f"It refuses the env's Python. In the project's folder: hpcbuild setup --create ./env --python {python}"
    elif answer.missing_module:
        fix = f"Install the package that has {answer.missing_module} first, or add it with --with."
    return warning(_CAUSE, f"{name}'s build stops before it compiles anything: {summary}", fix=fix)


def as_final(findings: list[Finding], is_forced: bool) -> list[Finding]:
    """Return the findings once resolving has ended. Until then, another package could still have cured a failure."""
    final = []
    for finding in findings:
        if finding.cause == _CAUSE and not is_forced:
            finding = finding.model_copy(update={"level": "error"})
        final.append(finding)
    return final


def _python_it_takes(setup: str, python: str) -> str | None:
    """Return the nearest Python that passes the script's tests of its version, if the env's does not."""
    try:
        statements = ast.parse(setup).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    present = release(python)[1]
    if not _refuses(statements, present):
        return None
    for minor in sorted(_PYTHON_MINORS, key=lambda minor: abs(minor - present)):
        if not _refuses(statements, minor):
            return f"3.{minor}"
    return None


def _refuses(statements: list[ast.stmt], minor: int) -> bool:
    for statement in statements:
        try:
            if isinstance(statement, ast.Assert) and not _value(statement.test, minor):
                return True
            if isinstance(statement, ast.If) and _stops(statement.body[-1]) and _value(statement.test, minor):
                return True
        except (ValueError, TypeError, LookupError):
            continue  # It tests something else.
    return False


def _stops(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or "exit(" in ast.unparse(statement)


def _value(node: ast.expr, minor: int) -> Any:
    """Work out a test of `sys.version_info` for Python 3.`minor`, without running the script."""
    text = ast.unparse(node).removeprefix("sys.")
    if text.startswith("version_info") and isinstance(node, (ast.Attribute, ast.Name)):
        return {"": (3, minor, 20), ".major": 3, ".minor": minor}[text.removeprefix("version_info")]
    if isinstance(node, ast.Subscript):
        if isinstance(node.slice, ast.Slice):
            return _value(node.value, minor)[: ast.literal_eval(node.slice.upper or "None")]
        return _value(node.value, minor)[ast.literal_eval(node.slice)]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return not _value(node.operand, minor)
    if isinstance(node, ast.BoolOp):
        values = [_value(each, minor) for each in node.values]
        return all(values) if isinstance(node.op, ast.And) else any(values)
    if isinstance(node, ast.Compare):
        values = [_value(each, minor) for each in (node.left, *node.comparators)]
        return all(
            _COMPARISONS[type(op)](left, right) for op, left, right in zip(node.ops, values, values[1:])
        )
    return ast.literal_eval(node)
