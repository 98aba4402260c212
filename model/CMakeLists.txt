pkg_check_modules(MODEL_LIBRARIES REQUIRED IMPORTED_TARGET jansson libprotobuf-c libsodium)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/model/onnx/onnx.pb-c.c ${generated}/model/onnx/onnx.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} model/onnx/onnx.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS onnx/onnx.proto)

add_library(model STATIC
  agreement.c confirm.c fixed_batch.c gpu_selection.c heads.c manifest.c model.c placement.c probes.c
  selection.c
  backends/engine.c backends/host.c backends/host_groups.c backends/host_inputs.c backends/host_steps.c
  backends/reference.c
  base/error.c base/file.c base/json_fields.c base/sources.c base/text.c
  builtin/builtin.c
  games/action_names.c games/board.c games/board_fit.c games/board_manifest.c games/chess.c
  games/chess_notation.c games/grid.c games/grid_text.c games/lc0.c games/plane_manifest.c games/planes.c
  graph/build.c graph/build_layout.c graph/build_math.c graph/data_type.c graph/graph.c
  graph/operation.c graph/passes.c graph/record.c
  onnx/import.c onnx/inputs.c onnx/lowering.c onnx/onnx_file.c onnx/tensor_data.c
  onnx/ops_attention.c onnx/ops_elementwise.c onnx/ops_index.c onnx/ops_product.c onnx/ops_random.c
  onnx/ops_recurrent.c onnx/ops_reduce.c onnx/ops_resize.c onnx/ops_shape.c onnx/ops_window.c
  plan/arena.c plan/layout.c plan/plan.c
  roles/final_ops.c roles/guess.c roles/names.c roles/roles.c
  ${generated}/model/onnx/onnx.pb-c.c)
set_source_files_properties(builtin/builtin.c PROPERTIES OBJECT_DEPENDS
  "${CMAKE_CURRENT_SOURCE_DIR}/builtin/connect4.onnx;${CMAKE_CURRENT_SOURCE_DIR}/builtin/connect4.json")
target_include_directories(model SYSTEM PUBLIC ${generated})
target_link_libraries(model PUBLIC kernels PkgConfig::MODEL_LIBRARIES)

add_subdirectory(gpu)
