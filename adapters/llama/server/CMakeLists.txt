# The library that tombola-llama-server preloads. It is not linked to llama.cpp, since it must use
# the server's own copy, whatever that is called.
add_library(tombola_llama_server MODULE chain.cpp decode_hooks.cpp decodes.cpp recording.cpp
  recording_edits.cpp sampling_hooks.cpp server_sampler.cpp stock.cpp version_check.cpp)
target_compile_definitions(tombola_llama_server PRIVATE TOMBOLA_VERSION="${PROJECT_VERSION}")
target_link_libraries(tombola_llama_server PRIVATE
  tombola_llama_slot tombola_shared ${CMAKE_DL_LIBS})
# Lazy binding lets a program without llama.cpp, such as a shell, inherit the library unharmed.
target_link_options(tombola_llama_server PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,lazy")
# It has a folder of its own, which the script puts on the loader's path.
set_target_properties(tombola_llama_server PROPERTIES
  OUTPUT_NAME tombola-llama-server
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tombola"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  INSTALL_RPATH "$ORIGIN/..")

set(script "${PROJECT_SOURCE_DIR}/tools/tombola-llama-server.sh")
set(library_folder ../lib/tombola)
configure_file("${script}" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tombola-llama-server" @ONLY)

if(TOMBOLA_INSTALL)
  tombola_install(tombola_llama_server DESTINATION "${CMAKE_INSTALL_LIBDIR}/tombola")
  file(RELATIVE_PATH library_folder
    "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/tombola")
  configure_file("${script}" tombola-llama-server @ONLY)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/tombola-llama-server" TYPE BIN)
endif()
