/* Running a model at another batch than the one it was exported with.
 *
 * The model is first built at its own batch, as a reference. At the new batch, every tensor that depends on
 * the inputs must then be the reference with one axis grown in proportion, and nothing may mix elements along
 * that axis. So each sample gets the answer that it would get alone. Sizes that an exporter wrote into a
 * Reshape or a Resize are taken from the reference, and grown. */
#ifndef CNNRT_RUNTIME_MODEL_BATCH_H
#define CNNRT_RUNTIME_MODEL_BATCH_H

#include "runtime/model/builder.h"

typedef struct batch_change {
    int64_t from, to;
    const term *reference; /* For each tensor of the model. */
} batch_change;

/* Refuses to work across these axes of x if the batch is among them. */
cnnrt_status batch_keep_apart(const term *x, unsigned axes);

/* The shape that a node which only reshapes its first input, x, must give. For an x with a batch_bit. */
cnnrt_status batch_reshaped(const batch_change *change, const model_node *n, const term *x, shape *out);

/* Finds the batch's axis in the model's tensor id, or refuses if it was expected there and is gone. */
cnnrt_status batch_follow(const batch_change *change, int id, bool expected, term *t);

#endif
