"""A project's file as code that does no work. Each call, loop and statement goes through `__proof__`, a `Trial`."""

from __future__ import annotations

import ast
import copy
import types
import warnings
from typing import Any, Iterable, Iterator, NamedTuple

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAKE_NAMES = (b"globals()", b"locals()", b"vars()", b"exec(", b"sys.modules")


class Statement(NamedTuple):
    """What a `Trial` knows of the statement that it is running."""

    file: str
    line: int
    binds: tuple[str, ...] = ()
    module: str = ""
    """What it imports, with the dots of a relative import."""
    name: str = ""
    refuses: bool = False
    """It raises an error to refuse the env, and not the command line or the data."""
    in_try: bool = False
    in_function: bool = False


class Rewritten:
    def __init__(self, file: str, source: bytes, is_script: bool) -> None:
        """Raises SyntaxError as Python would."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree: Any = ast.parse(source, file)
        self.file = file
        self.makes_names = any(text in source for text in _MAKE_NAMES)
        self._functions: dict[int, Any] = {}
        futures = [node for node in tree.body if getattr(node, "module", "") == "__future__"]
        body = [node for node in tree.body if node not in futures]
        imports = [node for node in body if isinstance(node, (ast.Import, ast.ImportFrom))]
        rewriter = _Rewriter(file, self._functions, refuses=not is_script)
        try:
            tree.body = futures + rewriter.block(body)
            self.code = _compile(tree, file)
        except (SyntaxError, RecursionError):  # Rewritten, it is nested more deeply than Python allows.
            tree.body, self.makes_names = futures + _Rewriter(file, {}).block(imports), True
            self.code = _compile(tree, file)

    def with_body(self, stub: types.FunctionType) -> types.FunctionType | None:
        """Return a function of the module with its body, which is rewritten only once it is called."""
        line = stub.__code__.co_firstlineno
        known = self._functions.get(line)
        if known is None or stub.__qualname__ != stub.__name__ or stub.__name__ == "<lambda>":
            return None
        if isinstance(known, ast.FunctionDef):
            tree: Any = ast.parse("")
            known.body = _Rewriter(self.file, {}, in_function=True).block(known.body)
            tree.body = [known]
            for constant in _compile(tree, self.file).co_consts:
                if getattr(constant, "co_name", "") == stub.__name__:
                    self._functions[line] = constant
        function = types.FunctionType(self._functions[line], stub.__globals__, None, stub.__defaults__)
        function.__kwdefaults__ = stub.__kwdefaults__
        return function


def _compile(tree: ast.Module, file: str) -> types.CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)


def _proof(name: str) -> ast.expr:
    return ast.Attribute(ast.Name("__proof__", ast.Load()), name, ast.Load())


def _ask(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_proof(name), list(arguments), [])


def _within(manager: ast.expr, body: list[ast.stmt]) -> ast.stmt:
    return ast.With([ast.withitem(manager, None)], body)


def _bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Tuple, ast.List, ast.Starred)):
        if isinstance(node.ctx, ast.Store):
            for part in ast.walk(node):
                if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                    yield part.id
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)


def _mentions(node: ast.AST, word: str) -> bool:
    return word in ast.dump(node).lower()


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self, file: str, functions: dict[int, Any], refuses: bool = False, in_function: bool = False
    ):
        self._context = Statement(file, 0, refuses=refuses, in_function=in_function)
        self._functions = functions

    def block(self, body: Iterable[ast.stmt], **context: Any) -> list[ast.stmt]:
        outer, self._context = self._context, self._context._replace(**context)
        rewritten = []
        for node in body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                rewritten += [self._import(node, alias) for alias in node.names]
            elif isinstance(node, (ast.Global, ast.Nonlocal)):
                rewritten.append(node)
            else:
                refuses = isinstance(node, ast.Raise) and self._context.refuses
                refuses |= isinstance(node, ast.Assert) and _mentions(node.test, "version")
                binds = tuple(_bound_names(node))
                rewritten.append(self._step(node, self.visit(node), binds=binds, refuses=refuses))
        self._context = outer
        return rewritten

    def _step(self, node: ast.stmt, inner: Any, **about: Any) -> ast.stmt:
        statement: Any = tuple(self._context._replace(line=node.lineno, **about))
        body = inner if isinstance(inner, list) else [inner]
        return ast.copy_location(_within(_ask("step", ast.Constant(statement)), body), node)

    def _import(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
        """Each name gets a statement of its own, so that all that are lacking are told in one run."""
        single = copy.copy(node)
        single.names = [alias]
        module, name = alias.name, ""
        if isinstance(node, ast.ImportFrom):
            module, name = "." * node.level + (node.module or ""), alias.name
        return self._step(node, single, binds=tuple(_bound_names(alias)), module=module, name=name)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _ask("callee", node.func)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        for target in node.targets:
            if isinstance(target, ast.Attribute):
                target.value = _ask("holder", target.value)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        node.left = _ask("known", self.visit(node.left))
        node.comparators = [_ask("known", self.visit(each)) for each in node.comparators]
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return _proof("unknown")

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _ask("items", node.iter)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        node.target, node.iter = self.visit(node.target), _ask("items", self.visit(node.iter))
        node.body, node.orelse = self.block(node.body, refuses=False), self.block(node.orelse, refuses=False)
        return node

    def visit_While(self, node: ast.stmt) -> ast.AST:
        return ast.Raise(_proof("Undecided"), None)

    visit_Match = visit_TryStar = visit_While

    def visit_If(self, node: ast.If) -> ast.AST:
        refuses = _mentions(node.test, "version") and not self._context.in_function
        node.test, node.body = self.visit(node.test), self.block(node.body, refuses=refuses)
        if len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
            self.visit(node.orelse[0])
        else:
            node.orelse = self.block(node.orelse, refuses=refuses)
        return node

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        may_fail = any(_mentions(item.context_expr, "suppress") for item in node.items)
        for item in node.items:
            rewritten.append(ast.Expr(self.visit(item.context_expr)))
            if item.optional_vars:
                rewritten.append(ast.Assign([self.visit(item.optional_vars)], _proof("unknown")))
        if may_fail:
            handler = ast.ExceptHandler(None, None, [ast.copy_location(ast.Pass(), node)])
            return [*rewritten, self.visit_Try(ast.Try(node.body, [handler], [], []))]
        return rewritten + self.block(node.body)

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        if node.handlers:
            node.body = [_within(_ask("guard"), self.block(node.body, in_try=True))]
            for handler in node.handlers:
                handler.type = handler.type and self.visit(handler.type)
                handler.body = self.block(handler.body, refuses=False)
            node.handlers.insert(0, ast.ExceptHandler(_proof("Undecided"), None, [ast.Raise(None, None)]))
        else:
            node.body = self.block(node.body)
        node.orelse, node.finalbody = self.block(node.orelse), self.block(node.finalbody)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
        stub = copy.copy(node)
        stub.body, stub.decorator_list = [ast.Return(_proof("unknown"))], []
        self.generic_visit(stub)
        stub.decorator_list = [_ask("decorator", self.visit(each)) for each in node.decorator_list]
        if node.name == "__getattr__":
            return [stub, ast.Assign([ast.Name(node.name, ast.Store())], _proof("unknown"))]
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            self._functions[node.lineno] = node
        return [stub]

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        body, node.body = node.body, []
        self.generic_visit(node)
        node.decorator_list = [_ask("class_decorator", each) for each in node.decorator_list]
        node.body = self.block(body, in_try=False)
        return node
