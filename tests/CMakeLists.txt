pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

# The wide kernels again, with no instruction set enabled, so that every width runs on any machine.
add_library(emulated_isas OBJECT support/isa_emulated8.c support/isa_emulated16.c)
target_compile_options(emulated_isas PRIVATE -Wno-psabi -O1)
target_compile_definitions(emulated_isas PRIVATE KERNELS_UNSPECIALISED)

add_executable(unit_tests
  support/arrays.c support/conv_problem.c
  base/threads_test.c
  kernels/conv_test.c kernels/elementwise_test.c kernels/pool_test.c kernels/sixteen_bits_test.c
  games/chess_test.c games/grid_test.c
  model/layout_test.c model/names_test.c model/narrowing_test.c model/selection_test.c
  evaluator/cache_key_test.c evaluator/evaluator_test.c evaluator/scheduler_test.c
  search/elo_test.c search/sampling_test.c search/puct_test.c search/search_test.c
  server/allowances_test.c server/base64_test.c server/numbers_test.c)
target_compile_options(unit_tests PRIVATE -Wno-conversion -Wno-missing-prototypes)
target_link_libraries(unit_tests PRIVATE server emulated_isas)
if(BOARDEVAL_SANITIZE STREQUAL "thread")
  target_sources(unit_tests PRIVATE support/runner/runner.c)
  target_include_directories(unit_tests BEFORE PRIVATE support/runner)
else()
  target_link_libraries(unit_tests PRIVATE PkgConfig::CRITERION)
endif()

add_library(faulty_game MODULE support/faulty_game.c)
set_target_properties(faulty_game PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(clients)
add_subdirectory(gpu)
