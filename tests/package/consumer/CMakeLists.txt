# A project that uses an installed Tombola. The test sets LANGUAGE, SOURCE and LIBRARY.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES ${LANGUAGE})

find_package(tombola 0.1 REQUIRED COMPONENTS ${LIBRARY})
add_executable(program "${SOURCE}")
target_link_libraries(program PRIVATE tombola::${LIBRARY})
