/* Matching --shape and --input to the model's inputs: by NAME=, and the rest in graph order. */
#ifndef INFER_BINDINGS_H
#define INFER_BINDINGS_H

#include "samples/infer/network.h"

/* Sets the network's input shapes, and loads its input data. */
cnnrt_status bind_inputs(network *net);

#endif
