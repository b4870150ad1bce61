# Every test_*.c under this folder is a cmocka program and a ctest test. One named test_gpu_*.c needs a GPU,
# and exits with 77, which ctest reports as skipped, where there is none. Code in support/ is shared by all.

find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter) # With requirements.txt installed, as run.sh does it.

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC cnnrt_static ${CMOCKA_LIBRARY})
target_compile_definitions(test_support PUBLIC CNNRT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

file(GLOB_RECURSE programs CONFIGURE_DEPENDS test_*.c)
foreach(program IN LISTS programs)
    get_filename_component(name ${program} NAME_WE)
    if(name MATCHES "^test_gpu_" AND NOT CNNRT_WITH_CUDA)
        set(program without_cuda.c)
    endif()
    add_executable(${name} ${program})
    target_link_libraries(${name} PRIVATE test_support)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
    if(name MATCHES "^test_gpu_")
        set_tests_properties(${name} PROPERTIES LABELS gpu)
    endif()
endforeach()

# Makes a ctest test of each test_*.py in the calling file's folder. Further arguments are NAME=VALUE settings.
function(cnnrt_add_pytests label)
    file(GLOB scripts CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/test_*.py)
    foreach(script IN LISTS scripts)
        get_filename_component(name ${script} NAME_WE)
        add_test(NAME ${name} COMMAND Python3::Interpreter -m pytest -q ${script})
        set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 600
            ENVIRONMENT "CNNRT_BUILD=${PROJECT_BINARY_DIR};${ARGN}")
    endforeach()
endfunction()

# A script that needs a GPU and the Python module. Further arguments are NAME=VALUE settings.
function(cnnrt_add_gpu_script name)
    if(CNNRT_WITH_CUDA AND NOT CNNRT_SANITIZE)
        add_test(NAME test_${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_LIST_DIR}/${name}.py)
        set(settings CNNRT_BUILD=${PROJECT_BINARY_DIR} CNNRT_LIBRARY=$<TARGET_FILE:cnnrt_shared>
            PYTHONPATH=${PROJECT_SOURCE_DIR}/runtime/python:${PROJECT_SOURCE_DIR}/tests/support ${ARGN})
        set_tests_properties(test_${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu ENVIRONMENT "${settings}")
    endif()
endfunction()

# Tests that are not C programs register themselves in a file named tests.cmake, and so do the benchmarks.
file(GLOB_RECURSE registrations CONFIGURE_DEPENDS tests.cmake)
foreach(registration IN LISTS registrations)
    include(${registration})
endforeach()
