# The shared libraries, and all that `cmake --install` gives.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# An installed file finds our libraries beside itself, and its other libraries where they were.
function(tombola_install target)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} ${ARGN})
  add_dependencies(tombola-package ${target})
endfunction()

function(tombola_install_pkg_config)
  cmake_parse_arguments(PARSE_ARGV 0 pc "" "NAME;DESCRIPTION;LIBS" "REQUIRES")
  # Paths are relative to the file itself, so that the installation can be moved.
  set(folder "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  file(RELATIVE_PATH pc_INCLUDE "${folder}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/library.pc.in" "${pc_NAME}.pc" @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${pc_NAME}.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

# Links the objects of the static library FROM once more, as tombola::NAME. That is what a host
# gets, installed or not. It exports what the folder's exports.map lists, and shows only HEADERS.
function(tombola_shared_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "FROM;FILE;DESCRIPTION;REQUIRES" "HEADERS")
  set(target ${library_FROM}_shared)
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  add_library(${target} SHARED $<TARGET_OBJECTS:${library_FROM}>)
  add_library(tombola::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    OUTPUT_NAME ${library_FILE}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    LINKER_LANGUAGE CXX
    LINK_DEPENDS "${exports}")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}")
  # A project that is only C knows no C++ features.
  target_compile_features(${target} INTERFACE "$<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>")
  foreach(folder IN LISTS library_HEADERS)
    target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  endforeach()

  if(TOMBOLA_INSTALL)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
    tombola_install(${target} EXPORT tombola INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
    list(TRANSFORM library_HEADERS APPEND /tombola)
    install(DIRECTORY ${library_HEADERS} TYPE INCLUDE)
    tombola_install_pkg_config(LIBS "-L\${libdir} -l${library_FILE}"
      NAME ${library_FILE} DESCRIPTION "${library_DESCRIPTION}" REQUIRES ${library_REQUIRES})
  endif()
endfunction()

if(TOMBOLA_INSTALL)
  add_custom_target(tombola-package)  # Builds only what is installed.

  # The libraries show none of their dependencies, so the exported targets are the whole package.
  set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/tombola")
  install(EXPORT tombola NAMESPACE tombola:: FILE tombola-targets.cmake
    DESTINATION "${package_folder}")
  write_basic_package_version_file(tombola-config-version.cmake COMPATIBILITY SameMajorVersion)
  install(FILES cmake/tombola-config.cmake "${PROJECT_BINARY_DIR}/tombola-config-version.cmake"
    DESTINATION "${package_folder}")
endif()
