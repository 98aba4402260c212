target_sources(model PRIVATE gpu/finding.c gpu/gpu.c gpu/machine.c)
if(NOT TARGET cuda_kernels)
  target_sources(model PRIVATE absent.c)
  return()
endif()

target_sources(model PRIVATE
  bucket_launches.c engine.c graphs.c tuning.c
  gpu/calls.c gpu/context.c gpu/driver.c gpu/modules.c gpu/shared_library.c gpu/stopwatch.c gpu/watchdog.c
  program/assembly.c program/fused.c program/layer.c program/program.c program/squeeze_excite.c
  program/staging.c program/storages.c program/strided.c program/transfers.c program/variants.c
  rewrite/attention.c rewrite/matching.c rewrite/norms.c rewrite/projections.c rewrite/rewrite.c rewrite/rotations.c
  program/tower_launch.c program/tower_packing.c program/tower_run.c program/tower_steps.c program/tower_tiles.c)
target_link_libraries(model PUBLIC cuda_kernels)

# These are opened at run time, so only their headers are needed here.
find_path(BOARDEVAL_CUBLAS_HEADERS cublas_v2.h HINTS ${BOARDEVAL_CUDA_HEADERS} NO_DEFAULT_PATH)
find_path(BOARDEVAL_CUDNN_HEADERS cudnn_graph.h HINTS ${BOARDEVAL_CUDA_HEADERS} ${BOARDEVAL_CUDA_ROOT}/include)
foreach(library CUBLAS CUDNN)
  string(TOLOWER ${library} name)
  if(BOARDEVAL_${library}_HEADERS)
    target_sources(model PRIVATE gpu/${name}.c)
    # Last in the search, since that folder may hold another toolkit's headers too.
    set_property(SOURCE gpu/${name}.c TARGET_DIRECTORY model PROPERTY COMPILE_OPTIONS -idirafter${BOARDEVAL_${library}_HEADERS})
    set_property(SOURCE gpu/calls.c TARGET_DIRECTORY model APPEND PROPERTY COMPILE_DEFINITIONS BOARDEVAL_HAS_${library})
  else()
    message(STATUS "The headers of ${name} are not found, so this build will not use it")
  endif()
endforeach()
