/* Choosing the input size, the batch and the number of engines for a list of images. */
#ifndef INFER_IMAGE_ENGINES_H
#define INFER_IMAGE_ENGINES_H

#include "samples/infer/network.h"

cnnrt_status image_engines_create(network *net, size_t image_count);

#endif
