#include "runtime/passes/passes.h"

#include "runtime/passes/rewrite.h"

#include <stdlib.h>

cnnrt_status passes_run(graph *g)
{
    static cnnrt_status (*const passes[])(graph *, const value_use *) = {
        /* What exporters spell as several nodes. */
        pass_recognise_activations,
        pass_recognise_layer_norms,
        pass_recognise_shuffles,
        pass_recognise_soft_argmax,
        pass_rejoin_splits,
        pass_cancel_splits,
        /* What a convolution can take over. */
        pass_fold_pads,
        pass_repeat_channels,
        pass_fold_affine,
        pass_merge_branches,
        pass_sink_transposes,
        pass_fold_affine,
        pass_fuse_epilogues,
        pass_read_codes,
        pass_write_codes,
        /* What lets maps be read and written where they lie. */
        pass_unflatten_linear,
        pass_flatten_patches,
        pass_align_channels,
        pass_merge_siblings,
        pass_nest_concats,
    };
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        value_use *uses;
        TRY(graph_remove_dead_nodes(g));
        TRY(graph_find_uses(g, &uses));
        const cnnrt_status status = passes[i](g, uses);
        free(uses);
        TRY(status);
    }
    return graph_remove_dead_nodes(g);
}
