/* The types that a model's inputs and outputs have in host memory. */
#ifndef CNNRT_RUNTIME_BASE_HOST_TYPE_H
#define CNNRT_RUNTIME_BASE_HOST_TYPE_H

#include "cnnrt.h"
#include "kernels/tensor.h"

static inline elem_type host_type_elem(cnnrt_type type)
{
    return type == CNNRT_FLOAT16 ? ELEM_F16 : type == CNNRT_UINT8 ? ELEM_U8 : ELEM_F32;
}

static inline size_t host_type_bytes(cnnrt_type type)
{
    return (size_t)elem_bytes(host_type_elem(type));
}

/* As NumPy spells it. */
static inline const char *host_type_name(cnnrt_type type)
{
    return type == CNNRT_FLOAT16 ? "float16" : type == CNNRT_UINT8 ? "uint8" : "float32";
}

#endif
