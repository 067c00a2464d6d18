if(NOT Llama_FOUND OR NOT TOMBOLA_PROGRAMS)
  return()
endif()

set(libraries tombola_llama tombola_llama_chain tombola)
tombola_test(llama-chains SOURCES candidates_test.cpp chain_test.cpp LIBRARIES ${libraries})

# These are skipped unless TOMBOLA_MODEL names a GGUF file.
tombola_test(llama-model SOURCES breakers_test.cpp loading_test.cpp model_test.cpp
  LIBRARIES ${libraries})
tombola_test(llama-samplers SOURCES samplers_test.cpp LIBRARIES tombola::llama Llama::llama)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME generate COMMAND Python3::Interpreter -B
  "${CMAKE_CURRENT_SOURCE_DIR}/test_generate.py" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
set_tests_properties(generate PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

if(Llama_SERVER)
  set(environment
    "CC=${CMAKE_C_COMPILER}" "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench/engine/llama_server")
  foreach(name IN ITEMS dialect launcher server)
    add_test(NAME llama-${name} COMMAND Python3::Interpreter -B
      "${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
      "${Llama_SERVER}")
    set_tests_properties(llama-${name} PROPERTIES
      SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT "${environment}")
  endforeach()
endif()
