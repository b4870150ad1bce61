cnnrt_add_pytests(cli)
if(CNNRT_WITH_CUDA)
    add_test(NAME test_gpu_folders
        COMMAND Python3::Interpreter ${CMAKE_CURRENT_LIST_DIR}/gpu_folders.py $<TARGET_FILE:infer>)
    set_tests_properties(test_gpu_folders PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu)
endif()
