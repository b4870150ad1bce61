/* The list of steps while it is still being rewritten. */
#include "runtime/planner/builder.h"

#include <string.h>

static void copy_tensor(const tensor *from, tensor *to)
{
    to->type = from->type;
    to->quantisation = from->quantisation;
    to->rank = from->rank;
    to->alignment_bytes = from->alignment_bytes;
    memcpy(to->dims, from->dims, (size_t)from->rank * sizeof *to->dims);
    memcpy(to->strides, from->strides, (size_t)from->rank * sizeof *to->strides);
}

/* A view leaves any stride on an axis of size 1, but a kernel also steps along that axis into its padding. */
static void settle_strides(tensor *map)
{
    const int64_t pitch = tensor_pixel_pitch(map);
    if (!pitch) return;
    const tensor pixels = tensor_pixels(map->type, map->dims, pitch);
    memcpy(map->strides, pixels.strides, 4 * sizeof *map->strides);
}

problem pending_problem(const builder *b, const pending_step *d)
{
    /* What is not in use stays zero, so that equal problems have equal bytes. */
    problem p;
    memset(&p, 0, sizeof p);
    p.op = d->op;
    p.precision = b->plan->precision;
    p.params = d->params;
    for (int i = 0; i < MAX_OPERANDS; i++) copy_tensor(&d->inputs[i].tensor, &p.inputs[i]);
    for (int i = 0; i < MAX_OUTPUTS; i++) copy_tensor(&d->outputs[i].tensor, &p.outputs[i]);
    if (operations[p.op].layout == LAYOUT_PIXELS) {
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (!(operations[p.op].parameters >> i & 1)) settle_strides(&p.inputs[i]);
        for (int i = 0; i < MAX_OUTPUTS; i++) settle_strides(&p.outputs[i]);
    }
    p.output.owns_gap =
        d->output.tensor.owns_gap && p.output.dims[AXIS_C] * elem_bytes(p.output.type) % 16 != 0;
    p.link = (chain_link){NULL, d->input_from, d->residual_from, d->stays_on_chip};
    return p;
}

pending_step pending_copy(const char *name, const view *from, const view *to)
{
    return (pending_step){.name = name, .op = OP_ELEMENTWISE, .inputs = {*from}, .output = *to};
}

cnnrt_status add_milestone(builder *b, milestone added, int *id)
{
    milestone *all =
        region_grow(&b->scratch, b->milestones, b->milestone_count, &b->milestone_capacity, sizeof *all);
    if (!all) return out_of_memory();
    b->milestones = all;
    *id = b->milestone_count++;
    all[*id] = added;
    return CNNRT_OK;
}

cnnrt_status pending_add(builder *b, pending_step *d)
{
    int finished;
    TRY(add_milestone(b, (milestone){.step = b->step_count}, &finished));
    for (view *written = d->outputs; written != d->outputs + MAX_OUTPUTS; written++) {
        written->ready = finished;
        /* No fusion knows what to do with a second output. */
        written->writer = d->outputs[1].tensor.rank ? NO_STEP : b->step_count;
    }
    pending_step *steps = region_grow(&b->scratch, b->steps, b->step_count, &b->step_capacity, sizeof *steps);
    if (!steps) return out_of_memory();
    b->steps = steps;
    steps[b->step_count++] = *d;
    return CNNRT_OK;
}

int pending_maker_of(const builder *b, const view *operand)
{
    const int index = operand->ready == AT_START ? NO_STEP : b->milestones[operand->ready].step;
    if (tensor_pixel_pitch(&operand->tensor) == 0 || index == NO_STEP) return NO_STEP;
    const view *made = &b->steps[index].output;
    const bool same = made->tensor.rank == 4 && made->place.buffer == operand->place.buffer &&
                      made->place.offset_bytes == operand->place.offset_bytes &&
                      tensor_same_type(&made->tensor, &operand->tensor) &&
                      !memcmp(made->tensor.dims, operand->tensor.dims, sizeof(int64_t[4])) &&
                      tensor_pixel_pitch(&made->tensor) == tensor_pixel_pitch(&operand->tensor);
    return same ? index : NO_STEP;
}
