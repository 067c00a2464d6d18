find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tombola_python NB_DOMAIN tombola NB_SUPPRESS_WARNINGS
  src/array_step.cpp src/generator.cpp src/module.cpp src/parser.cpp src/sampler.cpp
  src/tensor.cpp)
target_compile_definitions(tombola_python PRIVATE TOMBOLA_VERSION="${PROJECT_VERSION}")
target_include_directories(tombola_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(tombola_python PRIVATE tombola)
# The CUDA runtime inside must not meet PyTorch's.
target_link_options(tombola_python PRIVATE "$<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>")
set_target_properties(tombola_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/tombola"
  INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  install(TARGETS tombola_python LIBRARY DESTINATION tombola COMPONENT python)
  return()
endif()

# With these links, PYTHONPATH=BUILD/python imports the package.
file(GLOB modules CONFIGURE_DEPENDS tombola/*.py tombola/*.pyi)
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/tombola")
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK "${module}" "${CMAKE_CURRENT_BINARY_DIR}/tombola/${name}" SYMBOLIC)
endforeach()
