"""Programs that would still compile without one of a library's declarations, and then do something else.

Each is the library, the code before main, and an expression that is 1 as written.
"""

HALF = "namespace c10 { struct Half { operator float() const { return 0; } }; }"
ROUND = "namespace std { inline int round(float) { return 0; } inline int round(c10::Half) { return 1; } }"
COUNTER = "inline int started = 0; inline int start() { return ++started; }"
STARTER = f"{COUNTER} struct Starter {{ Starter(int) {{ start(); }} }};"
ADDABLE = "template <class A, class B> int addable(A a, B b) { return requires { a + b; }; }"

CHOICES = {
    "an overload in std": (
        f"{HALF} namespace std {{ inline int round(c10::Half) {{ return 1; }} }}",
        "namespace std { int round(float) { return 0; } }",
        "std::round(c10::Half())",
    ),
    "one that a system header calls": (
        f"{HALF} namespace std {{ inline int round(c10::Half) {{ return 1; }} }}",
        'namespace std { int round(float) { return 0; } }\n#include "system.h"',
        "std::nearest(c10::Half())",
    ),
    "one that is only asked about": (
        f"{HALF} {ROUND}",
        "template <class T> int has(T value) { return requires { std::round(value); }; }",
        "has(c10::Half())",
    ),
    "an overload found by one argument, which converts another": (
        """namespace at { struct Tensor {}; struct Scalar { Scalar(int) {} };
           inline int add(Tensor, Scalar) { return 1; } }""",
        "int add(...) { return 0; }",
        "add(at::Tensor(), 2)",
    ),
    "one that takes a list in braces": (
        "namespace at { struct Tensor {}; struct Pair { int a, b; }; inline int view(Tensor, Pair) { return 1; } }",
        "template <class T> int views(T t) { return requires { view(t, {1, 2}); }; }",
        "views(at::Tensor())",
    ),
    "one that a using-declaration brings to the argument's namespace": (
        """namespace c10 { template <class T> int rank(T) { return 1; } }
           namespace at { using c10::rank; struct Tensor {}; }""",
        "int rank(...) { return 0; }",
        "rank(at::Tensor())",
    ),
    "one for a template that is instantiated late": (
        """namespace c10 { inline int width(...) { return 0; } template <class T> int ask(T t) { return width(t); } }
           namespace at { struct Tensor {}; template <class T> int width(T) { return 1; } }""",
        "",
        "c10::ask(at::Tensor())",
    ),
    "one for a class that the package puts into torch's namespace": (
        """namespace c10 { inline int width(...) { return 0; } template <class T> int ask(T t) { return width(t); } }
           namespace at { template <class T> int width(T) { return 1; } }""",
        "namespace at { struct Own {}; }",
        "c10::ask(at::Own())",
    ),
    "one in an inline namespace that is opened again": (
        """namespace fmt { inline namespace v9 { inline int pick(long) { return 0; } } }
           namespace fmt { namespace v9 { inline int pick(int) { return 1; } } }""",
        "",
        "fmt::pick(1)",
    ),
    "one that a member's initializer calls": (
        "namespace at { inline int unit(int) { return 1; } struct Size { int n = 1 * unit(0); }; }",
        "",
        "at::Size().n",
    ),
    "one that a pragma calls": (
        "namespace at { inline int threads() { return 1; } }",
        "int count() {\n#pragma omp parallel num_threads(at::threads())\n{}\nreturn 1; }",
        "count()",
    ),
    "an operator that converts to a class which is never named": (
        """namespace at { struct Tensor {}; struct Scalar { Scalar(int) {} };
           inline int operator+(Tensor, const Scalar& other) { return 1; } }""",
        ADDABLE,
        "addable(at::Tensor(), 2)",
    ),
    "one whose class inherits the constructor": (
        """namespace at { struct Tensor {}; struct Number { Number(int) {} };
           struct Scalar : Number { using Number::Number; }; inline int operator+(Tensor, Scalar) { return 1; } }""",
        ADDABLE,
        "addable(at::Tensor(), 2)",
    ),
    "one whose operand converts to anything": (
        "namespace at { struct Tensor {}; struct Mode {}; inline int operator+(Tensor, Mode) { return 1; } }",
        f"{ADDABLE} struct Json {{ template <class T> operator T() const {{ return T(); }} }};",
        "addable(at::Tensor(), Json())",
    ),
    "one that takes a null pointer": (
        "namespace at { struct Tensor {}; struct Mode {}; inline int operator+(Tensor, Mode*) { return 1; } }",
        ADDABLE,
        "addable(at::Tensor(), nullptr)",
    ),
    "an assignment from braces": (
        "namespace at { struct Tensor {}; struct Pair { int a, b; }; inline void operator+=(Tensor&, Pair) {} }",
        "template <class T> int grows(T t) { return requires { t += {1, 2}; }; }",
        "grows(at::Tensor())",
    ),
    "a class that is defined after it is named": (
        """namespace at { struct Base { int n; }; struct Derived; inline Derived* none() { return nullptr; } }
           #include "version.h"
           namespace at { struct Derived : Base {}; }""",
        "int kind(void*) { return 0; } int kind(at::Base*) { return 1; }",
        "kind(at::none())",
    ),
    "a nested class that is defined outside": (
        "namespace at { struct List { struct Node; }; struct List::Node {}; }",
        "template <class T> int whole(T) { return requires { sizeof(typename T::Node); }; }",
        "whole(at::List())",
    ),
    "a specialization whose argument is computed from an unnamed class": (
        """namespace at { struct Tag { using type = int; }; template <class T> struct Same { using type = int; };
           template <class T> struct Trait { static const int value = 0; };
           template <> struct Trait<Same<Tag>::type> { static const int value = 1; }; }""",
        "",
        "at::Trait<int>::value",
    ),
    "a specialization of a template that has a namesake in torch": (
        """namespace std { template <class T> struct hash { int n = 0; }; }
           namespace c10 { struct Device {}; template <class T> struct hash {}; }
           namespace std { template <> struct hash<c10::Device> { int n = 1; }; }""",
        "",
        "std::hash<c10::Device>().n",
    ),
    "a type after an arrow, which hides another": (
        """struct Size { int n = 0; };
           namespace at { struct Size { int n = 1; }; inline auto size()->Size { return {}; } }""",
        "",
        "at::size().n",
    ),
    "the second of two constants": (
        "constexpr int high = 0; namespace at { constexpr int low = 0, high = 1; inline int top() { return high; } }",
        "",
        "at::top()",
    ),
    "a constant that a call initializes": (f"{COUNTER} const int first = start();", "", "started"),
    "a constant that a constructor initializes": (f"{STARTER} const Starter first = 1;", "", "started"),
    "a variable that looks like a function": (f"{STARTER} static Starter first(started);", "", "started"),
    "a static member": (f"{COUNTER} struct Entry {{ static inline int number = start(); }};", "", "started"),
    "a static member that is defined outside": (
        f"{COUNTER} struct Entry {{ static const int number; }}; inline const int Entry::number = start();",
        "",
        "started",
    ),
    "a function that runs at the start": (
        f"{COUNTER} [[gnu::constructor]] static void early() {{ start(); }}",
        "",
        "started",
    ),
    "a function that another file may call": ("namespace at { int exported() { return 0; } }", "", "1"),
}
