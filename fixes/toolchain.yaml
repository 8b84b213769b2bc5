# What C++20 and newer CUDA toolkits have changed.
format: 1
fixes:
  own-lerp:
    says: defines lerp, which C++20 has too
    error: "lerp.*(conflicts with|has already been declared|redeclared|is ambiguous)|(ambiguat|redefinition|conflicts with|more than one instance).*\\blerp\\b"
    # std::lerp rounds differently, so the package keeps its own function, under another name.
    own_names: lerp
  new-keywords:
    says: uses concept or requires as a name, which C++20 reserves
    error: "expected .* before '(concept|requires)'|has no member (named )?'(concept|requires)'"
    undeclared: 'concept|requires'
    own_names: [concept, requires]

  template-linkage:
    says: launches a kernel template of another file, so it is linked as before CUDA 13
    error: "hidden symbol '_Z\\w+I\\w+' (isn't defined|in .* is referenced)|undefined hidden symbol"
    nvcc_flags: -static-global-template-stub=false

  memory-location:
    says: names a device by its number, where CUDA 13 takes a cudaMemLocation
    error: "to 'cudaMemLocation'"
    # The old signatures come back as overloads.
    declarations: |
      #ifndef HPCBUILD_MEM_LOCATION
      #define HPCBUILD_MEM_LOCATION
      #include <cuda_runtime_api.h>
      static inline cudaMemLocation hpcbuild_location(int device) {
        if (device == cudaCpuDeviceId) return {cudaMemLocationTypeHost, 0};
        return {cudaMemLocationTypeDevice, device};
      }
      static inline cudaError_t cudaMemPrefetchAsync(const void* start, size_t size, int device, cudaStream_t stream = 0) {
        return cudaMemPrefetchAsync(start, size, hpcbuild_location(device), 0, stream);
      }
      static inline cudaError_t cudaMemAdvise(const void* start, size_t size, cudaMemoryAdvise advice, int device) {
        return cudaMemAdvise(start, size, advice, hpcbuild_location(device));
      }
      #endif

  nvtx-header:
    says: includes an NVTX header that has moved to nvtx3/
    error: "(^|')nvToolsExt\\w*\\.h\\b"
    headers:
      nvToolsExt.h: nvtx3/nvToolsExt.h
      nvToolsExtCuda.h: nvtx3/nvToolsExtCuda.h
      nvToolsExtCudaRt.h: nvtx3/nvToolsExtCudaRt.h
      nvToolsExtOpenCL.h: nvtx3/nvToolsExtOpenCL.h
      nvToolsExtSync.h: nvtx3/nvToolsExtSync.h
  nvtx-copy:
    says: has its own nvtx3.hpp, so CUB marks no ranges for profilers
    error: "'(nvtx3::[\\w:]+|domain|registered_message|event_attributes)' is ambiguous"
    nvcc_flags: -DCCCL_DISABLE_NVTX
  nvtx-library:
    says: links nvToolsExt, which NVTX 3 does without
    error: 'cannot find -lnvToolsExt\b'
    remove_flags: -lnvToolsExt

  thrust-function-bases:
    says: derives from a base class that Thrust has removed
    undeclared: 'thrust::(unary|binary)_function'
    # Neither compiler names a base class that it does not know.
    error: "not a class or struct name|expected template-name before '<'"
    include: functional
    code:
      thrust::unary_function: std::unary_function
      thrust::binary_function: std::binary_function
