pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)

add_executable(bare_http bare_http.c)
target_link_libraries(bare_http PRIVATE PkgConfig::MICROHTTPD Threads::Threads)

add_executable(fma_peak fma_peak.c)
target_compile_options(fma_peak PRIVATE -ffp-contract=fast)
target_link_libraries(fma_peak PRIVATE Threads::Threads)

add_executable(json_speed json_speed.c)
target_link_libraries(json_speed PRIVATE server)

add_custom_target(bench_programs DEPENDS bare_http fma_peak json_speed)

if(TARGET cuda_kernels)
  add_executable(worker_cost worker_cost.c)
  target_link_libraries(worker_cost PRIVATE evaluator)
  add_dependencies(bench_programs worker_cost)
endif()
