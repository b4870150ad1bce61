# The cases and the machinery that the programs in this folder share.
file(GLOB kernel_tester_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
list(FILTER kernel_tester_sources EXCLUDE REGEX "/test_[^/]*$")
add_library(kernel_tester STATIC ${kernel_tester_sources})
target_link_libraries(kernel_tester PUBLIC test_support)

file(GLOB kernel_tests CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/test_*.c)
foreach(kernel_test IN LISTS kernel_tests)
    get_filename_component(name ${kernel_test} NAME_WE)
    target_link_libraries(${name} PRIVATE kernel_tester)
endforeach()

target_link_options(test_thread_pool PRIVATE LINKER:--wrap=pthread_create)
target_link_options(test_footprints PRIVATE
    LINKER:--wrap=cudaLaunchKernelExC,--wrap=cudaFuncGetAttributes,--wrap=cudaFuncSetAttribute
    LINKER:--wrap=cudaGetDriverEntryPointByVersion)
