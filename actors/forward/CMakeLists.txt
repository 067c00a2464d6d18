target_sources(tombola_actors PRIVATE
  batch_former.cpp
  draw_starter.cpp
  forward_actor.cpp
  forward_loop.cpp
  roster.cpp)
