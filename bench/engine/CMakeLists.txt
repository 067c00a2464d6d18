if(Llama_FOUND)
  target_sources(tombola-bench PRIVATE drop_in_case.cpp engine_suite.cpp)
  target_link_libraries(tombola-bench PRIVATE tombola_llama tombola_llama_chain tombola)
endif()

if(TARGET tombola_llama_server)
  add_library(tombola_sampling_timer MODULE
    llama_server/timer.cpp "${PROJECT_SOURCE_DIR}/adapters/llama/server/stock.cpp")
  target_include_directories(tombola_sampling_timer PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(tombola_sampling_timer PRIVATE Llama::headers ${CMAKE_DL_LIBS})
  target_link_options(tombola_sampling_timer PRIVATE "LINKER:-z,lazy")
  set_target_properties(tombola_sampling_timer PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endif()
