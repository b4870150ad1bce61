/* Choosing the input size, the batch and the number of engines for a list of images. */
#ifndef INFER_IMAGE_ENGINES_H
#define INFER_IMAGE_ENGINES_H

#include "samples/infer/network.h"

cnnrt_status image_engines_create(network *net, size_t image_count);

int64_t decoding_workers(const network *net);
/* Whether to try the GPU's decoders for this many images. */
bool wants_gpu_decoding(const network *net, size_t image_count);

/* An engine, and its detector if the output is read as boxes. */
typedef struct runner {
    cnnrt_engine *engine;
    cnnrt_detector *detector;
} runner;

/* The first engine at a smaller batch, with a new detector that the caller destroys. Where the graph or the
 * memory does not allow that, it is the first engine and its detector as they are. */
runner runner_for_batch(const network *net, int64_t batch);

/* One engine, at the image's own size if the model allows that, or else as near to it as it does. */
cnnrt_status image_engine_create_for(network *net, const cnnrt_image_info *image);

#endif
