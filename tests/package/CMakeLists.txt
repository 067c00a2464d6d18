find_package(Python3 REQUIRED COMPONENTS Interpreter)

function(tombola_package_test name)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B
    "${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py")
  set(environment
    "TOMBOLA_BUILD=${PROJECT_BINARY_DIR}" "CMAKE=${CMAKE_COMMAND}"
    "CMAKE_GENERATOR=${CMAKE_GENERATOR}" "CAF_DIR=${CAF_DIR}" "LLAMA_SERVER=${Llama_SERVER}"
    "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endfunction()

tombola_package_test(exports)
tombola_package_test(machine)
tombola_package_test(subproject)
if(TOMBOLA_INSTALL AND TOMBOLA_PROGRAMS)
  tombola_package_test(install)
  tombola_package_test(docs)
endif()
