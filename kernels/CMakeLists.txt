# OpenBLAS is opened at run time, so only its header is needed here.
pkg_check_modules(OPENBLAS REQUIRED openblas)

add_library(kernels STATIC
  activation.c shape_text.c view.c walk.c
  plain/map.c plain/move.c plain/product.c plain/reduce.c
  cpu/int16_matrix.c cpu/isa.c cpu/pages.c cpu/pool.c cpu/sheet_copy.c cpu/strided.c cpu/strided_matmul.c
  cpu/conv/amx_rows.c cpu/conv/conv.c cpu/conv/conv_amx.c cpu/conv/conv_blas.c cpu/conv/conv_depthwise.c
  cpu/conv/conv_gemm.c cpu/conv/conv_gemm_int16.c cpu/conv/conv_narrow.c cpu/conv/conv_winograd.c cpu/conv/im2col.c
  cpu/conv/weight_cost.c cpu/conv/winograd_tiling.c cpu/conv/winograd_weights.c
  cpu/simd/isa_portable.c)
target_include_directories(kernels SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIRS})
target_compile_options(kernels PRIVATE -ffp-contract=fast)
target_link_libraries(kernels PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})

# Only these two files may use more than the baseline instruction set. cpu/isa.c chooses at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(kernels PRIVATE cpu/simd/isa_avx2.c cpu/simd/isa_avx512.c)
  set_source_files_properties(cpu/simd/isa_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(cpu/simd/isa_avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mfma")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(kernels PRIVATE cpu/simd/isa_neon.c)
  # Scheduling before register allocation loads every input early, and then spills the sums.
  set_source_files_properties(cpu/simd/isa_neon.c PROPERTIES COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

# Unrolled for every tile, these would take most of ASan's build. One copy of each body makes the same accesses.
set(vector_sources cpu/simd/isa_portable.c cpu/simd/isa_avx2.c cpu/simd/isa_avx512.c)
if(BOARDEVAL_SANITIZE MATCHES "address")
  set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS -DKERNELS_UNSPECIALISED)
endif()
# The asan preset has them under UBSan.
if(BOARDEVAL_FUZZERS)
  set_property(SOURCE ${vector_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined,fuzzer-no-link)
endif()

add_subdirectory(cuda)
