pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)

add_library(server STATIC
  log.c metrics.c
  api/allowed.c api/describe.c api/envelope.c api/error_reply.c api/game_reader.c api/input_reader.c
  api/memory_token.c api/position.c api/reply.c api/request.c api/scope.c api/tensor_reader.c
  api/search_reply.c api/search_request.c api/search_task.c
  keys/allowances.c keys/keys.c keys/rates.c keys/search_bill.c
  http/access.c http/content_encoding.c http/deadlines.c http/event_stream.c http/http.c http/listener.c
  routes/evaluate_route.c routes/health.c routes/infer_route.c routes/page.c routes/repository_routes.c
  routes/routes.c routes/scrape.c routes/search_route.c routes/search_threads.c routes/waiting.c
  json/base64.c json/body.c json/number_reader.c json/number_writer.c json/text_buffer.c json/tree.c
  models/model_argument.c models/model_list.c models/version_folders.c
  models/model_files.c models/registry.c models/reloader.c models/served_file.c models/shape_changes.c
  engine/line_reader.c engine/played_game.c engine/thinker.c engine/time_control.c
  gtp/analysis.c gtp/arguments.c gtp/go_clock.c gtp/gtp.c gtp/handicap.c gtp/moves.c gtp/record.c gtp/scoring.c
  gtp/setup.c
  uci/arguments.c uci/info.c uci/mate.c uci/settings.c uci/uci.c
  v2/datatypes.c v2/infer_reply.c v2/infer_request.c v2/metadata.c v2/repository.c v2/statistics.c)
file(GLOB page_files ${PROJECT_SOURCE_DIR}/clients/web/*.js ${PROJECT_SOURCE_DIR}/clients/web/play/*)
set_source_files_properties(routes/page.c PROPERTIES OBJECT_DEPENDS "${page_files}")
set_source_files_properties(routes/routes.c PROPERTIES OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/docs/openapi.json)
target_link_libraries(server PUBLIC search PkgConfig::MICROHTTPD)

add_executable(boardeval
  cli/bench.c cli/bodies.c cli/doctor.c cli/engines.c cli/eval.c cli/inspect.c cli/main.c cli/match.c
  cli/options.c cli/playing.c cli/probe.c cli/runtime.c cli/search.c cli/selfplay.c cli/serve.c
  cli/sgf_file.c cli/shard_folder.c cli/signals.c)
target_link_libraries(boardeval PRIVATE server)
