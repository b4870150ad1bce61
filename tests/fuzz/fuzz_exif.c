/* The EXIF reader, through the JPEG segments and PNG chunks around it. */
#include "loaders/exif.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int orientation = exif_orientation(data, size);
    REQUIRE(orientation >= 1 && orientation <= 8);
    return 0;
}
