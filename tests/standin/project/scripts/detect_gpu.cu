#include <cstdio>

int main() {
    cudaDeviceProp gpu;
    if (cudaGetDeviceProperties(&gpu, 0) != cudaSuccess) return 1;
    std::printf("%d%d", gpu.major, gpu.minor);
}
