find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME python COMMAND Python::Interpreter -B -m pytest -q -rs "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(python PROPERTIES
  ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python" TIMEOUT 900)
