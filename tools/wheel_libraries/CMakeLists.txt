# Builds the libraries that the wheel takes in, as archives. SOURCES holds a folder for each.

cmake_minimum_required(VERSION 3.22)
project(tombola_wheel_libraries LANGUAGES CXX)

set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # So that their options take the values below.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-O2 -DNDEBUG -ffunction-sections -fdata-sections -w)

function(add_source name)
  file(GLOB folder "${SOURCES}/${name}-*/CMakeLists.txt")
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory("${folder}" ${name})
  file(GLOB notices "${folder}/LICENSE*")
  install(FILES ${notices} DESTINATION notices/${name})
endfunction()

set(FMT_INSTALL ON)
add_source(fmtlib)

set(SPDLOG_FMT_EXTERNAL ON)
set(SPDLOG_INSTALL ON)
add_source(spdlog)
set_target_properties(spdlog PROPERTIES UNITY_BUILD ON)

foreach(part IN ITEMS CONTRIB EXAMPLES TESTS)
  set(HWY_ENABLE_${part} OFF CACHE BOOL "")
endforeach()
add_source(highway)

set(CAF_BUILD_STATIC_ONLY ON)
foreach(part IN ITEMS EXAMPLES IO OPENCL OPENSSL SUMMARY UNIT_TESTS)
  set(CAF_NO_${part} ON)
endforeach()
add_source(actor-framework)
# One by one, its 139 files would each parse the same headers. One of them leaks a macro.
set_target_properties(libcaf_core_static PROPERTIES
  OUTPUT_NAME caf_core UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
get_target_property(folder libcaf_core_static SOURCE_DIR)
set_source_files_properties("${folder}/src/detail/ripemd_160.cpp"
  TARGET_DIRECTORY libcaf_core_static PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
