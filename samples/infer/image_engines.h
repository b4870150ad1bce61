/* Choosing the input size, the batch and the number of engines for a list of images. */
#ifndef INFER_IMAGE_ENGINES_H
#define INFER_IMAGE_ENGINES_H

#include "samples/infer/network.h"

cnnrt_status image_engines_create(network *net, size_t image_count);

/* One engine, at the image's own size if the model allows that, or else as near to it as it does. */
cnnrt_status image_engine_create_for(network *net, const cnnrt_image_info *image);

#endif
