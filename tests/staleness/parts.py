"""Pieces of builds. Each reads the same kinds of input in its own language, and writes what it found to `p/`.

In their files, @FILES@ stands for files that are read if they exist, @FOLDERS@ for folders that are listed, and
@OUTSIDE@ for the part's folder outside the source. Each also reads SETTING_OF_NAME and runs NAME-tool.
"""

from typing import NamedTuple


class Part(NamedTuple):
    command: str
    """Run at the top of the source."""
    files: dict[str, str]
    compiles: bool = False


_C = """\
#include <searched.h>
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 9
#endif
#ifndef FLAG
#define FLAG 9
#endif
#define QUOTED(x) #x
#define TEXT(x) QUOTED(x)
const char answer[] = "<answer " FOUND " " TEXT(SEARCHED) TEXT(OPTIONAL) TEXT(FLAG) ">";
"""

_SETUP = """\
import os, subprocess, sys
from setuptools import Extension, find_packages, setup

found = [open(name).read() for name in "@FILES@".split() if os.path.exists(name)]
found += [name for folder in "@FOLDERS@".split() for name in sorted(os.listdir(folder))]
found += [os.getenv("SETTING_OF_SETUPTOOLS", ""), subprocess.check_output("setuptools-tool", text=True)]
if "bdist_wheel" in sys.argv:
    for command in open("commands").read().splitlines():
        subprocess.check_call(command.split())
macros = [("FOUND", '"%s"' % ",".join(" ".join(found).split()))]
native = Extension("p._n", ["setuptools.part/n.c"], define_macros=macros)
setup(name="p", version="1", packages=find_packages(), package_data={"p": ["*.txt", "*.so"]}, ext_modules=[native])
"""

_EXTENSION = """\
#include <Python.h>
static PyModuleDef self = {PyModuleDef_HEAD_INIT, "_n"};
PyMODINIT_FUNC PyInit__n(void) { return PyModuleDef_Init(&self); }
"""

_MAKEFILE = """\
FOUND := $(shell cat $(wildcard @FILES@) /dev/null)
FOUND += $(notdir $(sort $(wildcard $(addsuffix /*,@FOLDERS@))))
FOUND += $(SETTING_OF_MAKE) $(shell make-tool)

p/libmake.so: make.part/n.o
\t$(CC) -shared $< -o $@

make.part/n.o: make.part/n.c
\t$(CC) $(CFLAGS) -fPIC -DFOUND='"$(FOUND)"' -c $< -o $@
"""

_CMAKE = """\
cmake_minimum_required(VERSION 3.18)
project(part NONE)
get_filename_component(top .. ABSOLUTE)
foreach(name @FILES@)
  get_filename_component(path ${name} ABSOLUTE BASE_DIR ${top})
  if(EXISTS ${path})
    file(READ ${path} text)
    list(APPEND found ${text})
  endif()
endforeach()
foreach(name @FOLDERS@)
  get_filename_component(path ${name} ABSOLUTE BASE_DIR ${top})
  file(GLOB names RELATIVE ${path} ${path}/*)
  list(APPEND found ${names})
endforeach()
find_program(tool cmake-tool)
execute_process(COMMAND ${tool} OUTPUT_VARIABLE said)
find_package(Library CONFIG REQUIRED)
file(WRITE ${top}/p/cmake.txt "${found} $ENV{SETTING_OF_CMAKE} ${said} ${LIBRARY}")
"""

_MESON = """\
project('part')
fs = import('fs')
top = meson.current_source_dir() / '..'
found = []
foreach name : '@FILES@'.split()
  if fs.exists(top / name)
    found += fs.read(top / name)
  endif
endforeach
foreach name : '@FOLDERS@'.split()
  found += run_command('ls', top / name, check: true).stdout()
endforeach
found += run_command('printenv', 'SETTING_OF_MESON', check: false).stdout()
found += run_command(find_program('meson-tool'), check: true).stdout()
found += dependency('library', method: 'pkg-config').version()
made = configure_file(output: 'meson.txt', command: ['echo', found], capture: true)
run_command('cp', made, top / 'p', check: true)
"""

_SHELL = """\
{
    for name in @FILES@; do
        if [ -f "$name" ]; then cat "$name"; fi
    done
    for folder in @FOLDERS@; do
        (cd "$folder" && echo *)
    done
    echo "$SETTING_OF_SHELL"
    shell-tool
} >p/shell.txt
"""

_PERL = """\
open(my $out, ">", "p/perl.txt") or die;
for my $name (qw(@FILES@)) {
    print $out readline($in) if open($in, "<", $name);
}
for my $name (qw(@FOLDERS@)) {
    opendir(my $folder, $name) or die;
    print $out sort(readdir($folder));
}
print $out $ENV{"SETTING_OF_" . "PERL"}, `perl-tool`;
"""

STATIC_PROGRAM = r"""
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    if (!freopen("p/static.txt", "w", stdout)) return 1;
    for (int i = 1; i < count; i++) {
        struct dirent **names;
        int listed = scandir(words[i], &names, NULL, alphasort);
        for (int n = 0; n < listed; n++) puts(names[n]->d_name);
        FILE *file = listed < 0 ? fopen(words[i], "r") : NULL;
        if (file) putchar(getc(file));
    }
    puts(getenv("SETTING_OF_STATIC") ? getenv("SETTING_OF_STATIC") : "");
    fflush(stdout);
    return execlp("static-tool", "static-tool", NULL);
}
"""

BACKEND = """\
import glob, os, subprocess, zipfile

METADATA = "Metadata-Version: 2.1\\nName: p\\nVersion: 1\\n"

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    os.mkdir(f"{folder}/p-1.dist-info")
    with open(f"{folder}/p-1.dist-info/METADATA", "w") as stream:
        stream.write(METADATA)
    return "p-1.dist-info"

def build_wheel(folder, config_settings=None, metadata_directory=None):
    for command in open("commands").read().splitlines():
        subprocess.check_call(command.split())
    with zipfile.ZipFile(f"{folder}/p-1-py3-none-any.whl", "w") as wheel:
        for name in glob.glob("p/*.*"):
            wheel.write(name)
        wheel.writestr("p-1.dist-info/METADATA", METADATA)
        wheel.writestr("p-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-any\\n")
        names = [*wheel.namelist(), "p-1.dist-info/RECORD"]
        wheel.writestr(names[-1], "".join(f"{name},,\\n" for name in names))
    return "p-1-py3-none-any.whl"
"""

PARTS = {
    "setuptools": Part("", {"setup.py": _SETUP, "setuptools.part/n.c": _EXTENSION + _C}, compiles=True),
    "make": Part("make -f make.part/Makefile", {"make.part/Makefile": _MAKEFILE, "make.part/n.c": _C}, True),
    "cmake": Part("cmake -S cmake.part -B cmake-build", {"cmake.part/CMakeLists.txt": _CMAKE}),
    "meson": Part("meson setup meson-build meson.part", {"meson.part/meson.build": _MESON}),
    "shell": Part("sh shell.part/generate.sh", {"shell.part/generate.sh": _SHELL}),
    "perl": Part("perl perl.part/generate.pl", {"perl.part/generate.pl": _PERL}),
    "static": Part("@OUTSIDE@/static-program @FILES@ @FOLDERS@", {}),
}
