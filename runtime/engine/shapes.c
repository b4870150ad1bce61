#include "runtime/base/error.h"
#include "runtime/engine/engine.h"

#include <string.h>

static cnnrt_status input_index(const cnnrt_model *model, const cnnrt_shape *given, size_t position,
                                size_t *out)
{
    const size_t count = cnnrt_model_input_count(model);
    for (*out = 0; *out < count; ++*out)
        if (given->name ? strcmp(given->name, cnnrt_model_input(model, *out)->name) == 0 : *out == position)
            return CNNRT_OK;
    if (!given->name)
        return set_error(CNNRT_ERR_ARGUMENT, "shape %zu has no input: the model has %zu", position + 1,
                         count);
    error_write("the model has no input \"%s\". It has", given->name);
    for (size_t i = 0; i < count && i < 16; i++)
        error_write("%s%s \"%s\"", cnnrt_last_error(), i ? "," : "", cnnrt_model_input(model, i)->name);
    return CNNRT_ERR_ARGUMENT;
}

/* The first axis is free even where the model fixes it. The graph then says whether it can follow. */
static cnnrt_status take_given(const cnnrt_tensor_info *declared, const cnnrt_shape *given, shape *out)
{
    if (given->rank > MAX_RANK || (given->rank && !given->dims))
        return set_error(CNNRT_ERR_ARGUMENT, "input \"%s\": a shape needs its sizes, and at most %d of them",
                         declared->name, MAX_RANK);
    out->rank = (int)given->rank;
    bool fits = declared->rank < 0 || declared->rank == out->rank;
    for (int axis = 0; axis < out->rank; axis++) {
        out->dims[axis] = given->dims[axis];
        if (out->dims[axis] < 1)
            return set_error(CNNRT_ERR_ARGUMENT,
                             "input \"%s\": axis %d has size %lld, and must have at least 1", declared->name,
                             axis, (long long)out->dims[axis]);
        if (fits && axis > 0 && declared->rank > 0 && declared->dims[axis] >= 0)
            fits = declared->dims[axis] == out->dims[axis];
    }
    if (fits) return CNNRT_OK;
    return set_error(CNNRT_ERR_ARGUMENT, "input \"%s\" has shape %s in the model, and cannot take %s",
                     declared->name, shape_print(declared->rank, declared->dims).text,
                     shape_print(out->rank, out->dims).text);
}

static cnnrt_status take_declared(const cnnrt_tensor_info *declared, int batch, shape *out)
{
    if (declared->rank < 0)
        return set_error(CNNRT_ERR_ARGUMENT, "input \"%s\" has no shape in the model: give its shape",
                         declared->name);
    out->rank = declared->rank;
    for (int axis = 0; axis < out->rank; axis++) out->dims[axis] = declared->dims[axis];
    if (out->rank > 0 && (batch || out->dims[0] < 0)) out->dims[0] = batch ? batch : 1;
    for (int axis = 0; axis < out->rank; axis++)
        if (out->dims[axis] < 0)
            return set_error(CNNRT_ERR_ARGUMENT, "input \"%s\" is %s, with sizes left open: give its shape",
                             declared->name, shape_print(declared->rank, declared->dims).text);
    return CNNRT_OK;
}

cnnrt_status resolve_input_shapes(const cnnrt_model *model, const cnnrt_options *options, shape *out)
{
    enum { NOT_GIVEN = -1 };
    const size_t count = cnnrt_model_input_count(model);
    for (size_t i = 0; i < count; i++) out[i].rank = NOT_GIVEN;
    for (size_t i = 0; i < options->shape_count; i++) {
        size_t index;
        TRY(input_index(model, &options->shapes[i], i, &index));
        const cnnrt_tensor_info *declared = cnnrt_model_input(model, index);
        if (out[index].rank != NOT_GIVEN)
            return set_error(CNNRT_ERR_ARGUMENT, "input \"%s\" is given two shapes", declared->name);
        TRY(take_given(declared, &options->shapes[i], &out[index]));
    }
    for (size_t i = 0; i < count; i++)
        if (out[i].rank == NOT_GIVEN)
            TRY(take_declared(cnnrt_model_input(model, i), options->batch, &out[i]));
    return CNNRT_OK;
}
