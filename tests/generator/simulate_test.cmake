# The checksum of `tombola simulate` follows the requests, and not the way that they are served.

function(checksum_of result)
  execute_process(COMMAND "${TOMBOLA}" simulate --requests 14 --tokens 10 --forward-ms 0 ${ARGN}
    OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  if(NOT output MATCHES " 140 tokens for 14 requests .*Token checksum ([0-9a-f]+)")
    message(FATAL_ERROR "Unexpected output:\n${output}")
  endif()
  set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

checksum_of(alone --batch 1 --workers 0)
checksum_of(together --batch 9 --workers 2 --half-batches)
checksum_of(other_seed --seed 2)
if(NOT alone STREQUAL together OR alone STREQUAL other_seed)
  message(FATAL_ERROR "Alone ${alone}, together ${together}, with another seed ${other_seed}")
endif()

foreach(wrong IN ITEMS --batch=0 --case=none --device=tpu --forward-ms=-1 --forward-ms=nan)
  execute_process(COMMAND "${TOMBOLA}" simulate ${wrong} RESULT_VARIABLE status ERROR_QUIET)
  if(NOT status EQUAL 2)
    message(FATAL_ERROR "${wrong} gave the exit status ${status}")
  endif()
endforeach()
