/* Resizing, cropping and normalising on the CPU. */
#ifndef CNNRT_RUNTIME_IMAGE_PREPARE_H
#define CNNRT_RUNTIME_IMAGE_PREPARE_H

#include "cnnrt.h"

/* cnnrt_image_prepare, for an input that is only described. */
cnnrt_status image_prepare(const cnnrt_image_info *image, const cnnrt_preprocess *options,
                           const cnnrt_tensor_info *input, size_t batch_index, void *batch);

#endif
