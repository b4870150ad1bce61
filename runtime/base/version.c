#include "cnnrt.h"

const char *cnnrt_version(void)
{
    return CNNRT_VERSION_TEXT;
}
