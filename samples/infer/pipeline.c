#include "samples/infer/pipeline.h"

#include "loaders/file_bytes.h"
#include "loaders/gpu_loader.h"
#include "loaders/image_decode.h"
#include "runtime/base/error.h"
#include "samples/infer/image_engines.h"
#include "samples/infer/results.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

typedef struct slot {
    image_batch batch;
    file_batch contents;
    uint8_t **files; /* The bytes of those that are deferred to the GPU's decoders. */
    size_t prepared; /* How many of its images are in contents, or have failed. */
    bool has_run;
} slot;

typedef struct pipeline {
    const network *net;
    const image_list *images;
    const cnnrt_preprocess *preprocess;
    size_t batch_size, batch_count, slot_count;
    slot *slots; /* Batch b has slot b % slot_count, from when batch b - slot_count is consumed. */
    gpu_loader *loaders[MAX_ENGINES]; /* For each engine, unless the host prepares the batches. */

    pthread_mutex_t lock; /* Guards the rest, and each slot's prepared and has_run. */
    pthread_cond_t changed;
    size_t next_image, next_batch, consumed_batches;
    int next_engine;
    bool defers_jpegs;   /* To the GPU loaders. */
    cnnrt_status status; /* A failure stops every thread. */
    char message[1024];
} pipeline;

static slot *slot_of(const pipeline *line, size_t batch)
{
    return &line->slots[batch % line->slot_count];
}

static size_t images_in(const pipeline *line, size_t batch)
{
    const size_t left = line->images->count - batch * line->batch_size;
    return left < line->batch_size ? left : line->batch_size;
}

static bool has_slot(const pipeline *line, size_t batch)
{
    return batch < line->consumed_batches + line->slot_count;
}

static bool is_prepared(const pipeline *line, size_t batch)
{
    return has_slot(line, batch) && slot_of(line, batch)->prepared == images_in(line, batch);
}

static bool has_run(const pipeline *line, size_t batch)
{
    return slot_of(line, batch)->has_run;
}

/* With the lock held. Returns false if the pipeline has failed. */
static bool wait_until(pipeline *line, bool (*condition)(const pipeline *, size_t), size_t batch)
{
    while (line->status == CNNRT_OK && !condition(line, batch))
        pthread_cond_wait(&line->changed, &line->lock);
    return line->status == CNNRT_OK;
}

/* With the lock held. A message belongs to its thread, so the first failure's is copied. */
static void announce(pipeline *line, cnnrt_status status)
{
    if (status != CNNRT_OK && line->status == CNNRT_OK) {
        line->status = status;
        snprintf(line->message, sizeof line->message, "%s", cnnrt_last_error());
    }
    pthread_cond_broadcast(&line->changed);
}

/* A file that cannot be loaded is skipped. */
static void prepare_image(const pipeline *line, size_t index, bool may_defer)
{
    const slot *target = slot_of(line, index / line->batch_size);
    const size_t place = index % line->batch_size;
    file_bytes file;
    const cnnrt_status status = file_bytes_read(line->images->paths[index], MAX_IMAGE_FILE_BYTES, &file);
    target->batch.is_unread[place] = status != CNNRT_OK;
    if (status != CNNRT_OK)
        file_batch_put_failure(&target->contents, place, status);
    else if (file_batch_put(&target->contents, place, file.data, file.size, may_defer))
        target->files[place] = file.data;
    else
        free(file.data);
}

static void *decode_images(void *shared)
{
    enum { NICENESS = 5 };
    pipeline *line = shared;
    /* With every core decoding, the threads that feed the GPU would wait for a turn. On Linux this is for one
     * thread alone, and a refusal costs only speed. */
    if (network_is_on_gpu(line->net)) setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    pthread_mutex_lock(&line->lock);
    while (line->next_image < line->images->count) {
        const size_t index = line->next_image++, batch = index / line->batch_size;
        if (!wait_until(line, has_slot, batch)) break;
        const bool may_defer = line->defers_jpegs;
        pthread_mutex_unlock(&line->lock);
        prepare_image(line, index, may_defer);
        pthread_mutex_lock(&line->lock);
        slot_of(line, batch)->prepared++;
        if (is_prepared(line, batch)) announce(line, CNNRT_OK);
    }
    pthread_mutex_unlock(&line->lock);
    return NULL;
}

static void forget_files(const pipeline *line, const slot *used)
{
    for (size_t i = 0; used->files && i < line->batch_size; i++) {
        free(used->files[i]);
        used->files[i] = NULL;
    }
}

static cnnrt_status run_batch(const network *net, const runner *on, const void *input, image_batch *batch)
{
    batch->run_count = cnnrt_engine_input(on->engine, 0)->dims[0];
    if (on->detector)
        TRY(detector_run_batch(on->detector, input, batch->table));
    else
        TRY(cnnrt_engine_run(on->engine, &input, batch->outputs));
    for (size_t i = 0; i < net->output_count; i++) {
        batch->shapes[i] = shape_of_run(on->engine, i);
        if (on->detector && net->args->output_dir)
            TRY(detector_fetch(on->detector, i, 0, cnnrt_engine_output(on->engine, i)->bytes,
                               batch->outputs[i]));
    }
    return CNNRT_OK;
}

static cnnrt_status load_and_run(const pipeline *line, const runner *on, gpu_loader *loader, size_t batch)
{
    slot *ready = slot_of(line, batch);
    if (loader) TRY(gpu_loader_load(loader, &ready->contents, images_in(line, batch), NULL));
    forget_files(line, ready);
    return run_batch(line->net, on, loader ? gpu_loader_batch(loader) : ready->contents.staged.slots,
                     &ready->batch);
}

/* A last batch that is not full is left to the first engine, which plans it while the first is decoded. */
static void *run_batches(void *shared)
{
    pipeline *line = shared;
    pthread_mutex_lock(&line->lock);
    const int engine = line->next_engine++;
    pthread_mutex_unlock(&line->lock);
    const size_t last_count = images_in(line, line->batch_count - 1);
    const size_t end = line->batch_count - (engine > 0 && last_count < line->batch_size);
    const runner full = {line->net->engines[engine], line->net->detectors[engine]};
    const runner last = engine == 0 ? runner_for_batch(line->net, (int64_t)last_count) : full;
    gpu_loader *loader = line->loaders[engine];

    pthread_mutex_lock(&line->lock);
    while (line->next_batch < end) {
        const size_t batch = line->next_batch++;
        if (!wait_until(line, is_prepared, batch)) break;
        pthread_mutex_unlock(&line->lock);
        const cnnrt_status status =
            load_and_run(line, batch + 1 < line->batch_count ? &full : &last, loader, batch);
        pthread_mutex_lock(&line->lock);
        if (loader && gpu_loader_fallback_reason(loader)) line->defers_jpegs = false;
        slot_of(line, batch)->has_run = true;
        announce(line, status);
    }
    pthread_mutex_unlock(&line->lock);
    if (last.detector != full.detector) cnnrt_detector_destroy(last.detector);
    return NULL;
}

static void consume_batches(pipeline *line, batch_consumer *consume, void *context)
{
    pthread_mutex_lock(&line->lock);
    for (size_t batch = 0; batch < line->batch_count && wait_until(line, has_run, batch); batch++) {
        pthread_mutex_unlock(&line->lock);
        slot *done = slot_of(line, batch);
        done->batch.first = batch * line->batch_size;
        done->batch.count = images_in(line, batch);
        const cnnrt_status status = consume(context, &done->batch);
        pthread_mutex_lock(&line->lock);
        done->prepared = 0;
        done->has_run = false;
        line->consumed_batches++;
        announce(line, status);
    }
    pthread_mutex_unlock(&line->lock);
}

static cnnrt_status slots_create(pipeline *line, bool is_for_gpu)
{
    line->slots = calloc(line->slot_count, sizeof *line->slots);
    if (!line->slots) return out_of_memory();
    const cnnrt_engine *engine = line->net->engines[0];
    for (slot *each = line->slots; each < line->slots + line->slot_count; each++) {
        TRY(file_batch_create(engine, 0, line->preprocess, is_for_gpu, &each->contents));
        each->files = (uint8_t **)calloc(line->batch_size, sizeof *each->files);
        each->batch.images = each->contents.results;
        each->batch.outputs = network_outputs_create(line->net);
        each->batch.is_unread = calloc(line->batch_size, sizeof *each->batch.is_unread);
        each->batch.shapes = calloc(line->net->output_count, sizeof *each->batch.shapes);
        if (!each->batch.outputs || !each->batch.shapes || !each->batch.is_unread || !each->files)
            return out_of_memory();
        const cnnrt_detector *detector = line->net->detectors[0];
        if (detector)
            TRY(cnnrt_host_buffer_create(engine, detector->table.bytes, (void **)&each->batch.table));
    }
    return CNNRT_OK;
}

static void slots_destroy(pipeline *line)
{
    for (size_t i = 0; line->slots && i < line->slot_count; i++) {
        forget_files(line, &line->slots[i]);
        free((void *)line->slots[i].files);
        network_outputs_destroy(line->net, line->slots[i].batch.outputs);
        free(line->slots[i].batch.is_unread);
        free(line->slots[i].batch.shapes);
        cnnrt_host_buffer_destroy(line->slots[i].batch.table);
        file_batch_release(&line->slots[i].contents);
    }
    free(line->slots);
}

/* nvJPEG is opened before any file is read, so that who decodes a file does not depend on timing. */
static cnnrt_status loaders_create(pipeline *line)
{
    const network *net = line->net;
    line->defers_jpegs = wants_gpu_decoding(net, line->images->count);
    for (int i = 0; i < net->engine_count; i++) {
        gpu_loader *loader;
        TRY(gpu_loader_create(net->engines[i], &line->slots[0].contents, &loader));
        line->loaders[i] = loader;
        if (!line->defers_jpegs || gpu_loader_decodes_jpegs(loader)) continue;
        line->defers_jpegs = false;
        if (net->args->decoder == CNNRT_DECODER_GPU)
            fprintf(stderr, "infer: decoding on the CPU: %s\n", gpu_loader_fallback_reason(loader));
    }
    return CNNRT_OK;
}

static cnnrt_status run_threads(pipeline *line, int64_t workers, batch_consumer *consume, void *context)
{
    const int64_t engines = line->net->engine_count;
    pthread_t *threads = calloc((size_t)(engines + workers), sizeof *threads);
    if (!threads) return out_of_memory();
    int64_t started = 0;
    while (started < engines + workers &&
           pthread_create(&threads[started], NULL, started < engines ? run_batches : decode_images, line) ==
               0)
        started++;
    if (started <= engines) { /* Fewer decoders than were asked for will do, but not none. */
        pthread_mutex_lock(&line->lock);
        announce(line, set_error(CNNRT_ERR_MEMORY, "cannot start a thread"));
        pthread_mutex_unlock(&line->lock);
    }
    consume_batches(line, consume, context);
    while (started > 0) pthread_join(threads[--started], NULL);
    free(threads);
    return line->status == CNNRT_OK ? CNNRT_OK : set_error(line->status, "%s", line->message);
}

cnnrt_status pipeline_run(const network *net, const image_list *images, const cnnrt_preprocess *preprocess,
                          batch_consumer *consume, void *context)
{
    const int64_t batch_size = network_batch(net), batch_count = ceil_div((int64_t)images->count, batch_size);
    const int64_t workers = min_i64(decoding_workers(net), (int64_t)images->count);
    /* Those being run, the one being consumed, and enough that one slow image does not idle the other
     * decoders. */
    const int64_t slots = net->engine_count + 2 + ceil_div(4 * workers, batch_size);
    pipeline line = {.net = net,
                     .images = images,
                     .preprocess = preprocess,
                     .batch_size = (size_t)batch_size,
                     .batch_count = (size_t)batch_count,
                     .slot_count = (size_t)min_i64(slots, batch_count),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    /* With one batch, the cores have nothing else to do, and a GPU loader would only delay the answer. */
    const bool loads_on_gpu =
        network_is_on_gpu(net) && (batch_count > 1 || wants_gpu_decoding(net, images->count));
    if (!loads_on_gpu && net->args->decoder == CNNRT_DECODER_GPU)
        fputs("infer: decoding on the CPU: the engine runs on the CPU\n", stderr);
    cnnrt_status status = slots_create(&line, loads_on_gpu);
    if (status == CNNRT_OK && loads_on_gpu) status = loaders_create(&line);
    if (status == CNNRT_OK) status = run_threads(&line, workers, consume, context);
    for (int i = 0; i < net->engine_count; i++) gpu_loader_destroy(line.loaders[i]);
    slots_destroy(&line);
    return status;
}
