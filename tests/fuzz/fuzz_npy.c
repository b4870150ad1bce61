/* The .npy reader, into each type. */
#include "loaders/npy.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const size_t type_bytes[] = {[CNNRT_FLOAT32] = 4, [CNNRT_FLOAT16] = 2, [CNNRT_UINT8] = 1};
    for (cnnrt_type type = CNNRT_FLOAT32; type <= CNNRT_UINT8; type++) {
        npy_array array;
        if (npy_parse(data, size, type, &array) != CNNRT_OK) {
            REQUIRE(!array.data && *cnnrt_last_error());
            continue;
        }
        REQUIRE(array.shape.rank >= 0 && array.shape.rank <= MAX_RANK);
        const size_t count = (size_t)shape_elems(&array.shape);
        REQUIRE(count <= size);
        /* A sanitizer sees it if the data is smaller than the shape says. */
        if (count) ((volatile uint8_t *)array.data)[count * type_bytes[type] - 1] = 0;
        free(array.data);
    }
    return 0;
}
