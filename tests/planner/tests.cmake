# The graphs and the checks that the programs in this folder share.
file(GLOB plan_tester_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
list(FILTER plan_tester_sources EXCLUDE REGEX "/test_[^/]*$")
add_library(plan_tester OBJECT ${plan_tester_sources})
target_link_libraries(plan_tester PUBLIC test_support)
target_link_options(plan_tester INTERFACE LINKER:--wrap=kernel_at) # For eager_device.c.

file(GLOB plan_tests CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/test_*.c)
foreach(plan_test IN LISTS plan_tests)
    get_filename_component(name ${plan_test} NAME_WE)
    target_link_libraries(${name} PRIVATE plan_tester)
endforeach()
