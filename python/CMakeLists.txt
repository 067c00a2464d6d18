find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

# STABLE_ABI takes effect only if the wheel is asked for with `wheel.py-api`.
nanobind_add_module(tombola_python STABLE_ABI NB_DOMAIN tombola NB_SUPPRESS_WARNINGS
  src/array_step.cpp src/generator.cpp src/module.cpp src/parser.cpp src/sampler.cpp
  src/tensor.cpp)
target_compile_definitions(tombola_python PRIVATE TOMBOLA_VERSION="${PROJECT_VERSION}")
target_include_directories(tombola_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(tombola_python PRIVATE tombola nlohmann_json::nlohmann_json)
# The libraries inside, such as the CUDA runtime, must not meet the process's other copies.
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(tombola_python PRIVATE "LINKER:--version-script=${exports}")
set_target_properties(tombola_python PROPERTIES
  OUTPUT_NAME _core
  LINK_DEPENDS "${exports}"
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/tombola"
  INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  install(TARGETS tombola_python LIBRARY DESTINATION tombola COMPONENT python)
  set(TOMBOLA_NOTICES "" CACHE PATH "The notices of the libraries that the wheel takes in")
  if(TOMBOLA_NOTICES)
    install(DIRECTORY "${TOMBOLA_NOTICES}/" DESTINATION "${SKBUILD_METADATA_DIR}/licenses"
      COMPONENT python)
  endif()
  return()
endif()

# With these links, PYTHONPATH=BUILD/python imports the package.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  tombola/*.py tombola/*.pyi)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${module}" "${CMAKE_CURRENT_BINARY_DIR}/${module}"
    SYMBOLIC)
endforeach()
