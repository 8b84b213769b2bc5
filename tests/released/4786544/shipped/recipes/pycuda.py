"""A kernel with an #include is preprocessed first, which is where "nvcc preprocessing failed" comes from."""

import tempfile

import numpy
import pycuda.autoinit
import pycuda.compiler
import pycuda.driver

KERNEL = r"""
#include <stdio.h>
__global__ void twice(float* x) {
    x[threadIdx.x] *= 2;
    if (threadIdx.x == 0) printf("hello from the GPU\n");
}
"""

values = numpy.arange(32, dtype=numpy.float32)
with tempfile.TemporaryDirectory() as empty_cache:
    twice = pycuda.compiler.SourceModule(KERNEL, cache_dir=empty_cache).get_function("twice")
twice(pycuda.driver.InOut(values), block=(32, 1, 1))

assert (values == 2 * numpy.arange(32)).all(), f"wrong values: {values}"
print("compiled and ran a kernel that includes stdio.h")
