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
      TH/THBlas.h: ATen/ATen.h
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
  thc-blas-handle:
    says: *thc
    undeclared: 'THCublasCheck|THCState_getCurrentBlasHandle'
    include: ATen/cuda/CUDAContext.h
    code:
      THCublasCheck: TORCH_CUDABLAS_CHECK
      THCState_getCurrentBlasHandle(_): at::cuda::getCurrentCUDABlasHandle()
  # Each makes the cuBLAS call that THC made. THC also mended the leading dimension of a matrix with one column.
  thc-blas:
    says: *thc
    undeclared: 'THCudaBlas_[SD](dot|ger|gemv|gemm(Batched|StridedBatched)?)'
    code:
      THCudaBlas_Sdot(_,: hpcbuild_thc::dot<float>(cublasSdot,
      THCudaBlas_Ddot(_,: hpcbuild_thc::dot<double>(cublasDdot,
      THCudaBlas_Sger(_,: hpcbuild_thc::ger<float>(cublasSger,
      THCudaBlas_Dger(_,: hpcbuild_thc::ger<double>(cublasDger,
      THCudaBlas_Sgemv(_,: hpcbuild_thc::gemv<float>(cublasSgemv,
      THCudaBlas_Dgemv(_,: hpcbuild_thc::gemv<double>(cublasDgemv,
      THCudaBlas_Sgemm(_,: hpcbuild_thc::gemm<float>(cublasSgemm,
      THCudaBlas_Dgemm(_,: hpcbuild_thc::gemm<double>(cublasDgemm,
      THCudaBlas_SgemmBatched(_,: hpcbuild_thc::gemm<float>(cublasSgemmBatched,
      THCudaBlas_DgemmBatched(_,: hpcbuild_thc::gemm<double>(cublasDgemmBatched,
      THCudaBlas_SgemmStridedBatched(_,: hpcbuild_thc::strided_gemm<float>(cublasSgemmStridedBatched,
      THCudaBlas_DgemmStridedBatched(_,: hpcbuild_thc::strided_gemm<double>(cublasDgemmStridedBatched,
    declarations: |
      #ifndef HPCBUILD_THC_BLAS
      #define HPCBUILD_THC_BLAS
      #include <ATen/cuda/CUDAContext.h>
      #include <ATen/cuda/Exceptions.h>
      namespace hpcbuild_thc {
      inline int narrow(int64_t size) {
        TORCH_CHECK(size == int(size), "cuBLAS cannot take the size ", size);
        return int(size);
      }
      inline cublasOperation_t operation(char letter) {
        TORCH_CHECK(letter == 'n' || letter == 't' || letter == 'c', "trans must be n, t or c");
        return letter == 'n' ? CUBLAS_OP_N : letter == 't' ? CUBLAS_OP_T : CUBLAS_OP_C;
      }
      inline int leading(char letter, int64_t rows, int64_t columns, int64_t given) {
        if (letter == 't') return leading('n', columns, rows, given);
        return narrow(columns > 1 ? given : rows > 1 ? rows : 1);
      }
      template <class T, class Call> T dot(Call call, int64_t n, const T* x, int64_t incx, const T* y, int64_t incy) {
        T result;
        TORCH_CUDABLAS_CHECK(call(at::cuda::getCurrentCUDABlasHandle(), narrow(n), x, narrow(n == 1 ? 1 : incx), y,
            narrow(n == 1 ? 1 : incy), &result));
        return result;
      }
      template <class T, class Call>
      void ger(Call call, int64_t m, int64_t n, T alpha, const T* x, int64_t incx, const T* y, int64_t incy, T* a, int64_t lda) {
        TORCH_CUDABLAS_CHECK(call(at::cuda::getCurrentCUDABlasHandle(), narrow(m), narrow(n), &alpha, x, narrow(incx), y,
            narrow(incy), a, leading('n', m, n, lda)));
      }
      template <class T, class Call>
      void gemv(Call call, char trans, int64_t m, int64_t n, T alpha, const T* a, int64_t lda, const T* x, int64_t incx, T beta,
          T* y, int64_t incy) {
        TORCH_CHECK(incx > 0 && incy > 0, "gemv takes only positive increments");
        TORCH_CUDABLAS_CHECK(call(at::cuda::getCurrentCUDABlasHandle(), operation(trans), narrow(m), narrow(n), &alpha, a,
            leading('n', m, n, lda), x, narrow(incx), &beta, y, narrow(incy)));
      }
      template <class T, class Call, class A, class B, class C, class... Count>
      void gemm(Call call, char transa, char transb, int64_t m, int64_t n, int64_t k, T alpha, A a, int64_t lda, B b,
          int64_t ldb, T beta, C c, int64_t ldc, Count... batches) {
        TORCH_CUDABLAS_CHECK(call(at::cuda::getCurrentCUDABlasHandle(), operation(transa), operation(transb), narrow(m),
            narrow(n), narrow(k), &alpha, a, leading(transa, m, k, lda), b, leading(transb, k, n, ldb), &beta, c,
            leading('n', m, n, ldc), narrow(batches)...));
      }
      template <class T, class Call>
      void strided_gemm(Call call, char transa, char transb, int64_t m, int64_t n, int64_t k, T alpha, const T* a, int64_t lda,
          int64_t stride_a, const T* b, int64_t ldb, int64_t stride_b, T beta, T* c, int64_t ldc, int64_t stride_c, int64_t batches) {
        TORCH_CUDABLAS_CHECK(call(at::cuda::getCurrentCUDABlasHandle(), operation(transa), operation(transb), narrow(m),
            narrow(n), narrow(k), &alpha, a, leading(transa, m, k, lda), stride_a, b, leading(transb, k, n, ldb), stride_b,
            &beta, c, leading('n', m, n, ldc), stride_c, narrow(batches)));
      }
      }
      #endif
  th-blas:
    says: *thc
    undeclared: 'TH(Float|Double)Blas_gem[mv]'
    code:
      THFloatBlas_gemm(: hpcbuild_th::gemm<float>(
      THDoubleBlas_gemm(: hpcbuild_th::gemm<double>(
      THFloatBlas_gemv(: hpcbuild_th::gemv<float>(
      THDoubleBlas_gemv(: hpcbuild_th::gemv<double>(
    declarations: |
      #ifndef HPCBUILD_TH_BLAS
      #define HPCBUILD_TH_BLAS
      #include <ATen/ATen.h>
      namespace hpcbuild_th {
      template <class T> at::Tensor view(const T* data, at::IntArrayRef sizes, at::IntArrayRef strides) {
        return at::from_blob(const_cast<T*>(data), sizes, strides, at::TensorOptions(c10::CppTypeToScalarType<T>::value));
      }
      template <class T> at::Tensor matrix(char trans, const T* data, int64_t rows, int64_t columns, int64_t leading) {
        if (trans == 'n' || trans == 'N') return view(data, {rows, columns}, {1, leading});
        return view(data, {rows, columns}, {leading, 1});
      }
      template <class T>
      void gemm(char transa, char transb, int64_t m, int64_t n, int64_t k, T alpha, const T* a, int64_t lda, const T* b,
          int64_t ldb, T beta, T* c, int64_t ldc) {
        matrix('n', c, m, n, ldc).addmm_(matrix(transa, a, m, k, lda), matrix(transb, b, k, n, ldb), beta, alpha);
      }
      template <class T>
      void gemv(char trans, int64_t m, int64_t n, T alpha, const T* a, int64_t lda, const T* x, int64_t incx, T beta, T* y,
          int64_t incy) {
        int64_t rows = trans == 'n' || trans == 'N' ? m : n, columns = m + n - rows;
        view(y, {rows}, {incy}).addmv_(matrix(trans, a, rows, columns, lda), view(x, {columns}, {incx}), beta, alpha);
      }
      }
      #endif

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
