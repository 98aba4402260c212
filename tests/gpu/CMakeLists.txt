# None of this is sanitized: a sanitizer cannot follow the fibers, and the server must load it unchanged.
set(unsanitized -fno-sanitize=all)
add_library(fake_machine MODULE fake_machine.c)
target_compile_options(fake_machine PRIVATE ${unsanitized})
target_link_options(fake_machine PRIVATE ${unsanitized})
set_target_properties(fake_machine PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Linked first, absent.c keeps the model library's GPU files out, as a build without nvcc does.
get_target_property(command_line boardeval SOURCES)
list(TRANSFORM command_line PREPEND ${PROJECT_SOURCE_DIR}/server/ REGEX "^cli/")
if(NOT BOARDEVAL_SANITIZE)
  add_executable(boardeval_without_cuda ${PROJECT_SOURCE_DIR}/model/backends/cuda/absent.c ${command_line})
  target_link_libraries(boardeval_without_cuda PRIVATE server)
endif()

if(NOT TARGET cuda_kernels)
  return()
endif()

enable_language(CXX)
file(STRINGS ${BOARDEVAL_CUDA_HEADERS}/cuda.h cuda_major REGEX "^#define CUDA_VERSION")
string(REGEX REPLACE "[^0-9]|...$" "" cuda_major "${cuda_major}")

function(add_stand_in name version)
  add_library(stand_in_${name} SHARED ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in CXX_STANDARD 17)
  set_property(TARGET stand_in_${name} PROPERTY COMPILE_OPTIONS
    -O2 -march=native -fopenmp-simd -fno-math-errno -Wall -Wextra $<$<BOOL:${BOARDEVAL_WERROR}>:-Werror>)
  set_property(TARGET stand_in_${name} PROPERTY LINK_OPTIONS -Wl,-Bsymbolic)
  target_include_directories(stand_in_${name} SYSTEM PRIVATE $<$<COMPILE_LANGUAGE:C>:${BOARDEVAL_CUDA_HEADERS}>)
  target_link_libraries(stand_in_${name} PRIVATE m)
endfunction()

list(TRANSFORM BOARDEVAL_CUDA_EXPERIMENTS REPLACE ".+" "${PROJECT_SOURCE_DIR}/kernels/cuda/\\0.cu" OUTPUT_VARIABLE experiments)
add_stand_in(cuda 1 stand_in/device.c stand_in/host_kernels.cpp stand_in/memory.c stand_in/module.c
  stand_in/settings.c stand_in/simt.c stand_in/streams.c ${experiments})
set_source_files_properties(stand_in/host_kernels.cpp ${experiments} PROPERTIES
  LANGUAGE CXX
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/stand_in/include
  COMPILE_OPTIONS "-includecuda_language.h;-fsanitize=alignment;-fsanitize-undefined-trap-on-error;-fno-strict-aliasing;-fno-exceptions;-Wno-unknown-pragmas;-Wno-psabi")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64") # a shadow stack would forbid the fibers
  target_compile_options(stand_in_cuda PRIVATE -fcf-protection=none)
endif()
if(BOARDEVAL_CUBLAS_HEADERS)
  add_stand_in(cublas ${cuda_major} stand_in/cublas.c)
  target_link_libraries(stand_in_cublas PRIVATE stand_in_cuda)
endif()
if(BOARDEVAL_CUDNN_HEADERS)
  add_stand_in(cudnn 9 stand_in/cudnn.c)
  target_compile_options(stand_in_cudnn PRIVATE -idirafter${BOARDEVAL_CUDNN_HEADERS})
  target_link_libraries(stand_in_cudnn PRIVATE stand_in_cuda ${CMAKE_DL_LIBS})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
  file(CREATE_LINK libcudnn.so.9 ${PROJECT_BINARY_DIR}/stand_in/libcublasLt.so.${cuda_major} SYMBOLIC)
  foreach(part graph ops cnn engines_precompiled engines_runtime_compiled heuristic)
    file(CREATE_LINK libcudnn.so.9 ${PROJECT_BINARY_DIR}/stand_in/libcudnn_${part}.so.9 SYMBOLIC)
  endforeach()
endif()

add_library(gpu_test_support OBJECT device_fixture.c device_numbers.c ../support/runner/runner.c)
target_include_directories(gpu_test_support BEFORE PUBLIC ../support/runner)
target_link_libraries(gpu_test_support PUBLIC model)

add_executable(gpu_kernel_tests kernels_test.c)
target_link_libraries(gpu_kernel_tests PRIVATE gpu_test_support)

add_executable(gpu_fused_tests attention_test.c lines_test.c)
target_link_libraries(gpu_fused_tests PRIVATE gpu_test_support)

add_executable(gpu_tower_tests tower_draft.c tower_test.c tower_trial.c)
target_link_libraries(gpu_tower_tests PRIVATE gpu_test_support)

add_executable(ptx_layout_tests ptx_layouts_test.cpp stand_in/simt.c)
set_target_properties(ptx_layout_tests PROPERTIES CXX_STANDARD 17 LINK_OPTIONS "")
set_property(TARGET ptx_layout_tests PROPERTY COMPILE_OPTIONS $<TARGET_PROPERTY:stand_in_cuda,COMPILE_OPTIONS>
  -fno-strict-aliasing -Wno-unknown-pragmas -Wno-psabi)
target_include_directories(ptx_layout_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/stand_in/include>)
target_include_directories(ptx_layout_tests SYSTEM PRIVATE $<$<COMPILE_LANGUAGE:C>:${BOARDEVAL_CUDA_HEADERS}>)

add_subdirectory(measure)
