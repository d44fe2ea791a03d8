find_file(ENCC_ONNX_PROTO onnx/onnx.proto DOC "The ONNX schema: Debian's libonnx-dev has one, and a newer one works" REQUIRED)
find_program(ENCC_PROTOC_C protoc-c REQUIRED)
find_library(ENCC_PROTOBUF_C NAMES libprotobuf-c.a protobuf-c REQUIRED)

# The copy gives the generated files their names, whatever the schema's file is called.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/schema)
configure_file(${ENCC_ONNX_PROTO} ${generated}/onnx.proto COPYONLY)
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${ENCC_PROTOC_C} --c_out=. onnx.proto
  WORKING_DIRECTORY ${generated}
  DEPENDS ${generated}/onnx.proto)
add_library(encc_schema STATIC ${generated}/onnx.pb-c.c)
target_include_directories(encc_schema SYSTEM PUBLIC ${generated})
target_link_libraries(encc_schema PUBLIC ${ENCC_PROTOBUF_C})

encc_folder(frontend encc_ir encc_schema)
