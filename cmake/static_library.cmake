# libtombola.a: all of our archives in one, with those of our dependencies where they exist.

# Sets `result` to `target` and every archive of ours that it links.
function(tombola_own_archives target result)
  set(found ${target})
  get_target_property(linked ${target} LINK_LIBRARIES)
  foreach(library IN LISTS linked)
    if(library MATCHES "^tombola_")
      tombola_own_archives(${library} more)
      list(APPEND found ${more})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(tombola_static_library from)
  find_package(CAF REQUIRED)
  find_package(hwy REQUIRED)
  find_package(spdlog REQUIRED)

  tombola_own_archives(${from} targets)
  list(TRANSFORM targets REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE archives)
  set(still_needed "")
  foreach(dependency IN ITEMS CAF::core hwy::hwy spdlog::spdlog fmt::fmt CUDA::cudart_static)
    if(NOT TARGET ${dependency} OR (dependency MATCHES "^CUDA" AND NOT TOMBOLA_CUDA))
      continue()
    endif()
    get_target_property(file ${dependency} LOCATION)
    string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive "${file}")
    if(EXISTS "${archive}")
      list(APPEND archives "${archive}")
    elseif(file)
      message(STATUS "There is no ${archive}, so libtombola.a needs the shared library")
      list(APPEND still_needed "${file}")
    endif()
  endforeach()
  list(APPEND still_needed -lstdc++ -lm -lpthread -ldl -lrt)

  # An `ar` script cannot hold a path with a space, so it is given links with plain names.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/static")
  set(script "CREATE libtombola.a\n")
  set(make_links "")
  foreach(archive IN LISTS archives)
    list(FIND archives "${archive}" number)
    string(APPEND script "ADDLIB part${number}.a\n")
    list(APPEND make_links COMMAND "${CMAKE_COMMAND}" -E create_symlink "${archive}" part${number}.a)
  endforeach()
  file(CONFIGURE OUTPUT "${folder}/merge.mri" CONTENT "${script}SAVE\nEND\n")
  add_custom_command(OUTPUT "${folder}/libtombola.a"
    ${make_links}
    COMMAND "${CMAKE_AR}" -M < merge.mri
    DEPENDS ${targets} "${folder}/merge.mri"
    WORKING_DIRECTORY "${folder}"
    VERBATIM)
  add_custom_target(tombola_static ALL DEPENDS "${folder}/libtombola.a")
  add_dependencies(tombola-package tombola_static)
  install(FILES "${folder}/libtombola.a" TYPE LIB)

  list(JOIN still_needed " " flags)
  tombola_install_pkg_config(NAME tombola-static
    DESCRIPTION "A token sampler for LLM engines, as a static library"
    LIBS "\${libdir}/libtombola.a ${flags}")
  file(CONFIGURE OUTPUT "${folder}/tombola-static.cmake" @ONLY CONTENT [[
add_library(tombola::static STATIC IMPORTED)
set_target_properties(tombola::static PROPERTIES
  IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/../../libtombola.a"
  INTERFACE_INCLUDE_DIRECTORIES "$<TARGET_PROPERTY:tombola::tombola,INTERFACE_INCLUDE_DIRECTORIES>"
  INTERFACE_COMPILE_FEATURES "$<TARGET_PROPERTY:tombola::tombola,INTERFACE_COMPILE_FEATURES>"
  INTERFACE_LINK_LIBRARIES "@still_needed@")
]])
  install(FILES "${folder}/tombola-static.cmake" DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/tombola")
endfunction()
