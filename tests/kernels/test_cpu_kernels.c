/* Every CPU kernel against the reference: on three threads, and then on one, which must give the same bits.
 */
#include "tests/kernels/sweep.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    sweep_options options = sweep_options_from(BACKEND_CPU, argc, argv);
    options.device = (device_desc){.backend = BACKEND_CPU, .name = "the CPU", .sm_count = 3};
    return sweep_run(&options) ? EXIT_SUCCESS : EXIT_FAILURE;
}
