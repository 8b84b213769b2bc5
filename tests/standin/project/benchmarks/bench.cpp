#include <tiny-cuda-nn/cpp_api.h>

#include <cstdio>

int main() {
    std::printf("architecture %d, %s\n", tcnn::min_gpu_arch(), tcnn::half_precision() ? "fp16" : "fp32");
}
