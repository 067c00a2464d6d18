add_library(tombola_history STATIC
  bans.cpp breakers.cpp dry.cpp edit_table.cpp fixed_edits.cpp gram_chains.cpp gram_index.cpp
  history.cpp loops.cpp penalties.cpp planner.cpp repeats.cpp string_matcher.cpp text_stream.cpp
  thought.cpp)
target_link_libraries(tombola_history PUBLIC tombola_stages)
