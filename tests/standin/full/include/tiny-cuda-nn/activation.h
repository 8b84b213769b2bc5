// Compiled into the library, and shipped with the Python package for kernels that are compiled at run time.
#pragma once

namespace tcnn {

__host__ __device__ inline float relu(float value) { return value > 0.0f ? value : 0.0f; }

}  // namespace tcnn
