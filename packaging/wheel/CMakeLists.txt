# What the wheel takes from the build. pyproject.toml adds the Python packages.
set_target_properties(boardeval PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS boardeval DESTINATION boardeval_server COMPONENT wheel)

# It is opened at run time, where auditwheel cannot see it.
find_library(openblas openblas HINTS ${OPENBLAS_LIBRARY_DIRS} NO_CACHE REQUIRED)
file(REAL_PATH ${openblas} openblas)
install(PROGRAMS ${openblas} DESTINATION boardeval_server RENAME libopenblas.so.0 COMPONENT wheel)
