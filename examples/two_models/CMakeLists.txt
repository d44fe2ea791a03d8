cmake_minimum_required(VERSION 3.22)
project(two_models CXX)

find_package(encc 0.1 REQUIRED)
encc_add_model(encoder ../models/encoder.onnx --dim batch=1)
encc_add_model(speller ../models/speller.onnx --dim batch=1)

add_executable(transcribe transcribe.cpp)
target_compile_features(transcribe PRIVATE cxx_std_17)
target_link_libraries(transcribe PRIVATE encoder speller)
