pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

add_library(search STATIC
  gumbel.c network.c puct.c ranking.c sampling.c search.c tree.c
  arena.c elo.c game_group.c game_record.c live_game.c npz.c same_game.c shard.c)
target_link_libraries(search PUBLIC evaluator PRIVATE PkgConfig::ZIP)
