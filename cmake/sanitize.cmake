# The sanitized build. It also counts coverage, so that the fuzzers can link the same libraries.
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "ENCC_SANITIZE needs clang: set CC and CXX, in a new build folder.")
endif()
# An empty list is NULL plus 0, which C2y defines. Clang 19 reports it, in a check that it cannot be taken out of.
set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=pointer-overflow -fno-sanitize-recover=all)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizers};-O1;-fno-omit-frame-pointer>")
add_compile_definitions(ENCC_SANITIZE)
add_link_options(${sanitizers})
