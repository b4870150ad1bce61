cmake_minimum_required(VERSION 3.22)
project(cnnrt VERSION 0.1.0 DESCRIPTION "CNN inference for ONNX models on NVIDIA GPUs" LANGUAGES C)

option(CNNRT_BUILD_TESTS "Build the tests and benchmarks" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/cuda.cmake)
find_package(Threads REQUIRED)

# What the library's own sources, infer and the tests compile with.
add_library(cnnrt_internal INTERFACE)
target_include_directories(cnnrt_internal INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include)
target_compile_definitions(cnnrt_internal INTERFACE _GNU_SOURCE CNNRT_VERSION_TEXT="${PROJECT_VERSION}")
target_compile_options(cnnrt_internal INTERFACE
    $<$<COMPILE_LANGUAGE:C>:-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes>)
target_link_libraries(cnnrt_internal INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS kernels/*.c kernels/*.cu runtime/*.c loaders/*.c)
if(CNNRT_WITH_CUDA)
    target_compile_definitions(cnnrt_internal INTERFACE CNNRT_WITH_CUDA)
    target_link_libraries(cnnrt_internal INTERFACE CUDA::cudart_static)
else()
    list(FILTER sources EXCLUDE REGEX "/(kernels|runtime/executor)/cuda/")
endif()
add_library(cnnrt_static STATIC ${sources})
set_target_properties(cnnrt_static PROPERTIES OUTPUT_NAME cnnrt)
target_link_libraries(cnnrt_static PUBLIC cnnrt_internal)
cnnrt_set_cuda_architectures(${sources})

include(cmake/onnx.cmake OPTIONAL)
include(cmake/images.cmake OPTIONAL)
include(cmake/samples.cmake OPTIONAL)
if(CNNRT_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
