# Under add_subdirectory we inherit the parent's settings. Those that would change tokens, hide our
# exports or break the build are undone here. Others, such as a sanitizer, still apply.

set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fexceptions;-frtti;-fvisibility=default;-w>")

# nvcc has no flag that takes this one back.
string(REGEX REPLACE "--?use_fast_math" "" CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS}")
get_directory_property(inherited COMPILE_OPTIONS)
string(REGEX REPLACE "--?use_fast_math" "" inherited "${inherited}")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${inherited}")

# A parent that chose no build type did not ask for a slow sampler.
add_compile_options("$<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:CXX>>:-O3>")
