# The kernel suites alone, for a cross build, which has neither Criterion nor OpenBLAS.
add_executable(kernel_tests conv_test.c elementwise_test.c pool_test.c sixteen_bits_test.c
  ../support/arrays.c ../support/conv_problem.c ../support/runner/runner.c)
target_include_directories(kernel_tests BEFORE PRIVATE ../support/runner)
target_compile_definitions(kernel_tests PRIVATE CROSS_BUILD)
target_compile_options(kernel_tests PRIVATE -Wno-conversion -Wno-missing-prototypes)
target_link_libraries(kernel_tests PRIVATE kernels)
