/* A stand-in for the few cuBLAS calls that the server makes. */
#include "tests/gpu/stand_in/numbers.h"

#include <cublas_v2.h>
#include <stdio.h>

struct cublasContext {
    CUstream stream;
    bool has_workspace, has_run;
};

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value) {
    ENTER("cublasGetProperty", NEEDS_NOTHING);
    *value = type == MAJOR_VERSION ? (int)stand_in_setting("cublas", CUBLAS_VER_MAJOR) : 0;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t status) {
    return status == CUBLAS_STATUS_ALLOC_FAILED ? "CUBLAS_STATUS_ALLOC_FAILED"
                                                : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    ENTER("cublasCreate", NEEDS_CONTEXT);
    stand_in_hold_context();
    *handle = calloc(1, sizeof **handle);
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    free(handle);
    ENTER("cublasDestroy", NEEDS_CONTEXT);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    ENTER("cublasSetStream", NEEDS_CONTEXT);
    handle->stream = streamId;
    handle->has_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes) {
    ENTER("cublasSetWorkspace", NEEDS_CONTEXT);
    stand_in_check_range("cuBLAS's workspace", (uintptr_t)workspace, workspaceSizeInBytes, 256);
    handle->has_workspace = true;
    char megabytes[32];
    snprintf(megabytes, sizeof megabytes, "%zu MiB", workspaceSizeInBytes >> 20);
    stand_in_log("workspace", megabytes);
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct {
    const void *a, *b;
    void *c;
    int m, n, k;
    bool is_half, gives_halves;
} Gemm;

static void run_gemm(const void *data) {
    const Gemm *gemm = data;
    size_t k = (size_t)gemm->k;
    float *a = widened(gemm->a, gemm->is_half, (size_t)gemm->m * k);
    float *b = widened(gemm->b, gemm->is_half, (size_t)gemm->n * k);
    for (size_t column = 0; column < (size_t)gemm->n; column++)
        for (size_t row = 0; row < (size_t)gemm->m; row++) {
            size_t index = row + column * (size_t)gemm->m;
            float sum = dot(a + row * k, b + column * k, gemm->k);
            if (gemm->gives_halves)
                ((uint16_t *)gemm->c)[index] = half_from_float(sum);
            else
                ((float *)gemm->c)[index] = sum;
        }
    free(a);
    free(b);
    stand_in_note_run("cublasGemmEx");
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
                            int n, int k, const void *alpha, const void *A, cudaDataType Atype, int lda,
                            const void *B, cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
    ENTER("cublasGemmEx", NEEDS_CONTEXT);
    REQUIRE(transa == CUBLAS_OP_T && transb == CUBLAS_OP_N && lda == k && ldb == k && ldc == m &&
                *(const float *)alpha == 1 && *(const float *)beta == 0 && Atype == Btype &&
                (Atype == CUDA_R_16F || Atype == CUDA_R_32F) && (Ctype == CUDA_R_32F || Ctype == Atype) &&
                computeType == CUBLAS_COMPUTE_32F && algo == CUBLAS_GEMM_DEFAULT,
            "this product is not modelled");
    REQUIRE(!stand_in_is_capturing(handle->stream) || (handle->has_workspace && handle->has_run),
            "cuBLAS would allocate during a capture");
    size_t width = Atype == CUDA_R_16F ? 2 : 4;
    size_t out_width = Ctype == CUDA_R_16F ? 2 : 4;
    stand_in_check_range("cuBLAS's A", (uintptr_t)A, width * (size_t)m * (size_t)k, 16);
    stand_in_check_range("cuBLAS's B", (uintptr_t)B, width * (size_t)n * (size_t)k, 16);
    stand_in_check_range("cuBLAS's C", (uintptr_t)C, out_width * (size_t)m * (size_t)n, 16);
    handle->has_run = true;
    stand_in_enqueue(handle->stream, run_gemm, &(Gemm){A, B, C, m, n, k, width == 2, out_width == 2},
                     sizeof(Gemm));
    return CUBLAS_STATUS_SUCCESS;
}
