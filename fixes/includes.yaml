# Headers that older compilers, toolkits and torches brought in by way of others.
format: 1
fixes:
  cfloat:
    undeclared: '(FLT|DBL|LDBL)_(MAX|MIN|EPSILON|DIG|MANT_DIG)'
    include: cfloat
  cstdint:
    undeclared: '(std::)?u?int(_fast|_least)?(8|16|32|64|ptr|max)_t|U?INT(8|16|32|64)_(MAX|MIN|C)|SIZE_MAX'
    include: cstdint
  cstddef:
    undeclared: '(std::)?(size_t|ptrdiff_t)|offsetof'
    include: cstddef
  climits:
    undeclared: 'U?(INT|LONG|LLONG|SHRT|CHAR)_(MAX|MIN)|CHAR_BIT'
    include: climits
  cstdio:
    undeclared: '(std::)?(f|s|sn)?printf|stderr|stdout|FILE|fopen|fflush'
    include: cstdio
  cstdlib:
    undeclared: '(std::)?(malloc|calloc|getenv|atoi|exit|abort)|EXIT_(SUCCESS|FAILURE)'
    include: cstdlib
  abs:
    # Many headers bring an abs(int), to which a float converts in silence. This one has the other overloads.
    undeclared: abs
    include: stdlib.h
  cstring:
    undeclared: '(std::)?(mem(cpy|set|cmp|move)|str(len|n?cmp|n?cpy))'
    include: cstring
  cassert:
    undeclared: assert
    include: cassert
  cmath:
    # Only qualified names: a plain sqrt(x) would become the double version of it.
    undeclared: 'std::(sqrt|pow|exp|log|log2|floor|ceil|round|fabs|a?sin|a?cos|a?tan|tanh|atan2|isnan|isinf|isfinite)'
    include: cmath
  limits:
    undeclared: 'std::numeric_limits'
    include: limits
  stdexcept:
    undeclared: 'std::((runtime|logic|overflow|length|domain)_error|invalid_argument|out_of_range)'
    include: stdexcept
  iostream:
    undeclared: 'std::(cout|cerr|endl)'
    include: iostream
  memory:
    undeclared: 'std::((unique|shared|weak)_ptr|make_(shared|unique))'
    include: memory
  algorithm:
    undeclared: 'std::((stable_)?sort|(min|max|nth)_element|find_if|transform|for_each|(all|any|none)_of|(lower|upper)_bound|min|max|clamp|fill|copy|reverse|unique)'
    include: algorithm
  numeric:
    undeclared: 'std::(accumulate|iota|partial_sum|inner_product)'
    include: numeric
  functional:
    undeclared: 'std::(function|bind)'
    include: functional
  utility:
    undeclared: 'std::(exchange|pair|make_pair)'
    include: utility
  mutex:
    undeclared: 'std::(lock_guard|unique_lock|once_flag|call_once)'
    include: mutex
  standard-by-name:
    undeclared: 'std::(array|vector|string|map|set|list|unordered_map|unordered_set|tuple|optional|variant|mutex|thread|atomic|chrono|deque|queue|stack|bitset|condition_variable)'
    include: '\1'

  thrust-policies:
    undeclared: 'thrust::(device|host|seq|cuda::par)'
    include: thrust/execution_policy.h
  thrust-sort:
    undeclared: 'thrust::((stable_)?sort(_by_key)?|is_sorted)'
    include: thrust/sort.h
  thrust-scan:
    undeclared: 'thrust::(in|ex)clusive_scan(_by_key)?'
    include: thrust/scan.h
  thrust-extrema:
    undeclared: 'thrust::(min|max|minmax)_element'
    include: thrust/extrema.h
  thrust-search:
    undeclared: 'thrust::((lower|upper)_bound|binary_search|equal_range)'
    include: thrust/binary_search.h
  thrust-functional:
    undeclared: 'thrust::(plus|minus|multiplies|maximum|minimum|less|greater|equal_to)'
    include: thrust/functional.h
  thrust-pointer:
    undeclared: 'thrust::(device_pointer_cast|raw_pointer_cast)'
    include: thrust/device_ptr.h
  thrust-iterators:
    undeclared: 'thrust::(?:make_)?((?:counting|zip|transform|constant|permutation|discard|reverse)_iterator)'
    include: 'thrust/iterator/\1.h'
  thrust-by-name:
    undeclared: 'thrust::(?:make_)?((?:device|host)_vector|device_(?:ptr|malloc|free)|sequence|gather|scatter|fill|count|copy|find|replace|remove|unique|reduce|reverse|transform|transform_reduce|inner_product|adjacent_difference|for_each|distance|tuple|pair)(?:_by_key)?(?:_copy)?(?:_if|_n)?'
    include: 'thrust/\1.h'

  torch-cuda-context:
    undeclared: '(at|c10)::cuda(::(getCurrentCUDAStream|getDefaultCUDAStream|getCurrentCUDABlasHandle|getCurrentDeviceProperties))?'
    include: ATen/cuda/CUDAContext.h
  torch-cuda-guard:
    undeclared: '(at|c10)::cuda::(Optional)?CUDA(Stream)?Guard'
    include: c10/cuda/CUDAGuard.h
  torch-cuda-check:
    undeclared: AT_CUDA_CHECK
    include: ATen/cuda/Exceptions.h
  torch-tensor:
    error: "incomplete type '(const )?(class )?at::Tensor'"
    include: ATen/ATen.h
