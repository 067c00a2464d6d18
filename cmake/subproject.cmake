# Under add_subdirectory we inherit the parent's settings. Those that would change tokens, hide our
# exports or break the build are undone here. Others, such as a sanitizer, still apply.

set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)

# A parent that knows nothing of CUDA has options that nvcc refuses, such as -Werror.
get_directory_property(inherited COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:C,CXX>:${inherited}>")
string(REGEX REPLACE "--?use_fast_math" "" CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS}")

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fexceptions;-frtti;-fvisibility=default;-w>")

# A parent that chose no build type did not ask for a slow sampler.
add_compile_options("$<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:CXX,CUDA>>:-O3>")
