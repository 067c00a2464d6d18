# Defines tombola::tombola and tombola::static, and tombola::llama if it was built: ask for that
# with COMPONENTS llama.

include("${CMAKE_CURRENT_LIST_DIR}/tombola-targets.cmake")
if(NOT TARGET tombola::static)
  include("${CMAKE_CURRENT_LIST_DIR}/tombola-static.cmake")
endif()

foreach(tombola_component IN LISTS tombola_FIND_COMPONENTS)
  if(TARGET tombola::${tombola_component})
    set(tombola_${tombola_component}_FOUND TRUE)
  elseif(tombola_FIND_REQUIRED_${tombola_component})
    set(tombola_FOUND FALSE)
    set(tombola_NOT_FOUND_MESSAGE "Tombola was built without the component ${tombola_component}")
  endif()
endforeach()
