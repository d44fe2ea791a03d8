cmake_minimum_required(VERSION 3.22)
project(voice_detector C)

set(MODEL silero_vad.onnx CACHE FILEPATH "Silero VAD, or a model with the same ports")

find_package(encc 0.1 REQUIRED)
encc_add_model(vad "${MODEL}" --set sr=16000 --shape input=1x576 --shape state=2x1x128)

add_executable(detect_speech detect_speech.c ../wav/wav.c)
target_include_directories(detect_speech PRIVATE ../wav)
target_link_libraries(detect_speech PRIVATE vad)
