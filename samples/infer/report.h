/* What the reports of --bench, --profile and --plan have in common. */
#ifndef INFER_REPORT_H
#define INFER_REPORT_H

#include "runtime/engine/inspect.h"
#include "samples/infer/network.h"
#include "samples/infer/print.h"

/* The model, the device, the precision and the batch. */
void report_print_setting(const network *net);
void report_write_setting(json_writer *json, const network *net);

void report_print_memory(const network *net);
void report_write_memory(json_writer *json, const network *net);

/* What the step is, and on a GPU what the resource model says of it. */
void report_write_step(json_writer *json, const network *net, size_t index);

/* The last columns of a table of steps: the kernel with its configuration, the work, and the node's name. */
int report_kernel_width(const network *net);
void report_print_step_heading(int kernel_width);
void report_print_step(const step_report *step, int kernel_width);

double report_total_flops(const network *net);

#endif
