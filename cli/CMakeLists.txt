find_package(CLI11 REQUIRED)

add_subdirectory(replay)

add_executable(tombola-cli main.cpp)
set_target_properties(tombola-cli PROPERTIES OUTPUT_NAME tombola)
target_compile_definitions(tombola-cli PRIVATE TOMBOLA_VERSION="${PROJECT_VERSION}")
target_link_libraries(tombola-cli PRIVATE tombola_replay CLI11::CLI11)
add_subdirectory(simulate)
# It only parses arguments, and CLI11 takes three times as long to compile when optimised.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(Llama_FOUND)
  target_sources(tombola-cli PRIVATE generate/generate.cpp)
  target_link_libraries(tombola-cli PRIVATE tombola_llama)
else()
  target_sources(tombola-cli PRIVATE generate/without_llama.cpp)
endif()

if(TOMBOLA_INSTALL)
  tombola_install(tombola-cli)
endif()
