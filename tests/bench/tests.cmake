if(CNNRT_WITH_CUDA)
    add_executable(bench_layers ${CMAKE_CURRENT_LIST_DIR}/layers.c ${CMAKE_CURRENT_LIST_DIR}/layer_rig.c)
    target_link_libraries(bench_layers PRIVATE test_support)
endif()
