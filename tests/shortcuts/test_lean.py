"""A program means the same with lean headers. A small library stands for torch, so that each case takes a moment."""

import subprocess

import pytest

from orchestrator.payload.launcher.command import CompilerCommand
from orchestrator.payload.launcher.shortcuts import ways
from orchestrator.payload.launcher.shortcuts.lean import preprocessed
from orchestrator.payload.launcher.shortcuts.lean.declarations import UntrimmableError
from orchestrator.payload.launcher.shortcuts.lean.reach import Reach
from orchestrator.payload.launcher.shortcuts.lean.trimming import Origin, trimmed
from tests.beds import calls
from tests.beds.machine import require, sh
from tests.shortcuts.choices import CHOICES

LIBRARY = r"""
#pragma once
#include "version.h"
namespace bind {
template <class T> struct caster { static int name() { return 0; } };
template <class T> int cast(T) { return caster<T>::name(); }
template <class T> int measure(T, ...) { return 0; }
template <class T> int call_measure(T value) { return measure(value); }
struct Any { template <class T> Any(T) {} };
inline int operator+(Any, Any) { return 0; }
}
namespace at {
struct Unused { int never() const; };
inline int Unused::never() const { return 1; }
inline int unused(Unused) { return R"x(}{;)x"[0] + '}'; }
struct Tensor {
  Tensor();
  ~Tensor();
  int rank;
  int dim() const;
  int size() const;
  const int* begin() const;
  const int* end() const;
};
inline int destroyed = 0;
inline Tensor::Tensor() : rank(4) {}
inline Tensor::~Tensor() { destroyed++; }
inline int Tensor::dim() const { return rank; }
inline int Tensor::size() const { return unused({}); }
inline const int* Tensor::begin() const { return &rank; }
inline const int* Tensor::end() const { return &rank + 1; }
inline int sum(const Tensor&) { return 1; }
inline int measure(const Tensor&) { return 1; }
inline int operator+(const Tensor&, const Tensor&) { return 1; }
struct Base { virtual int kind() const { return 0; } };
struct Derived : Base { int kind() const override; };
inline int Derived::kind() const { return 1; }
enum Layout { Strided, Sparse };
inline int started = 0;
struct Registration { Registration() { started = 1; } };
static Registration registration;
constexpr int operator""_dims(unsigned long long count) { return count; }
}
namespace bind {
template <> struct caster<at::Tensor> { static int name() { return at::sum({}); } };
template <> struct caster<at::Unused> { static int name() { return 2; } };
}
namespace torch { using namespace at; namespace casting = bind; }
namespace at::native { inline int native_one() { return 1; } }
namespace torch { using namespace at::native; }
"""
SYSTEM_HEADER = """
namespace std { template <class T> int nearest(T value) { return std::round(value); } }
"""
FALLBACK_SUM = "int sum(bind::Any) { return 0; }"
# Each is the code before main, an expression that is 1 as written, and the part of `Reach` that keeps it so.
UNNAMED = {
    "a type caster": ("", "bind::cast(at::Tensor())", "_is_usable_specialization"),
    "an overload found by its argument": (FALLBACK_SUM, "sum(at::Tensor())", "_is_found_by_arguments"),
    "one that only a template calls": ("", "bind::call_measure(at::Tensor())", "_is_found_by_arguments"),
    "an operator": (
        "int operator+(bind::Any, const at::Tensor&) { return 0; }",
        "at::Tensor() + at::Tensor()",
        "_is_usable_operator",
    ),
}


def origin(path):
    if "/library/" in path:
        return Origin.TORCH
    return Origin.PACKAGE if path.endswith("main.cpp") else Origin.TOOLCHAIN


@pytest.fixture
def lean(tmp_path):
    """Preprocesses a program that returns `expression`, and trims it."""

    def make(before, expression, library=LIBRARY):
        (tmp_path / "library").mkdir(exist_ok=True)
        (tmp_path / "library/all.h").write_text(library)
        (tmp_path / "library/version.h").write_text("#define TORCH_VERSION_MAJOR 2\n")
        (tmp_path / "system.h").write_text(SYSTEM_HEADER)
        main = f'#include "library/all.h"\n{before}\nint main() {{ return {expression}; }}\n'
        (tmp_path / "main.cpp").write_text(main)
        sh(require("g++"), "-std=c++20", "-E", tmp_path / "main.cpp", "-o", tmp_path / "main.ii")
        return trimmed(preprocessed.read(tmp_path / "main.ii"), origin)

    return make


def result_of(folder, text):
    preprocessed.write(folder / "lean.ii", text)
    sh("g++", "-std=c++20", *calls.UNOPTIMIZED, "-c", "lean.ii", cwd=folder)
    sh("g++", "lean.o", "-o", "lean", cwd=folder)
    return subprocess.run([folder / "lean"]).returncode


def differences(folder):
    """Compare the calls of the last lean program with those of the program as written."""
    sh("g++", "-std=c++20", *calls.UNOPTIMIZED, "-c", "main.cpp", cwd=folder)
    return calls.differences(calls.calls_in(folder / "lean.o"), calls.calls_in(folder / "main.o"))


def test_what_a_file_cannot_reach_is_left_out(lean, tmp_path):
    file = lean("", "at::Tensor().dim()")
    assert result_of(tmp_path, file.text) == 4
    assert "Unused" not in file.text and "Derived" not in file.text
    assert {"at::unused", "at::Tensor::size"} <= file.functions and "at::Tensor::dim" not in file.functions


def test_a_macro_of_a_header_that_is_left_out_still_decides_an_if(lean, tmp_path):
    choice = "#if TORCH_VERSION_MAJOR >= 2\nint choice = 1;\n#else\nint choice = 0;\n#endif"
    file = lean(choice, "choice")
    assert "Derived" not in file.text and result_of(tmp_path, file.text) == 1


@pytest.mark.parametrize("case", UNNAMED)
def test_what_is_used_without_being_named_is_kept_by_its_guard(lean, tmp_path, monkeypatch, case):
    before, expression, guard = UNNAMED[case]
    assert result_of(tmp_path, lean(before, expression).text) == 1
    monkeypatch.setattr(Reach, guard, lambda *_: False)
    assert result_of(tmp_path, lean(before, expression).text) == 0, "it compiles, and is another program"
    assert differences(tmp_path)


@pytest.mark.parametrize("case", CHOICES)
def test_lean_code_chooses_what_it_would_as_written(lean, tmp_path, case):
    library, before, expression = CHOICES[case]
    file = lean(before, expression, f"{library}\nnamespace at {{ struct Unused {{}}; }}\n")
    assert "Unused" not in file.text
    assert result_of(tmp_path, file.text) == 1
    assert differences(tmp_path) == []


@pytest.mark.parametrize(
    "template",
    [
        "template <class T> struct Entry { static inline int number = start(); };",
        "template <class T> struct Entry { static int number; }; template <class T> int Entry<T>::number = start();",
        "template <class T> int number = start();",
    ],
)
def test_a_template_that_unused_code_could_make_run_at_the_start_is_not_trimmed(lean, template):
    with pytest.raises(UntrimmableError, match="may run code at the start"):
        lean("", "0", f"int start(); {template}")


def test_an_assertion_about_what_stays_still_fails(lean, tmp_path):
    library = "namespace at { struct Size { char c; int n; }; static_assert(sizeof(Size) == 5); }"
    preprocessed.write(tmp_path / "lean.ii", lean("", "at::Size().n", library).text)
    done = subprocess.run(["g++", "-c", "lean.ii"], cwd=tmp_path, capture_output=True, text=True)
    assert "static assertion failed" in done.stderr


@pytest.mark.parametrize(("option", "is_lean"), [("-O2", True), ("-dM", False), ("-fdirectives-only", False)])
def test_an_option_that_changes_the_preprocessors_text_rules_lean_out(option, is_lean):
    command = CompilerCommand.parse("g++", ["g++", option, "-c", "file.cpp", "-o", "file.o"])
    assert bool(ways.choose(command, uses_torch=True, threads=1)) == is_lean


@pytest.mark.parametrize(
    ("before", "expression"),
    [
        ("", "(at::Tensor(), 0) + 0 == 0"),
        ("int count() { { at::Tensor t; } return at::destroyed; }", "count()"),
        ("int count() { int n = 0; for (int each : at::Tensor()) n += each; return n; }", "count() == 4"),
        ("int ask(const at::Base& base) { return base.kind(); }", "ask(at::Derived())"),
        ("", "at::started"),
        ("using namespace torch;", "Sparse"),
        ("", "torch::native_one()"),
        ("using namespace at;", "1_dims"),
        ("namespace t = torch;", "t::casting::cast(t::Tensor())"),
        ("#define CALL(name) at::su##name", "CALL(m)(at::Tensor())"),
    ],
)
def test_the_languages_other_ways_of_reaching_a_declaration(lean, tmp_path, before, expression):
    assert result_of(tmp_path, lean(before, expression).text) == 1


@pytest.mark.parametrize("symbol", ["+", "<", "<<", "+="])
def test_a_using_declaration_of_an_operator_that_nothing_calls_still_compiles(lean, tmp_path, symbol):
    library = f"""
        namespace c10 {{ struct Half {{}}; inline int operator{symbol}(Half, Half) {{ return 0; }} }}
        namespace torch {{ using c10::operator{symbol}; struct One {{ operator int() {{ return 1; }} }}; }}
    """
    assert result_of(tmp_path, lean("", "torch::One()", library).text) == 1


def test_errors_keep_their_file_and_line(lean, tmp_path):
    library = LIBRARY + "template <class T> int broken(T t) { return t.missing; }\n"
    preprocessed.write(tmp_path / "lean.ii", lean("", "broken(1)", library).text)
    errors = subprocess.run(
        ["g++", "-std=c++20", "-c", "lean.ii"], cwd=tmp_path, capture_output=True, text=True
    )
    assert f"all.h:{library.count(chr(10))}:" in errors.stderr and "main.cpp:3:" in errors.stderr


def test_a_header_that_is_included_inside_a_declaration_is_not_trimmed(lean):
    with pytest.raises(UntrimmableError):
        lean("};", "0", "enum Names { first,")
