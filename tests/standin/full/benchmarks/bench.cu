#include <tiny-cuda-nn/cpp_api.h>

#include <cublas_v2.h>

#include <cstdio>

__global__ void idle() {}

int main() {
    int cublas = 0;
    cublasGetProperty(MAJOR_VERSION, &cublas);
    std::printf("architecture %d, %s, cuBLAS %d\n", tcnn::min_gpu_arch(), tcnn::half_precision() ? "fp16" : "fp32", cublas);
    idle<<<1, 1>>>();
}
