# What CUDA 13 has removed. Each name comes back with the meaning that it had in CUDA 12.
format: 1
fixes:
  # The successors of the functors are not used: CUB reduces in another order for those that it knows.
  cub-names:
    says: uses names that CUB and Thrust have removed
    undeclared: '(cub::)?[A-Z]\w+|(thrust::)?identity'
    error: "^'?\\w+'? is not a template"
    condition: defined(__CUDACC__)
    restores:
      cub::Max: |
        namespace cub { struct Max {
          template <class A, class B> __host__ __device__ auto operator()(A&& a, B&& b) const { return b > a ? b : a; }
        }; }
      cub::Min: |
        namespace cub { struct Min {
          template <class A, class B> __host__ __device__ auto operator()(A&& a, B&& b) const { return b < a ? b : a; }
        }; }
      cub::Sum: |
        namespace cub { struct Sum {
          template <class A, class B> __host__ __device__ auto operator()(A&& a, B&& b) const { return a + b; }
        }; }
      cub::Difference: |
        namespace cub { struct Difference {
          template <class A, class B> __host__ __device__ auto operator()(A&& a, B&& b) const { return a - b; }
        }; }
      cub::Division: |
        namespace cub { struct Division {
          template <class A, class B> __host__ __device__ auto operator()(A&& a, B&& b) const { return a / b; }
        }; }
      cub::Equality: |
        namespace cub { struct Equality {
          template <class A, class B> __host__ __device__ bool operator()(A&& a, B&& b) const { return a == b; }
        }; }
      cub::Inequality: |
        namespace cub { struct Inequality {
          template <class A, class B> __host__ __device__ bool operator()(A&& a, B&& b) const { return a != b; }
        }; }
      thrust::identity: |
        namespace thrust {
        template <class T = void> struct identity {
          __host__ __device__ const T& operator()(const T& x) const { return x; }
          __host__ __device__ T& operator()(T& x) const { return x; }
          __host__ __device__ T operator()(T&& x) const { return static_cast<T&&>(x); }
        };
        template <> struct identity<void> {
          template <class T> __host__ __device__ T operator()(T&& x) const { return static_cast<T&&>(x); }
        };
        }

      # thrust::transform_iterator would take a plain pointer for host memory.
      cub::TransformInputIterator: |
        #include <thrust/iterator/iterator_adaptor.h>
        namespace cub {
        template <class Value, class Convert, class Input, class Offset = ptrdiff_t>
        struct TransformInputIterator : thrust::iterator_adaptor<TransformInputIterator<Value, Convert, Input, Offset>,
            Input, Value, thrust::any_system_tag, thrust::random_access_traversal_tag, Value, Offset> {
          __host__ __device__ TransformInputIterator(Input start, Convert convert)
              : TransformInputIterator::iterator_adaptor(start), convert(convert) {}
          __host__ __device__ Value dereference() const { return convert(*this->base()); }
          Convert convert;
        };
        }
      cub::CountingInputIterator: |
        #include <thrust/iterator/counting_iterator.h>
        namespace cub {
        template <class Value, class Offset = ptrdiff_t>
        using CountingInputIterator = thrust::counting_iterator<Value, thrust::use_default, thrust::use_default, Offset>;
        }
      cub::ConstantInputIterator: |
        #include <thrust/iterator/constant_iterator.h>
        namespace cub {
        template <class Value, class Offset = ptrdiff_t> using ConstantInputIterator = thrust::constant_iterator<Value, Offset>;
        }
      cub::DiscardOutputIterator: |
        #include <thrust/iterator/discard_iterator.h>
        namespace cub { template <class Offset = ptrdiff_t> using DiscardOutputIterator = thrust::discard_iterator<>; }

      cub::LaneId: |
        #include <cuda/ptx>
        namespace cub {
        __device__ inline unsigned LaneId() { return ::cuda::ptx::get_sreg_laneid(); }
        }
      cub::WarpId: |
        #include <cuda/ptx>
        namespace cub { __device__ inline unsigned WarpId() { return ::cuda::ptx::get_sreg_warpid(); } }
      cub::LaneMaskLt: |
        #include <cuda/ptx>
        namespace cub { __device__ inline unsigned LaneMaskLt() { return ::cuda::ptx::get_sreg_lanemask_lt(); } }
      cub::LaneMaskLe: |
        #include <cuda/ptx>
        namespace cub { __device__ inline unsigned LaneMaskLe() { return ::cuda::ptx::get_sreg_lanemask_le(); } }
      cub::LaneMaskGt: |
        #include <cuda/ptx>
        namespace cub { __device__ inline unsigned LaneMaskGt() { return ::cuda::ptx::get_sreg_lanemask_gt(); } }
      cub::LaneMaskGe: |
        #include <cuda/ptx>
        namespace cub { __device__ inline unsigned LaneMaskGe() { return ::cuda::ptx::get_sreg_lanemask_ge(); } }

      cub::CTA_SYNC: |
        namespace cub { __device__ inline void CTA_SYNC() { __syncthreads(); } }
      cub::CTA_SYNC_AND: |
        namespace cub { __device__ inline int CTA_SYNC_AND(int vote) { return __syncthreads_and(vote); } }
      cub::CTA_SYNC_OR: |
        namespace cub { __device__ inline int CTA_SYNC_OR(int vote) { return __syncthreads_or(vote); } }
      cub::WARP_SYNC: |
        namespace cub { __device__ inline void WARP_SYNC(unsigned lanes) { __syncwarp(lanes); } }
      cub::WARP_ANY: |
        namespace cub { __device__ inline int WARP_ANY(int vote, unsigned lanes) { return __any_sync(lanes, vote); } }
      cub::WARP_ALL: |
        namespace cub { __device__ inline int WARP_ALL(int vote, unsigned lanes) { return __all_sync(lanes, vote); } }
      cub::WARP_BALLOT: |
        namespace cub { __device__ inline int WARP_BALLOT(int vote, unsigned lanes) { return __ballot_sync(lanes, vote); } }

      cub::Int2Type: |
        namespace cub { template <int N> struct Int2Type { enum { VALUE = N }; }; }
      cub::DivideAndRoundUp: |
        namespace cub {
        template <class A, class B> __host__ __device__ constexpr A DivideAndRoundUp(A a, B b) { return A(a / b + (a % b != 0)); }
        }
      CUB_MAX: '#define CUB_MAX(a, b) ((b) > (a) ? (b) : (a))'
      CUB_MIN: '#define CUB_MIN(a, b) ((b) < (a) ? (b) : (a))'
      CUB_QUOTIENT_CEILING: '#define CUB_QUOTIENT_CEILING(a, b) (((a) + (b) - 1) / (b))'

  cub-iterator-headers:
    says: includes a header that CUB has removed
    error: 'cub/iterator/(constant_input|counting_input|discard_output|transform_input)_iterator\.cuh'
    headers:
      cub/iterator/constant_input_iterator.cuh: &brought [cub/thread/thread_load.cuh, cub/thread/thread_store.cuh]
      cub/iterator/counting_input_iterator.cuh: *brought
      cub/iterator/discard_output_iterator.cuh: *brought
      cub/iterator/transform_input_iterator.cuh: *brought

  device-properties:
    says: reads a member that cudaDeviceProp has lost, so it asks cudaDeviceGetAttribute
    error: "'(const )?(struct )?cudaDeviceProp'.* has no member"
    members:
      clockRate: &properties hpcbuild_with_old_members
      memoryClockRate: *properties
      computeMode: *properties
      deviceOverlap: *properties
      kernelExecTimeoutEnabled: *properties
      maxTexture1DLinear: *properties
      singleToDoublePrecisionPerfRatio: *properties
    # The properties need not be the current device's, so their PCI address finds it. Asking for a clock is slow, so it is done once.
    declarations: |
      #ifndef HPCBUILD_OLD_MEMBERS
      #define HPCBUILD_OLD_MEMBERS
      #include <cuda_runtime_api.h>
      #include <type_traits>
      #include <vector>
      struct hpcbuild_old_members {
        int domain, bus, slot, clockRate, memoryClockRate, computeMode, deviceOverlap, kernelExecTimeoutEnabled,
            maxTexture1DLinear, singleToDoublePrecisionPerfRatio;
      };
      static inline hpcbuild_old_members hpcbuild_with_old_members(const cudaDeviceProp& properties) {
        static const std::vector<hpcbuild_old_members> devices = [] {
          std::vector<hpcbuild_old_members> asked;
          int count = 0;
          cudaGetDeviceCount(&count);
          for (int device = 0; device < count; device++) {
            auto ask = [device](cudaDeviceAttr which) { int value = 0; cudaDeviceGetAttribute(&value, which, device); return value; };
            asked.push_back({ask(cudaDevAttrPciDomainId), ask(cudaDevAttrPciBusId), ask(cudaDevAttrPciDeviceId),
                ask(cudaDevAttrClockRate), ask(cudaDevAttrMemoryClockRate), ask(cudaDevAttrComputeMode),
                ask(cudaDevAttrGpuOverlap), ask(cudaDevAttrKernelExecTimeout), ask(cudaDevAttrMaxTexture1DLinearWidth),
                ask(cudaDevAttrSingleToDoublePrecisionPerfRatio)});
          }
          return asked;
        }();
        for (const hpcbuild_old_members& each : devices)
          if (each.domain == properties.pciDomainID && each.bus == properties.pciBusID && each.slot == properties.pciDeviceID)
            return each;
        return {};
      }
      template <class Other, class = typename std::enable_if<!std::is_same<typename std::decay<Other>::type, cudaDeviceProp>::value>::type>
      __host__ __device__ constexpr Other&& hpcbuild_with_old_members(Other&& other) { return static_cast<Other&&>(other); }
      #endif

  thread-functions:
    says: calls cudaThread functions, which now start with cudaDevice
    undeclared: 'cudaThread(Synchronize|Exit|[GS]etLimit|[GS]etCacheConfig)'
    code:
      cudaThreadSynchronize: cudaDeviceSynchronize
      cudaThreadExit: cudaDeviceReset
      cudaThreadGetLimit: cudaDeviceGetLimit
      cudaThreadSetLimit: cudaDeviceSetLimit
      cudaThreadGetCacheConfig: cudaDeviceGetCacheConfig
      cudaThreadSetCacheConfig: cudaDeviceSetCacheConfig

  # nvcc 13.3 drops the word from what it hands to the host compiler, as in torch 2.11's List_inl.h. C++20 does without it.
  lost-typename:
    says: gets C++20, since this nvcc loses a `typename`
    error: "need 'typename' before .* is a dependent scope"
    nvcc_standard: 20
