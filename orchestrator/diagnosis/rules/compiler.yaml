format: 1
title: Host compiler and build tools
causes:
  gcc-too-new:
    symptom: >-
      `unsupported GNU version`. cmake may complain only of `CMAKE_CUDA_ARCHITECTURES`.
    summary: >-
      The host compiler[[ (GCC {gcc})]] is newer than CUDA[[ {cuda}]] accepts[[; its limit is GCC {max_gcc}]].
    fix: >-
      `module load gcc/{max_gcc|VERSION}` or `conda install -c conda-forge gxx_linux-64={max_gcc|VERSION}`, point `CC`, `CXX` and
      `CUDAHOSTCXX` at it, and build in a clean folder.
    rules:
      - match: |
          unsupported gnu version
          unsupported clang version
          versions? later than \d+ (?:are|is) not supported
          is greater than the maximum required version
      - match: |
          cmake_cuda_architectures must be
          compiling the cuda compiler identification source file
          identifier '_float(?:32|64|128)x?' is undefined
        check: gcc-is-above-limit
      - match: |
          /bits/(?:math|cmath|iscanonical|floatn)[\w-]*\.h\(\d+\): error: << identifier '_float(?:32|64|128)x?' is undefined
          /include/(?:stdlib|wchar|math)\.h\(\d+\): error: << identifier '_float(?:32|64|128)x?' is undefined
          /bits/floatn[\w-]*\.h\(\d+\): error: << invalid combination of type specifiers
        summary: This nvcc[[ (CUDA {cuda})]] cannot read the C library's headers as a newer host compiler, usually GCC 13 or later, presents them.
        fix: >-
          Use GCC {max_gcc|12} or older (`module load`, or `conda install -c conda-forge gxx_linux-64={max_gcc|12}`) and set `CC`, `CXX` and `CUDAHOSTCXX` to it,
          or use a newer toolkit.
        with_hpcbuild: Choose a stack with GCC {max_gcc|12} or older, or with a newer toolkit (`--stack NAME`).
      - match: 'gcc version: \S'
        needs: '@collect-env'
        unless: 'cuda used to build pytorch: none'
        check: gcc-is-above-limit
        level: report

  nvcc-gcc-header-bug:
    symptom: >-
      `std_function.h: parameter packs not expanded`, or `pybind11/cast.h: expected template-name`.
    summary: This nvcc[[ (CUDA {cuda})]] mishandles a header with this GCC[[ ({gcc})]], as CUDA 11.5 does with GCC 11 and 12.1 with 12.
    fix: >-
      Point `CC`, `CXX` and `CUDAHOSTCXX` at the previous major GCC (a module, or conda-forge's `gxx_linux-64`), or use a later CUDA of the
      same major version.
    yields_to: [gcc-too-new]
    rules:
      - match: |
          (?:std_function\.h|/bits/\w+\.h)[\s\S]{0,80} << parameter packs not expanded
          std_function\.h:\d+:145:
          cast\.h:\d+:1\d\d:
          cast\.h[:(][\s\S]{0,60} << expected template-name before
          chrono[:(]...internal compiler error
          intrin\.h\(\d+\): error: (?:identifier '__builtin_ia32|argument of type)
          /include/c\+\+/[\w./]{1,60}\(\d+\): error: (?:identifier '(?:__|_float)|type name is not allowed)
          shared_ptr_base\.h[:(]...__raw

  gcc-too-old:
    symptom: >-
      `filesystem: No such file`, or `We need GCC 9 or later`.
    summary: The host compiler[[ (GCC {gcc})]] is too old for this code. Often only one of `gcc`, `g++` and `c++` was switched.
    fix: >-
      Point `CC`, `CXX` and `CUDAHOSTCXX` at GCC 9 or later[[, at most {max_gcc} for CUDA {cuda}]]: `module load gcc/{max_gcc|11}`, or
      conda-forge's `gxx_linux-64={max_gcc|11}`.
    rules:
      - match: '@missing-file'
        where: {file: 'filesystem|optional|variant|string_view|any|charconv|span|concepts|version|bit|compare|ranges|memory_resource|source_location|execution'}
      - match: |
          too old version of gcc
          we need gcc \d+ or later
          is less than the minimum required version
          unrecognized command[\s-]line option '-std=(?:c|gnu)\+\+
          (?:c\+\+|gcc|g\+\+|cc1plus)<COLON>[^\n/]{0,70}' << -std=(?:c|gnu)\+\+\d\w(?:\'|’|”|»|\")
          requires the language dialect 'cxx\d+'
          undefined reference to 'std::filesystem
          gcc version must be at least
      - match: flag is not supported with the configured host compiler
        then: '@error'
      - match: your compiler \(...\) may be abi-incompatible
        then: '\d: << error:'
        check: gcc-predates-cxx17
      - match: |
          c\+\+(?P<standard>\d\d) or later compatible compiler is required
          you need c\+\+(?P<standard>\d\d) to compile
          is not a member of 'std'
          'std::filesystem' has not been declared
        check: gcc-predates-cxx17
        unless: -std=(?:c\+\+|gnu\+\+)(?:11|14)

  cxx-standard-too-old:
    symptom: >-
      `C++17 or later compatible compiler is required`.
    summary: >-
      The package asks for an older C++ standard than its headers need[[, which is C++{standard}]]. torch needs C++17 from 2.1 and C++20
      from 2.14.
    fix: >-
      Use a newer revision of the package, or change the `-std=` flag in its `setup.py` to `-std=c++{standard|17}`.
      Put nvcc on `PATH` too: without it some revisions of tiny-cuda-nn fall back to C++14.
    with_hpcbuild: >-
      The job raises it only for files that include torch. For others, build a newer `--ref`, or set `-std=c++{standard|17}` with `--patch
      FILE`.
    yields_to: [gcc-too-old]
    rules:
      - match: |
          c\+\+(?P<standard>\d\d) or later compatible compiler is required
          you need c\+\+(?P<standard>\d\d) to compile
          error... << requires (?:at least )?c\+\+(?P<standard>\d\d)
          requires compiler and library support for the iso c\+\+ 20(?P<standard>\d\d)
      - match: |
          namespace 'std' has no member '(?:optional|variant|string_view|filesystem|is_\w+_v)'
          '(?:optional|variant|string_view|filesystem|is_\w+_v)' (?:is not a member of|in namespace) 'std'
          'std::filesystem' has not been declared
        needs: |
          -std=(?:c\+\+|gnu\+\+)(?:11|14)
          is only available from c\+\+17
      - match: |
          /torch/include/[^\n]* << '(?:optional|variant|string_view)' in namespace 'std'

  system-headers-missing:
    symptom: >-
      `Python.h: No such file`, or the same for `EGL/egl.h` or `crypt.h`.
    summary: A development header[[, `{file}`,]] is missing, or not on the compiler's path.
    fix: >-
      For `Python.h`, use a conda, uv or module Python[[ {python}]]. Take others from conda-forge (`libegl-devel`, `libgl-devel`,
      `libxcrypt`, `xorg-libx11`, `sparsehash`, `openblas`), and put that env's `include` on `CPATH` and its `lib` on
      `LIBRARY_PATH`.
    rules:
      - match: '@missing-file'
        where:
          file: '((python3[.\d]*|\w+-linux-gnu/python3[.\d]*)/)?(python|pyconfig|patchlevel)\.h|(egl|gl|gles\d?|khr|glfw|x11|xcb|vulkan|sys|bits|gnu|linux|asm|openssl|boost|google|sparsehash|eigen3?|opencv2|openexr|infiniband|curl|suitesparse|gflags|glog|libav\w+|tbb|cgal)/[\w./-]+|(crypt|zlib|bzlib|lzma|zstd|ffi|png|jpeglib|turbojpeg|tiffio|libaio|numa|mpi|omp|cblas|lapacke|gmp|mpfr|hdf5|sqlite3|curses|ncurses|stdio|stdlib|math|limits|assert|features|unistd)\.h'
      - match: |
          could not find (?:python\w*|x11|opengl|zlib|openssl) \(missing: [\w\s]{0,80}(?:include|development)
          (?:randr|xinerama|xcursor|xinput) headers not found

  ninja-missing:
    symptom: >-
      `Ninja is required`.
    summary: >-
      `ninja` is not on `PATH`.
    fix: >-
      `pip install ninja`, and activate the env in the job; calling its Python by path is not enough.
    rules:
      - match: |
          ninja is required to (?:load|build)
          unable to find a build program corresponding to 'ninja'
      - match: |
          @missing-file
          @missing-command
        where: {file: '(.*/)?ninja'}

  ninja-version-edit:
    symptom: ninja prints only its version, and `.o` or `.so` files are missing.
    summary: torch's `cpp_extension.py` was edited to run `ninja --version`, which compiles nothing and hides the real error.
    fix: Restore `['ninja', '-v']`, or reinstall the same torch with `--force-reinstall --no-deps`. Remove `build/`, and build again.
    rules:
      - match: |
          ^1\.(?:[89]|1\d)\.\d(?:\.git[\w.-]{0,60})?$
          command = \['ninja', '--version'
        then: |
          (?:g\+\+|c\+\+|gcc|ld)(?:\.\w+)?<COLON>[^\n]* << \.o(?::|：| :)
          \.so: cannot open shared object
          no such file or directory: '<PATH>\.s?o'
        unless: &ninja_ran |
          ^failed: \S
          ninja: (?:build stopped|error)
      - match: |
          (?:max_jobs=n\)|number of workers\.\.\.) << ^1\.(?:[89]|1\d)\.\d(?:\.git[\w.-]{0,60})?$
        then: '@error'
      - match: '@missing-file'
        where: {file: '.*build/temp\..*\.o'}
        unless: *ninja_ran

  host-compiler-not-gcc:
    symptom: >-
      `Unsupported NVHPC compiler found`, or `nvc-Error-Unknown switch`.
    summary: >-
      `CC` or `CXX` names NVIDIA's, PGI's or Intel's compiler, usually through a module. torch hands `CC` to nvcc, and its flags are GCC's.
    fix: >-
      `export CC=gcc CXX=g++ CUDAHOSTCXX=g++`, or unload that compiler's module. Then build in a clean folder.
    with_hpcbuild: Give the stack a g++ with `cxx` in the site file, and leave `CC` and `CXX` out of `--set`.
    rules:
      - match: |
          unsupported (?:nvhpc|pgi|pgc\+\+|icc|intel icx) (?:compiler|configuration)
          is the only (?:nvhpc|pgi) compiler that is supported
          (?:nvc|nvc\+\+|pgcc|pgc\+\+)-error- << unknown switch

  conda-sysroot-mismatch:
    symptom: >-
      `ld: cannot find /lib64/libpthread.so.0`.
    summary: conda's compiler or linker mixes its own copy of the C library with the system's, usually through `--sysroot=/` in an old Python's flags.
    fix: >-
      Use the system's GCC: `export CC=/usr/bin/gcc CXX=/usr/bin/g++ LDSHARED="/usr/bin/gcc -shared" LDCXXSHARED="/usr/bin/g++ -shared"`. Or
      remove conda's: `conda remove gxx_linux-64 gcc_linux-64 sysroot_linux-64`. Then build in a clean folder.
    with_hpcbuild: Give the stack a g++ from outside the env, with `cxx` in the site file.
    rules:
      - match: |
          ld\b(?:\.\w+)?<COLON>[^\n/]{0,60} << /(?:usr/)?lib64/(?:lib(?:pthread|c|m|mvec)(?:\.so\.\d|_nonshared\.a)|ld-linux[\w-]*\.so)(?![\w.]*: undefined)
          undefined reference to '\w+@+glibc_private
        needs: |
          compiler_compat
          conda[\w-]*-linux-gnu

  glibc-too-new:
    symptom: >-
      `exception specification is incompatible with that of previous function "rsqrt"`, or the same for `cospi`.
    summary: This system's C library declares a math function that CUDA[[ {cuda}]]'s own header declares otherwise.
    fix: >-
      Compile against an older C library: `conda install -c conda-forge gxx_linux-64={max_gcc|12} sysroot_linux-64=2.28`, and set `CC`, `CXX` and
      `CUDAHOSTCXX` to that compiler. A later toolkit of the same major version may also do.
    with_hpcbuild: >-
      `conda create -p FOLDER -c conda-forge gxx_linux-64={max_gcc|12} sysroot_linux-64=2.28` gives a compiler with an older C library. Name its g++ as the
      stack's `cxx` in the site file.
    rules:
      - match: |
          mathcalls[\w-]*\.h[:(]... << exception specification is incompatible
          mathcalls[\w-]*\.h[:(]... << has a different exception specifi(?:er|cation)
          math_functions\.h[:(]... << has a different exception specifi(?:er|cation)
          exception specification is incompatible with that of previous function '(?:rsqrt|sinpi|cospi)f?'
