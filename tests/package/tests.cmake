if(NOT CNNRT_SANITIZE)
    cnnrt_add_pytests(package)
    set_tests_properties(test_from_git PROPERTIES COST 100) # The slowest tests start first.
endif()
