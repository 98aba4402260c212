pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(format onnx lc0)
  set(stem model/import/${format}/${format})
  add_custom_command(
    OUTPUT ${generated}/${stem}.pb-c.c ${generated}/${stem}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} ${stem}.proto
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DEPENDS ${PROJECT_SOURCE_DIR}/${stem}.proto)
endforeach()

add_library(model STATIC
  graph/build.c graph/build_layout.c graph/build_math.c graph/data_type.c graph/graph.c
  graph/operation.c graph/packing.c graph/passes.c graph/record.c

  plan/arena.c plan/layout.c plan/plan.c

  backends/engine.c backends/reference.c
  backends/baseline/baseline.c backends/baseline/products.c backends/baseline/scalars.c
  backends/cpu/host.c backends/cpu/host_arena.c backends/cpu/host_groups.c backends/cpu/host_inputs.c backends/cpu/host_methods.c backends/cpu/host_steps.c

  encoders/katago.c encoders/lc0.c encoders/lc0_actions.c encoders/lc0_view.c
  encoders/library_planes.c encoders/plane_settings.c encoders/planes.c

  manifest/board.c manifest/manifest.c

  import/importer.c
  import/katago/import.c import/katago/layers.c import/katago/reader.c import/katago/transformer.c
  import/katago/trunk.c
  import/lc0/body.c import/lc0/file.c import/lc0/heads.c import/lc0/import.c import/lc0/layers.c
  ${generated}/model/import/lc0/lc0.pb-c.c
  import/onnx/control_flow.c import/onnx/convert.c import/onnx/external_data.c import/onnx/fused_activation.c
  import/onnx/import.c import/onnx/inputs.c import/onnx/katago_export.c import/onnx/lowering.c import/onnx/memo.c import/onnx/onnx_file.c
  import/onnx/operators.c import/onnx/ops_attention.c import/onnx/ops_elementwise.c import/onnx/ops_index.c
  import/onnx/ops_ort_attention.c import/onnx/ops_ort_blocked.c import/onnx/ops_ort_fused.c
  import/onnx/ops_ort_quantised.c import/onnx/ops_product.c import/onnx/ops_quantised.c
  import/onnx/ops_random.c import/onnx/ops_recurrent.c import/onnx/ops_reduce.c import/onnx/ops_resize.c
  import/onnx/ops_sequence.c import/onnx/ops_shape.c import/onnx/ops_window.c import/onnx/quantised.c
  import/onnx/resolve.c import/onnx/scope.c import/onnx/shape_advice.c import/onnx/tensor_data.c
  ${generated}/model/import/onnx/onnx.pb-c.c

  roles/assign.c roles/assign_heads.c roles/extras.c roles/families.c roles/final_ops.c roles/guess.c roles/heads.c roles/names.c
  roles/roles.c roles/tokens.c

  guesses.c model.c probes.c

  check/agreement.c check/confirm.c check/endgames.c check/expected.c check/fixed_batch.c check/folding_check.c
  check/gpu_probing.c check/head_test.c check/played_probes.c check/value_readings.c

  load/backend_list.c load/board_fit.c load/builtin/builtin.c load/cpu_narrowing.c load/cpu_selection.c
  load/formats.c load/gpu_selection.c load/loader.c)
set(builtin ${CMAKE_CURRENT_SOURCE_DIR}/load/builtin)
set_source_files_properties(load/builtin/builtin.c PROPERTIES OBJECT_DEPENDS
  "${builtin}/connect4.onnx;${builtin}/connect4.json")
set_source_files_properties(backends/baseline/products.c PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
target_include_directories(model SYSTEM PUBLIC ${generated})
target_link_libraries(model PUBLIC games kernels PkgConfig::PROTOBUF_C)

add_subdirectory(backends/cuda)
