/* GPUs by description, so that plans for them are tested on any machine, and the real one if there is one. */
#ifndef CNNRT_TESTS_SUPPORT_DEVICES_H
#define CNNRT_TESTS_SUPPORT_DEVICES_H

#include "kernels/device.h"

extern const device_desc described_h100, described_a100, described_t4;

/* Describes GPU 0. With none it ends the program: as skipped, or as failed if CNNRT_REQUIRE_GPU is set. */
device_desc require_gpu(void);

#endif
