format: 1
description: Python bindings for llama.cpp, with its CUDA backend
needs_torch: no
headers: [nvml.h]
libraries: [cublas]

# It builds for the CPU alone unless asked. GGML_NATIVE would tie the wheel to the CPU that compiled it.
# Its own use of ccache would hide compiles from hpcbuild, which has a cache already.
env:
  CMAKE_ARGS: -DGGML_CUDA=ON -DGGML_NATIVE=OFF -DGGML_CCACHE=OFF

time: 2h
