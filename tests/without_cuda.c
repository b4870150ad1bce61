/* What each test_gpu_*.c is in a build that has no CUDA: skipped, or failed if a GPU is required. */
#include "tests/support/devices.h"

int main(void)
{
    require_gpu(); /* It does not return in such a build. */
    return 1;
}
