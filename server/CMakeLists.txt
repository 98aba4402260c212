pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)

add_library(server STATIC
  log.c metrics.c
  api/allowed.c api/describe.c api/envelope.c api/error_reply.c api/game_reader.c api/input_reader.c
  api/memory_token.c api/position.c api/reply.c api/request.c api/scope.c api/tensor_reader.c
  api/search_reply.c api/search_request.c api/search_task.c
  http/evaluate_route.c http/infer_route.c http/repository_routes.c
  http/event_stream.c http/search_bill.c http/search_route.c http/search_threads.c
  http/allowances.c http/content_encoding.c http/rates.c
  http/access.c http/deadlines.c http/health.c http/http.c http/keys.c http/listener.c http/page.c http/routes.c
  http/scrape.c http/waiting.c
  json/base64.c json/body.c json/number_reader.c json/number_writer.c json/text_buffer.c json/tree.c
  models/model_argument.c models/model_list.c models/version_folders.c
  models/model_files.c models/registry.c models/reloader.c models/served_file.c models/shape_changes.c
  engine/line_reader.c engine/played_game.c engine/thinker.c engine/time_control.c
  gtp/analysis.c gtp/arguments.c gtp/go_clock.c gtp/gtp.c gtp/handicap.c gtp/moves.c gtp/record.c gtp/scoring.c
  gtp/setup.c
  uci/arguments.c uci/info.c uci/mate.c uci/settings.c uci/uci.c
  v2/datatypes.c v2/infer_reply.c v2/infer_request.c v2/metadata.c v2/repository.c v2/statistics.c)
file(GLOB page_files ${PROJECT_SOURCE_DIR}/clients/web/*.js ${PROJECT_SOURCE_DIR}/clients/web/play/*)
set_source_files_properties(http/page.c PROPERTIES OBJECT_DEPENDS "${page_files}")
set_source_files_properties(http/routes.c PROPERTIES OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/docs/openapi.json)
target_link_libraries(server PUBLIC search PkgConfig::MICROHTTPD)

add_executable(boardeval
  cli/bench.c cli/bodies.c cli/doctor.c cli/engines.c cli/eval.c cli/inspect.c cli/main.c cli/options.c cli/probe.c cli/runtime.c
  cli/search.c
  cli/match.c cli/playing.c cli/selfplay.c cli/shard_folder.c
  cli/serve.c cli/sgf_file.c cli/signals.c)
target_link_libraries(boardeval PRIVATE server)
