# An object library, so that its `operator new` is sure to be linked.
add_library(tombola_scenarios OBJECT
  scenario/allocator.cpp
  scenario/array_host.cpp
  scenario/catalogue.cpp
  scenario/faulty_device.cpp
  scenario/faulty_model.cpp
  scenario/generator_host.cpp
  scenario/ledger.cpp
  scenario/own_loop_host.cpp
  scenario/setting.cpp
  scenario/verdict.cpp)
target_link_libraries(tombola_scenarios PUBLIC tombola_fake_device)

add_executable(test-simulation
  simulation/main.cpp
  simulation/scheduler.cpp
  simulation/simulated_world.cpp
  simulation/system_calls.cpp)
target_link_libraries(test-simulation PRIVATE tombola_scenarios)
foreach(function IN ITEMS _ZNSt6chrono3_V212steady_clock3nowEv nanosleep sched_yield eventfd
                          eventfd_read eventfd_write ppoll)
  target_link_options(test-simulation PRIVATE "LINKER:--wrap=${function}")
endforeach()
add_test(NAME simulation COMMAND test-simulation $<IF:$<BOOL:${TOMBOLA_SANITIZE}>,1000,5000>)

add_executable(test-stress stress.cpp)
target_link_libraries(test-stress PRIVATE tombola_scenarios)
add_test(NAME stress COMMAND test-stress 20)

set_tests_properties(simulation stress PROPERTIES TIMEOUT 600 LABELS stress)

# A sanitizer has an allocator of its own, which holds memory back.
if(NOT TOMBOLA_SANITIZE)
  add_executable(test-soak soak.cpp scenario/verdict.cpp)
  target_link_libraries(test-soak PRIVATE tombola_generator_support)
  if(TOMBOLA_CUDA)
    target_compile_definitions(test-soak PRIVATE TOMBOLA_SOAK_CUDA)
    target_link_libraries(test-soak PRIVATE CUDA::cudart_static)
  endif()
  add_test(NAME soak COMMAND test-soak cpu 40000 301)
  set_tests_properties(soak PROPERTIES TIMEOUT 600)
endif()
