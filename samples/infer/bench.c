/* --bench: the latency of the whole network, on the device and from host memory to host memory. */
#include "runtime/base/error.h"
#include "samples/infer/modes.h"
#include "samples/infer/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How long each part should take. A slow network still gets FEWEST_RUNS of each measurement. */
static const double warm_up_s = 0.15, device_s = 1.0, host_s = 0.15;
enum { FEWEST_RUNS = 3, MOST_RUNS = 5000 };

typedef struct latency {
    size_t runs;
    double device_us, device_p99_us, host_us, host_pageable_us;
} latency;

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* By nearest rank. Sorts the samples. */
static double percentile(double *samples, size_t count, double fraction)
{
    qsort(samples, count, sizeof *samples, ascending);
    return samples[(size_t)ceil(fraction * (double)count) - 1];
}

/* Brings the clocks up with ever longer bursts of runs, and finds roughly how long one takes. */
static cnnrt_status warm_up(const network *net, double *samples, double *run_us)
{
    const double end = clock_seconds() + warm_up_s;
    for (size_t count = 1;;) {
        TRY(engine_time_runs(net->engines[0], (const void *const *)net->input_data, count, samples));
        *run_us = fmax(percentile(samples, count, 0.5), 1);
        const double runs_left = 1e6 * (end - clock_seconds()) / *run_us;
        /* A GPU's first run also loads its kernels, so it says nothing of the later ones. */
        if (runs_left < 1 && (count > 1 || !network_is_on_gpu(net))) return CNNRT_OK;
        count = (size_t)fmax(2, fmin(fmin(runs_left, 8.0 * (double)count), MOST_RUNS));
    }
}

static cnnrt_status time_from_host(const network *net, void *const *inputs, void *const *outputs,
                                   double *samples, double *median_us)
{
    const double end = clock_seconds() + host_s;
    size_t count = 0;
    do {
        const double start = clock_seconds();
        TRY(cnnrt_engine_run(net->engines[0], (const void *const *)inputs, outputs));
        samples[count++] = 1e6 * (clock_seconds() - start);
    } while (count < FEWEST_RUNS || (count < MOST_RUNS && clock_seconds() < end));
    *median_us = percentile(samples, count, 0.5);
    return CNNRT_OK;
}

/* buffers gets the inputs, then the outputs. */
static cnnrt_status fill_host_buffers(const network *net, void **buffers)
{
    const cnnrt_engine *engine = net->engines[0];
    for (size_t i = 0; i < net->input_count; i++) {
        const size_t bytes = cnnrt_engine_input(engine, i)->bytes;
        TRY(cnnrt_host_buffer_create(engine, bytes, &buffers[i]));
        memcpy(buffers[i], net->input_data[i], bytes);
    }
    for (size_t i = 0; i < net->output_count; i++)
        TRY(cnnrt_host_buffer_create(engine, cnnrt_engine_output(engine, i)->bytes,
                                     &buffers[net->input_count + i]));
    return CNNRT_OK;
}

static cnnrt_status time_from_host_buffers(const network *net, double *samples, double *median_us)
{
    const size_t count = net->input_count + net->output_count;
    void **buffers = calloc(count + 1, sizeof *buffers);
    if (!buffers) return out_of_memory();
    cnnrt_status status = fill_host_buffers(net, buffers);
    if (status == CNNRT_OK)
        status = time_from_host(net, buffers, buffers + net->input_count, samples, median_us);
    for (size_t i = 0; i < count; i++) cnnrt_host_buffer_destroy(buffers[i]);
    free(buffers);
    return status;
}

static cnnrt_status measure(const network *net, void *const *outputs, double *samples, latency *out)
{
    double run_us;
    TRY(warm_up(net, samples, &run_us));
    out->runs = net->args->runs ? (size_t)net->args->runs
                                : (size_t)fmax(FEWEST_RUNS, fmin(1e6 * device_s / run_us, MOST_RUNS));
    TRY(engine_time_runs(net->engines[0], (const void *const *)net->input_data, out->runs, samples));
    out->device_us = percentile(samples, out->runs, 0.5);
    out->device_p99_us = percentile(samples, out->runs, 0.99);
    TRY(time_from_host_buffers(net, samples, &out->host_us));
    return time_from_host(net, net->input_data, outputs, samples, &out->host_pageable_us);
}

static void report(const network *net, const latency *measured)
{
    const double images_per_s = 1e6 * (double)network_batch(net) / measured->device_us;
    const double tflop_per_s = 1e-6 * report_total_flops(net) / measured->device_us;
    const double load_ms = net->model_ms + net->engine_ms;
    if (!net->args->json) {
        report_print_setting(net);
        printf("device   %.1f us median, %.1f us p99, over %zu runs\n", measured->device_us,
               measured->device_p99_us, measured->runs);
        if (network_is_on_gpu(net))
            printf(
                "host     %.1f us median with the copies, from page-locked memory; %.1f us from pageable\n",
                measured->host_us, measured->host_pageable_us);
        else
            printf("host     %.1f us median\n", measured->host_us);
        printf("rate     %.1f images/s, %.3g TFLOP/s\n", images_per_s, tflop_per_s);
        printf("load     %.0f ms: model %.0f, engine %.0f\n", load_ms, net->model_ms, net->engine_ms);
        report_print_memory(net);
        return;
    }
    json_writer json = json_begin(stdout);
    report_write_setting(&json, net);
    json_integer(&json, "runs", (int64_t)measured->runs);
    json_number(&json, "device_us", measured->device_us);
    json_number(&json, "device_p99_us", measured->device_p99_us);
    json_number(&json, "host_us", measured->host_us);
    json_number(&json, "host_pageable_us", measured->host_pageable_us);
    json_number(&json, "images_per_s", images_per_s);
    json_number(&json, "tflop_per_s", tflop_per_s);
    json_number(&json, "load_ms", load_ms);
    json_number(&json, "model_ms", net->model_ms);
    json_number(&json, "engine_ms", net->engine_ms);
    report_write_memory(&json, net);
    json_end(&json);
}

/* Lets a script load several benchmarks side by side, and then time them one by one. */
static void pause_for_a_line(void)
{
    fputs("infer: ready\n", stderr);
    for (int c = 0; c != '\n' && c != EOF;) c = getchar();
}

cnnrt_status run_bench(network *net)
{
    TRY(network_add_engine(net));
    TRY(network_fill_inputs(net));
    if (net->args->pause) pause_for_a_line();
    void **outputs = network_outputs_create(net);
    double *samples = calloc((size_t)max_i64(net->args->runs, MOST_RUNS), sizeof *samples);
    latency measured;
    const cnnrt_status status =
        outputs && samples ? measure(net, outputs, samples, &measured) : out_of_memory();
    if (status == CNNRT_OK) report(net, &measured);
    free(samples);
    network_outputs_destroy(net, outputs);
    return status;
}
