# The sanitized build. It also counts coverage, so that the fuzzers can link the same libraries.
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "ENCC_SANITIZE needs clang: set CC and CXX, in a new build folder.")
endif()
set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizers};-O1;-fno-omit-frame-pointer>")
add_compile_definitions(ENCC_SANITIZE)
add_link_options(${sanitizers})
