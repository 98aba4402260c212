# nvcc makes only a fatbin, which the driver loads. Nothing links against the CUDA toolkit.
set(BOARDEVAL_CUDA_ARCHITECTURES "" CACHE STRING "Such as 80;90. Empty is all that nvcc knows from 70 up")
if(NOT BOARDEVAL_CUDA)
  return()
endif()

# The one that scripts/get-nvcc installs comes first, since it was asked for.
find_program(nvcc nvcc HINTS ${BOARDEVAL_NVCC_FOLDER} ${PROJECT_SOURCE_DIR}/.cuda/bin
  PATHS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin NO_CACHE)
set(version 0)
if(nvcc)
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner)
  string(REGEX MATCH "release ([0-9]+\\.[0-9]+)" banner "${banner}")
  set(version ${CMAKE_MATCH_1})
endif()
if(NOT version VERSION_GREATER_EQUAL 12)
  message(NOTICE "There is no nvcc from CUDA 12 on, so this build is CPU-only")
  return()
endif()

execute_process(COMMAND ${nvcc} -E -x cu /dev/null OUTPUT_QUIET ERROR_VARIABLE complaint RESULT_VARIABLE failed)
if(failed)
  message(NOTICE "${complaint}${nvcc} does not work here, so this build is CPU-only. scripts/get-nvcc gets another")
  return()
endif()

file(REAL_PATH ${nvcc} real_nvcc)
cmake_path(SET root NORMALIZE ${real_nvcc}/../../)
file(GLOB targets ${root}targets/*/include)
find_path(headers cudaTypedefs.h HINTS ${root}include ${targets} NO_CACHE REQUIRED)
if(NOT headers STREQUAL BOARDEVAL_CUDA_HEADERS) # another toolkit has other libraries
  unset(BOARDEVAL_CUBLAS_HEADERS CACHE)
  unset(BOARDEVAL_CUDNN_HEADERS CACHE)
endif()
set(BOARDEVAL_CUDA_ROOT ${root} CACHE INTERNAL "")
set(BOARDEVAL_CUDA_HEADERS ${headers} CACHE INTERNAL "")

set(architectures ${BOARDEVAL_CUDA_ARCHITECTURES})
if(NOT architectures)
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "([7-9][0-9]|[1-9][0-9][0-9])" architectures "${known}")
  list(SORT architectures COMPARE NATURAL)
endif()

# The source needs nothing newer than sm_80's asynchronous copies, so it is compiled to PTX at most twice.
foreach(architecture ${architectures})
  if(architecture LESS 80)
    list(APPEND old sm_${architecture})
  else()
    list(APPEND new sm_${architecture})
  endif()
endforeach()
list(APPEND new compute_80)

# Machine code also runs on the later GPUs of its major version, which spares the experiments half their build.
set(firsts ${new})
foreach(architecture ${architectures})
  string(REGEX REPLACE ".$" "0" first sm_${architecture})
  if(first IN_LIST new AND NOT first STREQUAL sm_${architecture})
    list(REMOVE_ITEM firsts sm_${architecture})
  endif()
endforeach()
list(JOIN firsts "," firsts)
set(new_targets "--generate-code=arch=compute_80,code=[${firsts}]")

list(JOIN new "," new)
set(targets "--generate-code=arch=compute_80,code=[${new}]")
if(old)
  list(GET architectures 0 oldest)
  list(JOIN old "," old)
  list(APPEND targets "--generate-code=arch=compute_${oldest},code=[${old}]")
endif()

if(BOARDEVAL_WERROR)
  set(strictness --Werror=all-warnings --ptxas-options=--warn-on-spills,--warning-as-error)
endif()
set(compile ${nvcc} --fatbin -Xfatbin=-compress-all --std=c++17 --threads=0 -Wno-deprecated-gpu-targets
  ${strictness} -I${PROJECT_SOURCE_DIR})
set(BOARDEVAL_MAKE_FATBIN ${compile} ${targets} CACHE INTERNAL "")

macro(add_fatbin name)
  set(fatbin ${PROJECT_BINARY_DIR}/${name}.fatbin)
  add_custom_command(
    OUTPUT ${fatbin}
    COMMAND ${compile} ${ARGN} -MD -MF ${fatbin}.d -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu
    DEPENDS ${name}.cu ${nvcc}
    DEPFILE ${fatbin}.d
    COMMENT "Compiling ${name}.cu with CUDA ${version}"
    VERBATIM)
  list(APPEND fatbins ${fatbin})
endmacro()

add_fatbin(kernels ${targets})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS experiments.h)
file(STRINGS experiments.h experiments REGEX "^#define CUDA_EXPERIMENTS")
string(REGEX MATCHALL "[a-z_][a-z_]+\\)" experiments "${experiments}")
string(REPLACE ")" "" experiments "${experiments}")
set(BOARDEVAL_CUDA_EXPERIMENTS ${experiments} CACHE INTERNAL "")
foreach(experiment ${experiments})
  add_fatbin(${experiment} ${new_targets})
endforeach()

list(TRANSFORM architectures PREPEND sm_)
list(JOIN architectures " " listed)
add_library(cuda_kernels STATIC catalog.c ${fatbins})
set_source_files_properties(catalog.c PROPERTIES OBJECT_DEPENDS "${fatbins}")
target_compile_definitions(cuda_kernels PRIVATE
  BOARDEVAL_FATBINS="${PROJECT_BINARY_DIR}" BOARDEVAL_CUDA_ARCHITECTURES="${listed} and PTX")
target_include_directories(cuda_kernels SYSTEM PUBLIC ${headers})
