target_sources(tombola PRIVATE
  array_step.cpp boundary.cpp generator.cpp parser.cpp runtime.cpp sampler.cpp values.cpp)
set_source_files_properties(boundary.cpp TARGET_DIRECTORY tombola PROPERTIES
  COMPILE_DEFINITIONS TOMBOLA_VERSION="${PROJECT_VERSION}")
