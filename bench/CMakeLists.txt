find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(tombola_bench STATIC
  cell.cpp row_pool.cpp rows.cpp suite.cpp timing.cpp workloads.cpp)
target_link_libraries(tombola_bench PUBLIC tombola_protocol PRIVATE nlohmann_json::nlohmann_json)

add_executable(tombola-bench main.cpp)
target_link_libraries(tombola-bench PRIVATE tombola_bench CLI11::CLI11)

# Nothing in these is timed, and their libraries are slow to optimise.
set_source_files_properties(cell.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O0)

# A suite is a folder. Its CMakeLists.txt adds sources and libraries to tombola-bench, and one of
# the sources calls `register_suite`.
foreach(suite IN ITEMS actors cpu engine gpu)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${suite}/CMakeLists.txt")
    add_subdirectory(${suite})
  endif()
endforeach()

if(Llama_FOUND)
  add_library(tombola_llama_chain STATIC llama_chain.cpp)
  target_link_libraries(tombola_llama_chain PUBLIC tombola_protocol Llama::llama)

  add_executable(tombola-dump-logits dump_logits.cpp)
  target_link_libraries(tombola-dump-logits PRIVATE tombola_llama)
endif()
