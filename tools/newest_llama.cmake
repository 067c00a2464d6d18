# Included into the build of the newer llama.cpp, much of whose time would otherwise go into parsing
# the standard library over and over. See compile_newest_llama in llama.sh.

foreach(target IN ITEMS llama llama-common mtmd server-context llama-server-impl)
  cmake_language(EVAL CODE "cmake_language(DEFER CALL target_precompile_headers ${target}
    PRIVATE \"$<$<COMPILE_LANGUAGE:CXX>:<bits/stdc++.h$<ANGLE-R>>\")")
endforeach()
