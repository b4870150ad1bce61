#include "samples/infer/image_engines.h"

#include "kernels/cpu/thread_pool.h"
#include "loaders/file_bytes.h"
#include "loaders/gpu_loader.h"
#include "runtime/base/error.h"
#include "runtime/image/recipe.h"
#include "samples/infer/detection.h"

/* 32 ImageNet crops keep a GPU busier than any CPU can decode for. Larger inputs get smaller batches. */
enum { USUAL_SIDE = 224, YOLO_SIDE = 640, USUAL_BATCH = 32, BATCH_PIXELS = USUAL_BATCH * 256 * 256 };
/* The GPU's decoders take several pictures at a time, so they get larger batches. Opening and closing nvJPEG
 * takes about a second, which only a long list repays. Decoding on the CPU meanwhile gains nothing: with
 * every core busy, the opening takes twice as long. */
enum { DECODING_BATCH_FACTOR = 4, LEAST_IMAGES_A_WORKER = 1024 };

int64_t decoding_workers(const network *net)
{
    return net->args->workers ? net->args->workers : usable_cores();
}

bool wants_gpu_decoding(const network *net, size_t image_count)
{
    const cnnrt_decoder asked = net->args->decoder;
    const bool is_long = (int64_t)image_count >= LEAST_IMAGES_A_WORKER * decoding_workers(net);
    return asked == CNNRT_DECODER_GPU || (asked == CNNRT_DECODER_AUTO && is_long && gpu_loader_has_nvjpeg());
}

/* The input's shape, from the model or --shape. The batch, the height and the width may still be open. */
static cnnrt_status find_layout(network *net, image_layout *layout)
{
    if (net->input_count != 1)
        return set_error(CNNRT_ERR_UNSUPPORTED,
                         "%s has %zu inputs, and images need one: give each with --input", net->args->model,
                         net->input_count);
    const cnnrt_tensor_info *declared = cnnrt_model_input(net->model, 0);
    network_input *input = &net->inputs[0];
    shape *sizes = &input->shape;
    if (!input->has_shape) {
        *sizes = (shape){4, {-1, -1, -1, -1}};
        if (declared->rank >= 0) sizes->rank = declared->rank;
        for (int axis = 0; axis < declared->rank; axis++) sizes->dims[axis] = declared->dims[axis];
        if (sizes->rank == 4 && sizes->dims[1] < 0 && sizes->dims[3] != 1 && sizes->dims[3] != 3)
            sizes->dims[1] = 3;
    }
    input->has_shape = true;
    const cnnrt_tensor_info info = {declared->name, declared->type, sizes->rank, sizes->dims, 0};
    return blame_file(net->args->model, image_layout_of(&info, layout));
}

/* Gives the input these sizes where open has none, and returns what it then has. */
static image_layout fill_size(network *net, image_layout open, int height, int width)
{
    int64_t *sizes = net->inputs[0].shape.dims + (open.channels_last ? 1 : 2);
    sizes[0] = open.height = open.height > 0 ? open.height : height;
    sizes[1] = open.width = open.width > 0 ? open.width : width;
    return open;
}

/* Even batches, so that the last is hardly smaller, and at least one for each device. */
static int64_t choose_batch(const network *net, const image_layout *layout, int64_t image_count)
{
    const int64_t fitting = BATCH_PIXELS / ((int64_t)layout->width * layout->height);
    const int64_t factor = wants_gpu_decoding(net, (size_t)image_count) ? DECODING_BATCH_FACTOR : 1;
    const int64_t most = net->args->engine.backend == CNNRT_BACKEND_CPU
                             ? 1
                             : factor * max_i64(1, min_i64(fitting, USUAL_BATCH));
    return ceil_div(image_count, max_i64(ceil_div(image_count, most), net->args->device_count));
}

static cnnrt_status check_outputs_split(const network *net)
{
    const int64_t batch = network_batch(net);
    /* Unless the model fixes a larger batch, each output is the images' own, one after another. */
    const cnnrt_tensor_info *input = cnnrt_model_input(net->model, 0);
    const bool is_joined = input->rank < 0 || input->dims[0] <= 1;
    for (size_t i = 0; batch > 1 && !is_joined && i < net->output_count; i++) {
        const cnnrt_tensor_info *output = cnnrt_engine_output(net->engines[0], i);
        if (output->rank == 0 || output->dims[0] != batch)
            return set_error(
                CNNRT_ERR_UNSUPPORTED,
                "%s: output \"%s\" is %s, so it has no part for each of %lld images: use --batch 1",
                net->args->model, output->name, shape_print(output->rank, output->dims).text,
                (long long)batch);
    }
    return CNNRT_OK;
}

static cnnrt_status add_first_engine(network *net, int64_t batch)
{
    net->inputs[0].shape.dims[0] = net->batch = (int32_t)batch;
    net->separates_samples = true;
    TRY(network_add_engine(net));
    return check_outputs_split(net);
}

cnnrt_status image_engines_create(network *net, size_t image_count)
{
    image_layout layout;
    TRY(find_layout(net, &layout));
    if (layout.height < 0 || layout.width < 0) {
        const int side = network_is_yolo(net) ? YOLO_SIDE : USUAL_SIDE;
        const model_card *card = &net->card;
        layout = fill_size(net, layout, card->height ? card->height : side, card->width ? card->width : side);
        fprintf(stderr,
                "infer: the model leaves the image size open, so it is %dx%d: choose another with --shape\n",
                layout.height, layout.width);
    }

    const int64_t asked = net->batch ? net->batch : layout.batch;
    const int64_t batch = asked > 0 ? asked : choose_batch(net, &layout, (int64_t)image_count);
    const cnnrt_status status = add_first_engine(net, batch);
    if (status != CNNRT_OK && (asked > 0 || batch == 1)) return status;
    if (status != CNNRT_OK) { /* The batch was our own idea, and the graph or the memory does not allow it. */
        if (net->engine_count) cnnrt_engine_destroy(net->engines[--net->engine_count]);
        TRY(add_first_engine(net, 1));
    }

    /* A second engine on a GPU repays its creation only over several batches. */
    const int64_t batches = ceil_div((int64_t)image_count, network_batch(net)),
                  devices = net->args->device_count;
    const int64_t per_device = network_is_on_gpu(net) && batches >= 8 * devices ? ENGINES_PER_GPU : 1;
    while (net->engine_count < min_i64(devices * per_device, batches)) TRY(network_add_engine(net));
    return CNNRT_OK;
}

/* Whether each image's share of every output stays the same. A scalar, for one, gains an axis in a batch. */
static bool shares_alike(const network *net, const cnnrt_engine *smaller, int64_t batch)
{
    for (size_t i = 0; i < net->output_count; i++) {
        const cnnrt_tensor_info *full = cnnrt_engine_output(net->engines[0], i),
                                *part = cnnrt_engine_output(smaller, i);
        if (part->rank != full->rank ||
            part->bytes * (uint64_t)network_batch(net) != full->bytes * (uint64_t)batch)
            return false;
    }
    return true;
}

runner runner_for_batch(const network *net, int64_t batch)
{
    const runner full = {net->engines[0], net->detectors[0]};
    runner smaller = {0};
    if (batch == network_batch(net) ||
        cnnrt_engine_at_batch(full.engine, batch, &smaller.engine) != CNNRT_OK ||
        !shares_alike(net, smaller.engine, batch) ||
        (full.detector && detection_create(net, smaller.engine, &smaller.detector) != CNNRT_OK))
        return full;
    return smaller;
}

static int nearest_multiple(int size, int unit)
{
    return (int)max_i64(unit, (size + unit / 2) / unit * unit);
}

/* A network with skip connections takes only multiples of its total stride, which is seldom above 32. */
cnnrt_status image_engine_create_for(network *net, const cnnrt_image_info *image)
{
    static const int units[] = {1, 32, 64, 128};
    image_layout open;
    TRY(find_layout(net, &open));
    for (const int *unit = units;; unit++) {
        const image_layout tried = fill_size(net, open, nearest_multiple(image->height, *unit),
                                             nearest_multiple(image->width, *unit));
        const cnnrt_status status = add_first_engine(net, max_i64(open.batch, 1));
        if (status == CNNRT_OK && unit != units)
            fprintf(stderr, "infer: the model cannot take %dx%d, so it runs at %dx%d\n", image->height,
                    image->width, tried.height, tried.width);
        const bool size_may_be_at_fault = !net->engine_count && (open.height < 0 || open.width < 0) &&
                                          status != CNNRT_ERR_DEVICE && status != CNNRT_ERR_MEMORY;
        if (!size_may_be_at_fault || unit + 1 == units + COUNT_OF(units)) return status;
    }
}
