# infer links the library statically, so the one file runs on any machine that has a driver, or no GPU at all.

set(labels_file ${PROJECT_SOURCE_DIR}/models/imagenet_labels.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${labels_file})
file(READ ${labels_file} label_bytes HEX)
string(REGEX REPLACE ".." "0x\\0," label_bytes ${label_bytes})
file(CONFIGURE OUTPUT generated/infer/imagenet_labels.inc CONTENT "${label_bytes}\n")

file(GLOB infer_sources CONFIGURE_DEPENDS samples/infer/*.c)
add_executable(infer ${infer_sources})
target_include_directories(infer PRIVATE ${PROJECT_BINARY_DIR}/generated/infer)
target_link_libraries(infer PRIVATE cnnrt_static)
target_link_options(infer PRIVATE LINKER:--as-needed)
set_target_properties(infer PROPERTIES LINKER_LANGUAGE C)

add_executable(embed samples/embed.c)
target_link_libraries(embed PRIVATE cnnrt::cnnrt_static)
if(CNNRT_WITH_CUDA)
    add_executable(video samples/video.c)
    target_link_libraries(video PRIVATE cnnrt::cnnrt_static CUDA::cudart_static)
endif()
