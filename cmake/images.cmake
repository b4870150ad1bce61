# stb_image is one header, which loaders/stb_decoder.c compiles. Nothing of it is needed at run time.
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
if(NOT STB_INCLUDE_DIR)
    message(FATAL_ERROR "stb_image.h was not found. On Debian or Ubuntu: apt-get install libstb-dev")
endif()
target_include_directories(cnnrt_internal SYSTEM INTERFACE ${STB_INCLUDE_DIR})
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    # Inlines the JPEG decoder's bit reader, which makes decoding about a tenth quicker.
    set_property(SOURCE loaders/stb_decoder.c PROPERTY COMPILE_OPTIONS -finline-limit=2000)
endif()
