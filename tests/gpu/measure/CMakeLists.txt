# What scripts/gpu-check runs on a GPU beside the server.
set(fatbin ${PROJECT_BINARY_DIR}/probes.fatbin)
add_custom_command(
  OUTPUT ${fatbin}
  COMMAND ${BOARDEVAL_MAKE_FATBIN} -MD -MF ${fatbin}.d -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/probe_kernels.cu
  DEPENDS probe_kernels.cu
  DEPFILE ${fatbin}.d
  COMMENT "Compiling the GPU probes"
  VERBATIM)
add_library(gpu_probes STATIC probe_fatbin.c ${fatbin})
set_source_files_properties(probe_fatbin.c PROPERTIES OBJECT_DEPENDS ${fatbin})
set_target_properties(gpu_probes PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(gpu_probes PRIVATE PROBE_FATBIN="${fatbin}")

add_executable(gpu_measure experiment.c main.c meter.c network.c peaks.c replay.c tiles.c tower_tiles.c)
target_link_libraries(gpu_measure PRIVATE gpu_probes model)

# The stand-in lends it only the driver's name. With no search path of its own, it finds what the server finds.
add_library(gpu_fault MODULE fault.c)
target_include_directories(gpu_fault SYSTEM PRIVATE ${BOARDEVAL_CUDA_HEADERS})
target_link_libraries(gpu_fault PRIVATE gpu_probes stand_in_cuda Threads::Threads)
set_target_properties(gpu_fault PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} SKIP_BUILD_RPATH ON)
