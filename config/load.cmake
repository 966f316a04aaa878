# `splitcc run` gives this to CMake with -C. It loads the module from a copy in the build folder, so that
# the folder keeps working afterwards. Older CMake is reached by the launcher variables alone.
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25 AND NOT CMAKE_BINARY_DIR MATCHES "[][;]")
  set(_splitcc_copy "${CMAKE_BINARY_DIR}/splitcc-run.cmake")
  set(_splitcc_includes "$CACHE{CMAKE_PROJECT_TOP_LEVEL_INCLUDES}")
  if(_splitcc_includes STREQUAL "" OR _splitcc_includes STREQUAL _splitcc_copy)
    file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}")
    file(COPY_FILE "${CMAKE_CURRENT_LIST_DIR}/splitcc.cmake" "${_splitcc_copy}" ONLY_IF_DIFFERENT)
    file(WRITE "${CMAKE_BINARY_DIR}/splitcc-run.txt" "$ENV{SPLITCC_RUN_OPTIONS}\n")
    set(CMAKE_PROJECT_TOP_LEVEL_INCLUDES "${_splitcc_copy}" CACHE STRING "" FORCE)
  endif()
endif()
