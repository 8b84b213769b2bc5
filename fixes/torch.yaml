# Names that torch has changed or removed.
format: 1
fixes:
  dispatch-on-type:
    says: dispatches on .type(), which is now .scalar_type()
    error: 'DeprecatedTypeProperties.*ScalarType'
    scalar_types: yes

  thc-headers:
    says: &thc uses THC, which torch has removed
    error: 'THC?/THC?(General|Tensor|Blas|Numerics|Apply|Stream)?\.(h|cuh|hpp)\b'
    headers:
      THC/THC.h: &cuda [ATen/cuda/CUDAContext.h, ATen/cuda/Exceptions.h]
      THC/THCGeneral.h: *cuda
      THC/THCGeneral.hpp: *cuda
      THC/THCTensor.h: *cuda
      THC/THCTensor.hpp: *cuda
      THC/THCBlas.h: *cuda
      THC/THCNumerics.cuh: *cuda
      THC/THCApply.cuh: *cuda
      THC/THCStream.h: *cuda
      THC/THCStream.hpp: *cuda
      TH/TH.h: ATen/ATen.h
      TH/THGeneral.h: ATen/ATen.h
      TH/THTensor.h: ATen/ATen.h
      TH/THTensor.hpp: ATen/ATen.h
  thc-state:
    says: *thc
    undeclared: 'THCState(_getCurrentStream)?'
    code:
      extern THCState* _;: ''
      THCState* _ = at::globalContext().lazyInitCUDA();: ''
      THCState* _ = at::globalContext().getTHCState();: ''
      static THCState* _ = at::globalContext().lazyInitCUDA();: ''
      THCState_getCurrentStream(_): at::cuda::getCurrentCUDAStream().stream()
  thc-memory:
    says: *thc
    undeclared: 'THCuda(Malloc|Free)'
    include: c10/cuda/CUDACachingAllocator.h
    code:
      THCudaMalloc(_,: c10::cuda::CUDACachingAllocator::raw_alloc(
      THCudaFree(_,: c10::cuda::CUDACachingAllocator::raw_delete(
  thc-check:
    says: *thc
    undeclared: THCudaCheck
    include: ATen/cuda/Exceptions.h
    code: {THCudaCheck: AT_CUDA_CHECK}
  thc-assertions:
    says: *thc
    undeclared: 'THAssert|THArgCheck'
    code: {THAssert: TORCH_INTERNAL_ASSERT, THArgCheck: TORCH_CHECK}
  thc-rounding:
    says: *thc
    undeclared: 'THC(CeilDiv|RoundUp)'
    include: ATen/ceil_div.h
    code:
      THCCeilDiv: at::ceil_div
      THCRoundUp: at::round_up

  at-check:
    says: uses AT_CHECK, which is now TORCH_CHECK
    undeclared: AT_CHECK
    code: {AT_CHECK: TORCH_CHECK}
  at-messages:
    says: uses AT_WARN or AT_INDEX_ERROR, which torch has renamed
    undeclared: 'AT_WARN|AT_INDEX_ERROR'
    code:
      AT_WARN: TORCH_WARN
      AT_INDEX_ERROR(: 'TORCH_CHECK_INDEX(false, '
  check-comparisons:
    says: uses CHECK_EQ and its kin, which now start with TORCH_
    undeclared: 'D?CHECK_(EQ|NE|LE|LT|GE|GT)'
    code:
      CHECK_EQ(: TORCH_CHECK_EQ(
      CHECK_NE(: TORCH_CHECK_NE(
      CHECK_LE(: TORCH_CHECK_LE(
      CHECK_LT(: TORCH_CHECK_LT(
      CHECK_GE(: TORCH_CHECK_GE(
      CHECK_GT(: TORCH_CHECK_GT(
      DCHECK_EQ(: TORCH_DCHECK_EQ(
      DCHECK_NE(: TORCH_DCHECK_NE(
      DCHECK_LE(: TORCH_DCHECK_LE(
      DCHECK_LT(: TORCH_DCHECK_LT(
      DCHECK_GE(: TORCH_DCHECK_GE(
      DCHECK_GT(: TORCH_DCHECK_GT(
  register-operators:
    says: uses torch::jit::RegisterOperators, which is now torch::RegisterOperators
    undeclared: 'torch::jit::RegisterOperators'
    error: "'(struct |class )?torch::jit::RegisterOperators' has no member (named )?'op'"
    code:
      torch::jit::RegisterOperators: torch::RegisterOperators
  moved-generator-headers:
    says: includes a header that has moved to ATen/cuda
    error: 'ATen/CUDAGeneratorImpl\.h'
    headers:
      ATen/CUDAGeneratorImpl.h: ATen/cuda/CUDAGeneratorImpl.h
