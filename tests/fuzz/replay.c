/* Runs a fuzz target once on each file of the given folders, so that every build tests it. */
#include "tests/fuzz/fuzz.h"

#include <ftw.h>

static int replayed;

static int replay(const char *path, const struct stat *facts, int kind)
{
    if (kind != FTW_F) return 0;
    const size_t size = (size_t)facts->st_size;
    FILE *file = fopen(path, "rb");
    uint8_t *data = malloc(size ? size : 1);
    REQUIRE(file && data && fread(data, 1, size, file) == size);
    fclose(file);
    fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
    replayed++;
    return 0;
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) REQUIRE(ftw(words[i], replay, 4) == 0);
    return replayed > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
