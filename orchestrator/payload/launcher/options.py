"""The options of GCC and nvcc, and the languages that they give to files."""

from __future__ import annotations

from typing import NamedTuple

INPUT = "input"
"""The name of an argument that is a file."""
UNKNOWN = "unknown"
"""The name of an argument that is not understood."""


class Argument(NamedTuple):
    """An option with its value, or a file."""

    name: str
    """The option's short spelling, such as `-I`, or a family such as `-f`. Else `INPUT` or `UNKNOWN`."""
    value: str
    words: tuple[str, ...]
    """As it was written."""

    def with_value(self, value: str) -> Argument:
        """Return the argument in the same spelling, with another value."""
        *before, last = self.words
        return Argument(self.name, value, (*before, last[: len(last) - len(self.value)] + value))


def _spellings(table: str) -> dict[str, str]:
    """Return the short name of each spelling in `table`, whose entries are written `short|other|other`."""
    names = {}
    for entry in table.split():
        spellings = entry.split("|")
        for spelling in spellings:
            names[spelling] = spellings[0]
    return names


_GCC_FLAGS = _spellings("""
    -c|--compile -E|--preprocess -S|--assemble -M -MM -MD -MMD -MP -MG -C -CC -P -H -v|--verbose -w -s -r -p -pg
    -shared|--shared -static|--static -static-pie -pie -no-pie -rdynamic -symbolic -pthread -pipe -ansi -undef
    -pedantic|--pedantic -pedantic-errors -trigraphs -coverage|--coverage -save-temps|--save-temps -dM -dD
    -nostdinc -nostdinc++ -nostdlib -nostdlib++ -nostartfiles -nodefaultlibs -no-canonical-prefixes
    -shared-libgcc -static-libgcc -static-libstdc++ -static-libgfortran -static-libasan -static-libubsan
    --version --help -dumpversion -dumpfullversion -dumpmachine -dumpspecs
""")
# The value is the next word, or is joined: directly, or with `=` to a long spelling.
_GCC_WITH_VALUE = _spellings("""
    -o|--output -x|--language -D|--define-macro -U|--undefine-macro -I|--include-directory -isystem -iquote
    -idirafter -isysroot -include|--include -imacros -MF -MT -MQ -L|--library-directory -l -B -T -u -z -e
    -Xlinker -Xassembler --sysroot --param -std|--std -specs|--specs
""")
# All that begins like this is one word. The first that fits counts.
_GCC_FAMILIES = {
    "-std=": "-std",
    "-specs=": "-specs",
    "-Wl,": "-Wl",
    "-Wa,": "-Wa",
    "-Wp,-D": "-Wp",
    "-Wp,-U": "-Wp",
    # These bring in files that no list of dependencies names.
    "-Wp,": UNKNOWN,
    "-fplugin": UNKNOWN,
    "-fmodule": UNKNOWN,
    "-fprofile-use": UNKNOWN,
    "-fauto-profile": UNKNOWN,
    "-fbranch-probabilities": UNKNOWN,
    "-print-": "-print",
    "--print-": "-print",
    "-W": "-W",
    "-O": "-O",
    "-f": "-f",
    "-g": "-g",
    "-m": "-m",
}

_NVCC_FLAGS = _spellings("""
    -c|--compile -dc|--device-c -dw|--device-w -dlink|--device-link -link|--link -lib|--lib -run|--run
    -cuda|--cuda -cubin|--cubin -fatbin|--fatbin -ptx|--ptx -optix-ir|--optix-ir -ltoir|--ltoir -E|--preprocess
    -M|--generate-dependencies -MM|--generate-nonsystem-dependencies -MP|--generate-dependency-targets
    -MD|--generate-dependencies-with-compile -MMD|--generate-nonsystem-dependencies-with-compile
    -shared|--shared -r|--relocatable-link -pg|--profile -g|--debug -G|--device-debug -m64|--m64
    -lineinfo|--generate-line-info -dlto|--dlink-time-opt -lto|--lto -gen-opt-lto|--gen-opt-lto
    -noeh|--no-exceptions -nohdinitlist|--no-host-device-initializer-list -nodlink|--no-device-link
    -nohdmoveforward|--no-host-device-move-forward -objtemp|--objdir-as-tempdir -noprof|--dont-use-profile
    -expt-relaxed-constexpr|--expt-relaxed-constexpr -extended-lambda|--extended-lambda
    -expt-extended-lambda|--expt-extended-lambda -allow-unsupported-compiler|--allow-unsupported-compiler
    -forward-unknown-to-host-compiler|--forward-unknown-to-host-compiler
    -forward-unknown-to-host-linker|--forward-unknown-to-host-linker -forward-unknown-opts|--forward-unknown-opts
    -dryrun|--dryrun -v|--verbose -keep|--keep -save-temps|--save-temps -clean|--clean-targets
    -use_fast_math|--use_fast_math -extra-device-vectorization|--extra-device-vectorization --no-align-double
    -w|--disable-warnings -keep-device-functions|--keep-device-functions -src-in-ptx|--source-in-ptx
    -restrict|--restrict -Wreorder|--Wreorder -Wdefault-stream-launch|--Wdefault-stream-launch
    -Wmissing-launch-bounds|--Wmissing-launch-bounds -Wext-lambda-captures-this|--Wext-lambda-captures-this
    -Wno-deprecated-declarations|--Wno-deprecated-declarations
    -Wno-deprecated-gpu-targets|--Wno-deprecated-gpu-targets -res-usage|--resource-usage
    -ewp|--extensible-whole-program -no-compress|--no-compress -astoolspatch|--compile-as-tools-patch
    -err-no|--display-error-number -no-err-no|--no-display-error-number -aug-hls|--augment-host-linker-script
    -reloc-ptx|--relocatable-ptx -fdevice-syntax-only|--fdevice-syntax-only -jobserver|--jobserver
    -use-local-env|--use-local-env -force-cl-env-setup|--force-cl-env-setup -concat|--concat
    -code-ls|--list-gpu-code -arch-ls|--list-gpu-arch -h|--help -V|--version
""")
# The value is the next word, or follows `=`. To an option of one letter it may also be joined directly.
_NVCC_WITH_VALUE = _spellings("""
    -o|--output-file -x|--x -std|--std -O|--optimize -m|--machine -t|--threads -e|--entries
    -D|--define-macro -U|--undefine-macro -I|--include-path -isystem|--system-include -include|--pre-include
    -L|--library-path -l|--library -MF|--dependency-output -MT|--dependency-target-name -optf|--options-file
    -arch|--gpu-architecture -code|--gpu-code -gencode|--generate-code -rdc|--relocatable-device-code
    -Xcompiler|--compiler-options -Xlinker|--linker-options -Xarchive|--archive-options -Xptxas|--ptxas-options
    -Xnvlink|--nvlink-options -Xfatbin|--fatbin-options -Xcudafe|--cudafe-options -Xcicc|--cicc-options
    -ccbin|--compiler-bindir -arbin|--archiver-binary -cudart|--cudart -cudadevrt|--cudadevrt
    -ldir|--libdevice-directory -target-dir|--target-directory -keep-dir|--keep-dir -time|--time
    -opt-info|--optimization-info -Ofc|--Ofast-compile -dopt|--dopt -maxrregcount|--maxrregcount
    -ftemplate-backtrace-limit|--ftemplate-backtrace-limit -ftemplate-depth|--ftemplate-depth
    -ftz|--ftz -prec-div|--prec-div -prec-sqrt|--prec-sqrt -fmad|--fmad -default-stream|--default-stream
    -static-global-template-stub|--static-global-template-stub -Werror|--Werror -run-args|--run-args
    -device-entity-has-hidden-visibility|--device-entity-has-hidden-visibility
    -split-compile|--split-compile -split-compile-extended|--split-compile-extended
    -diag-error|--diag-error -diag-suppress|--diag-suppress -diag-warn|--diag-warn -hls|--host-linker-script
    -brief-diag|--brief-diagnostics -jtd|--jump-table-density -compress-mode|--compress-mode
    -device-stack-protector|--device-stack-protector -frandom-seed|--frandom-seed -sanitize|--sanitize
    -fdevice-time-trace|--fdevice-time-trace
""")
_NVCC_JOINED = ("-D", "-U", "-I", "-L", "-l", "-O")

LINKER_INPUT = "linker input"
"""The language of a file that is not compiled."""
_GCC_SUFFIXES = _spellings("""
    c|.c c++|.cc|.cp|.cxx|.cpp|.CPP|.c++|.C cpp-output|.i c++-cpp-output|.ii c-header|.h
    c++-header|.hh|.H|.hp|.hxx|.hpp|.HPP|.h++|.tcc assembler|.s assembler-with-cpp|.S|.sx
    objective-c|.m|.mi objective-c++|.mm|.M|.mii ada|.ads|.adb d|.d|.di|.dd go|.go
    f95|.f|.for|.ftn|.f90|.f95|.f03|.f08 f95-cpp-input|.F|.FOR|.fpp|.FPP|.FTN|.F90|.F95|.F03|.F08
""")
_AS_CXX = {"c": "c++", "c-header": "c++-header", "cpp-output": "c++-cpp-output"}
_NVCC_SUFFIXES = _spellings("""
    cu|.cu c|.c c++|.cc|.cxx|.cpp cpp-output|.i c++-cpp-output|.ii|.cup ptx|.ptx assembler|.s assembler-with-cpp|.S
""")


def language_by_suffix(driver: str, suffix: str) -> str:
    """Return the language that `gcc`, `g++` or `nvcc` gives to a file, as `-x` would name it."""
    if driver == "nvcc":
        return _NVCC_SUFFIXES.get(suffix, LINKER_INPUT)
    language = _GCC_SUFFIXES.get(suffix, LINKER_INPUT)
    if driver == "g++":
        return _AS_CXX.get(language, language)
    return language


def read_for_gcc(word: str, following: str | None) -> Argument:
    """Return the option that begins with `word`. It takes the `following` word if that is its value."""
    if word in _GCC_FLAGS:
        return Argument(_GCC_FLAGS[word], "", (word,))
    if word in _GCC_WITH_VALUE:
        return _with_following(_GCC_WITH_VALUE[word], word, following)
    for start, name in _GCC_FAMILIES.items():
        if word.startswith(start):
            return Argument(name, word[len(start) :], (word,))
    if word.startswith("--"):
        spelling, _, value = word.partition("=")
        return Argument(_GCC_WITH_VALUE.get(spelling, UNKNOWN), value, (word,))
    for spelling, name in _GCC_WITH_VALUE.items():
        if word.startswith(spelling):
            return Argument(name, word[len(spelling) :], (word,))
    return Argument(UNKNOWN, "", (word,))


def read_for_nvcc(word: str, following: str | None) -> Argument:
    """Like `read_for_gcc`. nvcc hands the options that it does not know to GCC, as cmake tells it to."""
    if word in _NVCC_FLAGS:
        return Argument(_NVCC_FLAGS[word], "", (word,))
    if word in _NVCC_WITH_VALUE:
        return _with_following(_NVCC_WITH_VALUE[word], word, following)
    spelling = word.partition("=")[0].partition(" ")[0]
    if spelling in _NVCC_WITH_VALUE:
        return Argument(_NVCC_WITH_VALUE[spelling], word[len(spelling) + 1 :], (word,))
    if word[:2] in _NVCC_JOINED or (word[:2] == "-t" and word[2:].isdigit()):
        return Argument(word[:2], word[2:], (word,))
    if word[:2] in ("-o", "-x", "-u", "-z", "-e") and word[2:]:
        # More likely an option of nvcc's own, such as -odir, than GCC's -o with a value.
        return Argument(UNKNOWN, "", (word,))
    return read_for_gcc(word, following)


def _with_following(name: str, word: str, following: str | None) -> Argument:
    if following is None:
        return Argument(UNKNOWN, "", (word,))
    return Argument(name, following, (word, following))
