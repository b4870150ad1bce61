if(NOT CNNRT_SANITIZE)
    cnnrt_add_pytests(package)
endif()
