# Names that torch has changed or removed.
format: 1
fixes:
  dispatch-on-type:
    says: dispatches on .type(), which is now .scalar_type()
    error: 'DeprecatedTypeProperties.*ScalarType'
    edits:
      - find: '(\b\w*DISPATCH\w*\s*\([^;"{}]*?(?:\.|->))type\(\s*\)(?=\s*,)'
        replace: '\1scalar_type()'
      # The type was kept in a variable first.
      - find: '(\b(\w+)\s*=[^;=]*\.type\(\);[\s\S]{0,3000}?\bAT_DISPATCH_\w+\s*\((?:[^;"{}()]*,)?\s*\2)(?=\s*,)'
        replace: '\1.scalarType()'

  thc-headers:
    says: &thc uses THC, which torch has removed
    error: 'THC?/THC?(General|Tensor|Blas|Numerics|Apply|Stream)?\.(h|cuh|hpp)\b'
    edits:
      - find: '^[ \t]*#[ \t]*include[ \t]*[<"]THC/THC(General|Tensor|Blas|Numerics|Apply|Stream)?\.(h|cuh|hpp)[>"]'
        replace: '#include <ATen/cuda/CUDAContext.h>\n#include <ATen/cuda/Exceptions.h>'
      - find: '^[ \t]*#[ \t]*include[ \t]*[<"]TH/TH(General|Tensor)?\.(h|hpp)[>"]'
        replace: '#include <ATen/ATen.h>'
  thc-state:
    says: *thc
    undeclared: 'THCState(_getCurrentStream)?'
    edits:
      - find: '\bextern\s+THCState\s*\*\s*\w+\s*;'
      - find: '\bTHCState\s*\*\s*\w+\s*=\s*at::globalContext\(\)\.(lazyInitCUDA|getTHCState)\(\)\s*;'
      - find: '\bTHCState_getCurrentStream\(\s*\w+\s*\)'
        replace: 'at::cuda::getCurrentCUDAStream()'
  thc-memory:
    says: *thc
    undeclared: 'THCuda(Malloc|Free)'
    include: c10/cuda/CUDACachingAllocator.h
    edits:
      - find: '\bTHCudaMalloc\(\s*\w+\s*,\s*'
        replace: 'c10::cuda::CUDACachingAllocator::raw_alloc('
      - find: '\bTHCudaFree\(\s*\w+\s*,\s*'
        replace: 'c10::cuda::CUDACachingAllocator::raw_delete('
  thc-check:
    says: *thc
    undeclared: THCudaCheck
    include: ATen/cuda/Exceptions.h
    edits: {find: '\bTHCudaCheck\b', replace: AT_CUDA_CHECK}
  thc-assertions:
    says: *thc
    undeclared: 'THAssert|THArgCheck'
    edits:
      - {find: '\bTHAssert\b', replace: TORCH_INTERNAL_ASSERT}
      - {find: '\bTHArgCheck\b', replace: TORCH_CHECK}
  thc-rounding:
    says: *thc
    undeclared: 'THC(CeilDiv|RoundUp)'
    include: ATen/ceil_div.h
    edits:
      - {find: '\bTHCCeilDiv\b', replace: 'at::ceil_div'}
      - {find: '\bTHCRoundUp\b', replace: 'at::round_up'}

  at-check:
    says: uses AT_CHECK, which is now TORCH_CHECK
    undeclared: AT_CHECK
    edits: {find: '\bAT_CHECK\b', replace: TORCH_CHECK}
  at-messages:
    says: uses AT_WARN or AT_INDEX_ERROR, which torch has renamed
    undeclared: 'AT_WARN|AT_INDEX_ERROR'
    edits:
      - {find: '\bAT_WARN\b', replace: TORCH_WARN}
      - {find: '\bAT_INDEX_ERROR\s*\(', replace: 'TORCH_CHECK_INDEX(false, '}
  check-comparisons:
    says: uses CHECK_EQ and its kin, which now start with TORCH_
    undeclared: 'D?CHECK_(EQ|NE|LE|LT|GE|GT)'
    edits: {find: '\b(D?CHECK_(?:EQ|NE|LE|LT|GE|GT))(?=\s*\()', replace: 'TORCH_\1'}
  register-operators:
    says: uses torch::jit::RegisterOperators, which is now torch::RegisterOperators
    undeclared: 'torch::jit::RegisterOperators'
    error: "'(struct |class )?torch::jit::RegisterOperators' has no member (named )?'op'"
    edits: {find: '\btorch::jit::RegisterOperators\b', replace: 'torch::RegisterOperators'}
  moved-generator-headers:
    says: includes a header that has moved to ATen/cuda
    error: 'ATen/CUDAGeneratorImpl\.h'
    edits: {find: '^([ \t]*#[ \t]*include[ \t]*[<"]ATen/)(CUDAGeneratorImpl\.h)', replace: '\1cuda/\2'}
