# What `cmake --install` and CPack take. The `server` component is the binary alone.
include(GNUInstallDirs)
install(TARGETS boardeval COMPONENT server)

set(binary ${CMAKE_INSTALL_FULL_BINDIR}/boardeval)
configure_file(boardeval.service.in boardeval.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/boardeval.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_SOURCE_DIR}/games/library/boardeval_game.h TYPE INCLUDE)

# Laid out as in the source, so that their links to each other work.
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC
  PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# The man page is made from --help, so the two cannot drift apart.
find_program(HELP2MAN help2man)
if(HELP2MAN AND NOT BOARDEVAL_SANITIZE)
  add_custom_command(
    OUTPUT boardeval.1
    COMMAND ${HELP2MAN} --no-info --include=${CMAKE_CURRENT_SOURCE_DIR}/boardeval.h2m --output=boardeval.1 $<TARGET_FILE:boardeval>
    DEPENDS boardeval boardeval.h2m)
  add_custom_target(man_page ALL DEPENDS boardeval.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/boardeval.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

# Only the package has this, since dpkg keeps an operator's changes and `cmake --install` would not.
install(FILES boardeval.default DESTINATION /etc/default RENAME boardeval COMPONENT defaults EXCLUDE_FROM_ALL)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/conffiles "/etc/default/boardeval\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/conffiles)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} boardeval ALL / ${PROJECT_BINARY_DIR} boardeval defaults /)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The boardeval developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "inference server for game-board neural networks")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Batches the positions of many clients on one GPU or on the CPU, and answers
with policy and value over HTTP. Includes the C client.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0-pthread) # opened at run time, where dpkg cannot see it
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libcuda1)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
