"""A source fix changes what a library has dropped, and nothing that the package itself means."""

import re
import shutil
from pathlib import Path

import pytest

from orchestrator.config.fixes import known_fixes
from orchestrator.home import Home
from orchestrator.payload.launcher.fixes import editing
from orchestrator.payload.launcher.fixes.compiler_errors import CompilerError, errors_in
from orchestrator.payload.launcher.fixes.sources import Sources
from tests.beds.machine import PROJECT
from tests.beds.researcher import NO_GPU

# In a case, «old→new» is a place that the fix must change. All else must stay.
MARK = re.compile(r"«(.*?)→(.*?)»", re.DOTALL)
MAP = "«→#include <map>\n»"


@pytest.fixture
def check(tmp_path):
    def check(name, files, error_in="a.cpp", lines=(), unread=()):
        files = files if isinstance(files, dict) else {"a.cpp": files}
        for file, text in files.items():
            (tmp_path / file).parent.mkdir(exist_ok=True)
            (tmp_path / file).write_bytes(MARK.sub(r"\1", text).encode())
        (fix,) = [fix for fix in known_fixes(Home.from_environment()) if fix.name == name]
        failed = str(tmp_path / error_in)
        error = CompilerError(failed, "", tuple((failed, line) for line in lines))
        read = [str(tmp_path / file) for file in files if file not in unread]
        for _ in range(2):
            sources = Sources(str(tmp_path), str(tmp_path / "a.cpp"), read)
            for path, text, _ in editing.edits(sources, fix, [(error, re.match("(map)", "map"))]):
                Path(path).write_bytes(text.encode())
            for file, text in files.items():
                assert (tmp_path / file).read_bytes().decode() == MARK.sub(r"\2", text)

    return check


@pytest.mark.parametrize(
    "text",
    [
        f"{MAP}int x;",
        f"\ufeff{MAP}int x;",
        f"/* #include <a> */\n#define NDEBUG\n#include <a>\n{MAP}\nint x;\n#include <b>\n",
        f"#include <a>\n{MAP}#ifdef X\n#include <b>\nint x;\n#endif\n",
        f"#ifndef A_H\n#define A_H\n{MAP}int x;\n#endif\n",
        f"#if !defined(A_H)\n#define A_H\n#include <a>\n{MAP}int x;\n#endif\n",
        f"{MAP}#ifndef N\n#define N 3\n#endif\nint x;\n",
        f"{MAP}#define F(x) \\\n  x\nnamespace a {{\n#include <b>\n}}\n",
        f"#pragma once\n{MAP}#pragma pack(push, 1)\n#include <a>\nint x;",
        f"#include <a>\n{MAP}#pragma GCC visibility push(hidden)\n#include <b>\n",
        f"#include <a>\n{MAP}#define float double\n#include <b>\n",
        f'{MAP}_Pragma("pack(1)")\n#include <a>\n',
        "#include <a>\r\n«→#include <map>\r\n»int x;\r\n",
    ],
)
def test_where_an_include_goes(check, text):
    check("standard-by-name", text)


@pytest.mark.parametrize(
    "includer",
    [
        'namespace lab {\n#include "b.cuh"\n}',
        '#pragma pack(1)\n#include "b.cuh"\n',
        '#include "packed.cuh"\n#include "b.cuh"\n',
        'void f() {\n#include "outer.cuh"\n}',
    ],
)
def test_a_header_that_any_file_includes_in_a_scope_gets_no_include(check, includer):
    files = {
        "a.cpp": f'#define NDEBUG\n{MAP}#include "b.cuh"\n',
        "b.cuh": "std::map<int, int> m;",
        "other.cpp": includer,
        "outer.cuh": '#include "b.cuh"\n',
        "packed.cuh": "#pragma pack(push, 1)\n",
    }
    check("standard-by-name", files, error_in="b.cuh", unread=["other.cpp", "outer.cuh", "packed.cuh"])


TYPE = "«type→scalar_type»()"
DISPATCHES = {
    "commented-copy": f'// AT_DISPATCH_FLOATING_TYPES(\nAT_DISPATCH_FLOATING_TYPES_AND_HALF(\n x.{TYPE}, "f", g);',
    "only-the-type": f'AT_DISPATCH_X(a[f(1, "}}")].{TYPE}, "n", [&] {{ f(b.type(), 1); }})',
    "extra-types": f'AT_DISPATCH_ALL_TYPES_AND2(a, b, (p->{TYPE}) /* , */, "n", f)',
    "own-macro": "#define DISPATCH_DEVICE(d, f) f(d)\nDISPATCH_DEVICE(x.device().type(), f); DISPATCH_IT(y.type(), f)",
    "own-macro-like-torchs": "#define AT_DISPATCH_DEVICE(d, f) f(d)\nAT_DISPATCH_DEVICE(x.device().type(), f);",
    "wrappers": f"#define A(d, t) B(t)\n#define B(...) AT_DISPATCH_X(__VA_ARGS__)\nA(d.type(), x.{TYPE});",
    "in-a-macro": f'#define RUN(x) \\\n AT_DISPATCH_X(x.{TYPE}, "n", f)\n',
    "variables": """
void f() { const auto& t = x.type(); { auto t = x.scalar_type(); } AT_DISPATCH_X(t«→.scalarType()», "n", g); }
void g(at::ScalarType t) { AT_DISPATCH_X(t, "n", g); }
void h(const at::DeprecatedTypeProperties& t) { AT_DISPATCH_X(t«→.scalarType()», "n", g); }
""",
}


@pytest.mark.parametrize("case", DISPATCHES)
def test_dispatching(check, case):
    check("dispatch-on-type", DISPATCHES[case])


def test_the_compiler_says_which_type_is_a_tensors(check):
    text = f'struct Job {{ int type(); }};\nAT_DISPATCH_X(job.type(), "n", f);\nAT_DISPATCH_X(\nx.{TYPE}, "n", f);'
    check("dispatch-on-type", text, lines=[3])
    said = b"D.h:9:1: error: no\nD.h:5:2: note: in expansion of macro 'S'\na.cpp:3:2: note: in expansion of macro 'A'"
    assert errors_in(said)[0].places == (("D.h", 9), ("D.h", 5), ("a.cpp", 3))


CHECK = "«AT_CHECK→TORCH_CHECK»"
LERP, CONCEPT = "«lerp→own_lerp»", "«concept→own_concept»"
CASES = {
    "not-code": ("at-check", f'int n = 1\'000; {CHECK}(c == \'"\', R"x(AT_CHECK)")x"); // a \\\n AT_CHECK\n'),
    "conditions": ("at-check", f"#ifdef AT_CHECK\n#endif\n#define MINE(x) {CHECK}(x); x##AT_CHECK\n"),
    "own-macro": (
        "check-comparisons",
        "#define CHECK_EQ(a, b) f(a)\nvoid f() { CHECK_EQ(1, 2); «→TORCH_»CHECK_GT(1, 2); }",
    ),
    "own-function": ("thc-rounding", "template <class T> T THCCeilDiv(T a, T b);\nint x = THCCeilDiv(1, 2);"),
    "own-member": (
        "thc-assertions",
        """struct __align__(8) Log : Base { void THAssert(bool); Log(); void f() { THAssert(1); } };
Log::Log() : a{1}, b{2} { THAssert(1); }
void g(Log log) { log.THAssert(1); lab::THAssert(1); «THAssert→TORCH_INTERNAL_ASSERT»(1); }""",
    ),
    "statements": (
        "thc-state",
        "«static THCState *s = at::globalContext().lazyInitCUDA();→»\nvoid f();\n«extern THCState\n*state;→»\n"
        "thread_local THCState *t = at::globalContext().lazyInitCUDA();\nint x;",
    ),
    "side-effects": ("thc-memory", "void f() { THCudaFree(next_state(), p); }"),
    "headers": (
        "nvtx-header",
        {
            "a.cpp": '«# include "nvToolsExt.h"→#include <nvtx3/nvToolsExt.h>» // x\n#include <nvToolsExtCuda.h>\n',
            "own/nvToolsExtCuda.h": "",
        },
    ),
    "keywords": (
        "new-keywords",
        f"""struct N {{ N(int {CONCEPT}) : {CONCEPT}({CONCEPT}) {{ concept_ = {CONCEPT} % 2; }}
  int concept_, {CONCEPT}; }};
template <class T> concept C = requires (T t) {{ t.«requires→own_requires»; }}; // concept
template <class T> requires C<T> void f(T);""",
    ),
    "fresh-name": ("new-keywords", {"a.cpp": "int «concept→own_concept_»;", "b.h": "int own_concept;"}),
    "spelt-by-a-macro": (
        "new-keywords",
        "#define S(x) #x\n#define BIND(x) def(S(x), x)\nint concept; BIND(concept);",
    ),
    "lerp": (
        "own-lerp",
        f"""namespace lab {{ template <class T> T {LERP}(T a); }}
float {LERP}(float a) {{ return lab::{LERP}(a) + ::{LERP}(a) + std::lerp(a) + at::lerp(t) + t.lerp(a); }}
struct Color {{ Color lerp(Color); Color mix(Color c) {{ return lerp(c); }} }};
Color Color::lerp(Color c) {{ return lerp(c); }}
#include <torch/extension.h>
void bind() {{ m.def("lerp", &{LERP}); }}""",
    ),
    "inherited-lerp": (
        "own-lerp",
        "float lerp(float);\nstruct A { int lerp(int); };\nstruct B : A { int f() { return lerp(1); } };",
    ),
    "the-standards-lerp": (
        "own-lerp",
        "float x = 2 * lerp(a, b, t);\nfloat f() { return 2 * lerp(a, b, t); }",
    ),
    "braces-in-branches": (
        "own-lerp",
        f"#if A\nvoid f(int) {{\n#else\nvoid f() {{\n#endif\n}}\nfloat {LERP}(float);",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_own_names_keep_their_meaning(check, case):
    check(*CASES[case])


def test_files_that_the_failed_compile_does_not_read_count_too(check):
    check("own-lerp", {"a.cpp": f"float {LERP}(float);", "b.cu": f"float x = {LERP}(1);"}, unread=["b.cu"])
    files = {"a.cpp": f"{CHECK}(1);", "shared.h": "AT_CHECK(1);", "b.cu": "#define AT_CHECK(x)\n"}
    check("at-check", files, unread=["b.cu"])


def test_a_fix_file_of_the_released_format(check):
    folder = Home.from_environment().config[0] / "fixes"
    shutil.copytree(PROJECT / "tests/released/4786544/shipped/fixes", folder)
    check("dispatch-on-type", DISPATCHES["commented-copy"])
    check(
        "thc-check", "«→#include <ATen/cuda/Exceptions.h>\n»«THCudaCheck→AT_CUDA_CHECK»(x); // THCudaCheck\n"
    )


SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CppExtension
sources = ["module.cpp", "graph.cpp", "index.cpp", "mix.cpp", "op.cpp"]
setup(name="old", version="1.0", ext_modules=[CppExtension("old", sources, extra_compile_args=["-std=c++20"])])
"""
PROGRAM = {
    "setup.py": SETUP,
    "module.cpp": """#include <Python.h>
int label(), sum(), mixed(), width();
static PyObject* values(PyObject*, PyObject*) { return Py_BuildValue("iiii", label(), sum(), mixed(), width()); }
static PyMethodDef methods[] = {{"values", values, METH_NOARGS, ""}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "old", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_old() { return PyModule_Create(&definition); }
""",
    "graph.cpp": """struct Node { void set(int concept) { concept_ = concept; } int concept_ = -1; };
int label() { Node node; node.set(7); return node.concept_; }
""",
    "record.h": """#pragma once
#pragma pack(push, 1)
struct Record { char tag; int size; };
#pragma pack(pop)
inline int total(const std::map<int, Record>& records) {
  int sum = 0;
  for (auto& each : records) sum += each.second.size;
  return sum;
}
""",
    "index.cpp": """#include <string>
#include "record.h"
int sum() { std::map<int, Record> records; for (int i = 1; i <= 4; i++) records[i] = {'r', i}; return total(records); }
""",
    "mix.cpp": """#include <math.h>
float lerp(float, float, float) { return 30; }
int mixed() { return lerp(0.f, 8.f, 0.5f) + std::lerp(0.f, 8.f, 0.5f); }
""",
    "op.cpp": """#include <ATen/Dispatch.h>
#include <ATen/ops/zeros.h>
#define DISPATCH_DEVICE(where, cpu, gpu) ((where) == c10::kCPU ? (cpu) : (gpu))
struct Job { at::ScalarType type() { return at::kDouble; } at::ScalarType scalar_type() { return at::kFloat; } };
int width() {
  at::Tensor x = at::zeros({1});
  int bytes = 0;
  // AT_DISPATCH_ALL_TYPES(
  AT_DISPATCH_FLOATING_TYPES(
      x.type(), "width", [&] { bytes = sizeof(scalar_t); });
  AT_DISPATCH_FLOATING_TYPES(Job().type(), "width", [&] { bytes += sizeof(scalar_t); });
  return DISPATCH_DEVICE(x.device().type(), bytes, 0);
}
""",
}


def test_a_fixed_program_computes_what_its_author_meant(user):
    user.env = user.new_env("torch-env", torch=True)
    for name, text in PROGRAM.items():
        user.write(f"old/{name}", text)

    user.run("submit", user.folder / "old", *NO_GPU)

    assert user.python("import torch, old; print(old.values())") == "(7, 10, 34, 12)"
