#pragma once

#ifndef TCNN_MIN_GPU_ARCH
#error TCNN_MIN_GPU_ARCH is not defined
#endif

#ifndef TCNN_HALF_PRECISION
#define TCNN_HALF_PRECISION (TCNN_MIN_GPU_ARCH != 61 && TCNN_MIN_GPU_ARCH > 52)
#endif
