# A program outside the checkout, which uses cnnrt as installed, or else fetches it from CNNRT_URL.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(CNNRT_URL)
    include(FetchContent)
    FetchContent_Declare(cnnrt GIT_REPOSITORY ${CNNRT_URL} GIT_TAG main)
    FetchContent_MakeAvailable(cnnrt)
else()
    find_package(cnnrt 0.1 REQUIRED)
endif()

add_executable(shared embed.c)
target_link_libraries(shared PRIVATE cnnrt::cnnrt)
add_executable(static embed.c)
target_link_libraries(static PRIVATE cnnrt::cnnrt_static)
