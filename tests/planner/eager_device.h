/* A make-believe GPU whose kernels take every problem and every fusion, so that all of the planner's rules
 * are tested in any build, whatever real kernels accept. Its plans can be audited and simulated, not run. */
#ifndef CNNRT_TESTS_PLANNER_EAGER_DEVICE_H
#define CNNRT_TESTS_PLANNER_EAGER_DEVICE_H

#include "runtime/planner/plan.h"

extern const device_desc eager_device;
extern const device_desc chaining_device; /* The same, and they take any chain too. */

/* plan_build, which also takes &eager_device. */
cnnrt_status plan_for(const graph *g, const device_desc *device, const plan_options *options, plan *out);

#endif
