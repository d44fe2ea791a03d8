# What find_package(encc) offers: the program as encc::encc, encc.h as encc::abi, and
#
#   encc_add_model(target model.onnx [flags of encc...] [NAME name] [DEPENDS files...])
#
# Linking the target links the compiled model statically, and makes "NAME.h" includable, which declares NAME_entry.
# NAME is the target's unless given. DEPENDS lists external weights, so that a change to them also rebuilds the model.

if(NOT TARGET encc::encc)
  get_filename_component(encc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_executable(encc::encc IMPORTED GLOBAL)
  set_target_properties(encc::encc PROPERTIES IMPORTED_LOCATION "${encc_prefix}/bin/encc")
  add_library(encc::abi INTERFACE IMPORTED GLOBAL)
  set_target_properties(encc::abi PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${encc_prefix}/include")
  unset(encc_prefix)
endif()

function(encc_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 given "" NAME DEPENDS)
  set(flags ${given_UNPARSED_ARGUMENTS})
  set(name ${given_NAME})
  if(NOT DEFINED given_NAME)
    string(MAKE_C_IDENTIFIER ${target} name)
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT flags MATCHES "(^|;)--target")
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
      list(APPEND flags --target aarch64)
    else()
      message(FATAL_ERROR "encc_add_model(${target}): give --target when cross-compiling for ${CMAKE_SYSTEM_PROCESSOR}")
    endif()
  endif()

  get_filename_component(model "${model}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/encc/${target}")
  set(archive "${folder}/lib${name}.a")
  set(header "${folder}/${name}.h")
  add_custom_command(
    OUTPUT "${archive}" "${header}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND encc::encc "${model}" -o "${archive}" --name ${name} --header "${header}" ${flags}
    DEPENDS "${model}" "$<TARGET_FILE:encc::encc>" ${given_DEPENDS}
    COMMENT "Compiling the model ${target}"
    VERBATIM)
  add_custom_target(${target}_compiled DEPENDS "${archive}" "${header}")

  add_library(${target} INTERFACE)
  add_dependencies(${target} ${target}_compiled)
  target_include_directories(${target} INTERFACE "${folder}")
  # A bare m would mean a target of that name, such as a model's.
  target_link_libraries(${target} INTERFACE "${archive}" -lm -lpthread)
endfunction()
