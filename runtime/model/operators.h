/* The operator table: what each operator of a model reads, and how it becomes nodes of the graph. */
#ifndef CNNRT_RUNTIME_MODEL_OPERATORS_H
#define CNNRT_RUNTIME_MODEL_OPERATORS_H

#include "runtime/model/builder.h"

/* Checks the node against its inputs' shapes, and gives a term for each output. in has at least
 * MAX_LISTED_INPUTS terms, which already meet the rules in the table. */
typedef cnnrt_status lowering(builder *b, const model_node *n, const term *in, term *out);

cnnrt_status operator_lower(builder *b, const model_node *n, const term *in, term *out);

/* lower_window.c */
lowering lower_conv, lower_conv_transpose, lower_pool, lower_lrn;
/* lower_elementwise.c */
lowering lower_activation, lower_clip, lower_arithmetic, lower_sum, lower_neg, lower_reciprocal, lower_exp;
lowering lower_elu, lower_swish, lower_identity, lower_dropout, lower_cast, lower_cast_like;
/* lower_product.c */
lowering lower_gemm, lower_matmul;
/* lower_reduce.c */
lowering lower_reduce, lower_global_pool, lower_extreme;
/* lower_norm.c */
lowering lower_softmax, lower_batch_norm, lower_layer_norm, lower_instance_norm, lower_group_norm;
lowering lower_standardise;
/* lower_blocks.c */
lowering lower_depth_to_space, lower_space_to_depth, lower_tile;
/* lower_shape.c */
lowering lower_shape, lower_reshape, lower_flatten, lower_squeeze, lower_unsqueeze, lower_transpose;
lowering lower_expand, lower_fill;
/* lower_index.c */
lowering lower_concat, lower_split, lower_slice, lower_gather, lower_pad;
/* lower_resize.c */
lowering lower_resize;
/* fold.c, for constants only. */
lowering lower_round, lower_equal, lower_where, lower_mod, lower_range;

#endif
