# Types that NumPy has removed, each with what it stood for on Linux.
format: 1
fixes:
  numpy-types:
    says: uses types that NumPy has removed
    cython:
      numpy.int_t: numpy.npy_long
      numpy.uint_t: numpy.npy_ulong
      numpy.long_t: numpy.npy_longlong
      numpy.ulong_t: numpy.npy_ulonglong
      numpy.int: builtins.int
      numpy.long: builtins.int
      numpy.float: builtins.float
      numpy.complex: builtins.complex
      numpy.bool: builtins.bool
      numpy.object: builtins.object
      numpy.str: builtins.str
      numpy.unicode: builtins.str
      numpy.float_: numpy.float64
      numpy.longfloat: numpy.longdouble
      numpy.complex_: numpy.complex128
      numpy.cfloat: numpy.complex128
      numpy.bool8: numpy.bool_
      numpy.int0: numpy.intp
      numpy.uint0: numpy.uintp
      numpy.string_: numpy.bytes_
      numpy.unicode_: numpy.str_
