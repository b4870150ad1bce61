#include "samples/infer/ranking.h"

#include "loaders/file_bytes.h"
#include "runtime/base/error.h"
#include "runtime/base/host_type.h"

#include <math.h>
#include <stdlib.h>

/* models/imagenet_labels.txt, as bytes that the build writes out. */
static const unsigned char imagenet_labels[] = {
#include "imagenet_labels.inc"
};

/* The length of a row such as 1x1000 or 1x1000x1x1, or else 0. One score alone has nothing to rank against.
 */
static size_t count_classes(const shape *s)
{
    const int64_t elems = shape_elems(s);
    for (int axis = 0; axis < s->rank; axis++)
        if (s->dims[axis] == elems && elems > 1) return (size_t)elems;
    return 0;
}

static cnnrt_status choose_labels(const char *path, ranking *ranks)
{
    if (path) {
        if (!ranks->class_count)
            return set_error(CNNRT_ERR_ARGUMENT, "%s: the model has no output of class scores to label",
                             path);
        TRY(labels_load(path, &ranks->labels));
        return blame_file(path, labels_fit(&ranks->labels, ranks->class_count));
    }
    TRY(labels_parse(imagenet_labels, sizeof imagenet_labels, &ranks->labels));
    if (labels_fit(&ranks->labels, ranks->class_count) != CNNRT_OK) labels_release(&ranks->labels);
    return CNNRT_OK;
}

cnnrt_status ranking_create(const network *net, ranking *out)
{
    *out = (ranking){.softmax = net->args->softmax};
    for (size_t i = 0; i < net->output_count && !out->class_count; i++) {
        const shape row = result_shape(cnnrt_engine_output(net->engines[0], i), network_batch(net));
        out->class_count = count_classes(&row);
        out->output_index = i;
    }
    out->top_count = (size_t)min_i64(net->args->top, (int64_t)out->class_count);
    out->top = calloc(out->top_count + 1, sizeof *out->top);
    out->scores = calloc(out->class_count + 1, sizeof *out->scores);
    if (!out->top || !out->scores) return out_of_memory();
    return choose_labels(net->args->labels, out);
}

void ranking_release(ranking *ranks)
{
    labels_release(&ranks->labels);
    free(ranks->scores);
    free(ranks->top);
}

/* Whether the model ended in a softmax of its own. Rounding each score to bf16 moves the sum by up to 2^-8.
 */
static bool are_probabilities(const float *scores, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (scores[i] < 0) return false;
        sum += scores[i];
    }
    return fabs(sum - 1) < 0x1p-7;
}

bool ranking_update(ranking *ranks, const result *scores)
{
    elems_to_float(host_type_elem(scores->type), scores->data, ranks->class_count, ranks->scores);
    size_t held = 0;
    for (size_t i = 0; i < ranks->class_count; i++) {
        const float score = ranks->scores[i];
        if (!isfinite(score)) return false;
        /* An insertion sort, whose spare last place takes the class that drops out. Ties keep their order. */
        size_t place = held;
        for (; place > 0 && ranks->top[place - 1].probability < score; place--)
            ranks->top[place] = ranks->top[place - 1];
        ranks->top[place] = (ranked_class){i, score};
        held += held < ranks->top_count;
    }
    if (ranks->softmax == SOFTMAX_NEVER ||
        (ranks->softmax == SOFTMAX_AUTO && are_probabilities(ranks->scores, ranks->class_count)))
        return true;

    const float highest = ranks->scores[ranks->top[0].index];
    double total = 0;
    for (size_t i = 0; i < ranks->class_count; i++) total += expf(ranks->scores[i] - highest);
    for (size_t i = 0; i < held; i++)
        ranks->top[i].probability = exp(ranks->top[i].probability - highest) / total;
    return true;
}

typedef struct class_number {
    char text[32];
} class_number;

static const char *label_of(const ranking *ranks, size_t index, class_number *spare)
{
    if (ranks->labels.count) return ranks->labels.names[index];
    snprintf(spare->text, sizeof spare->text, "class %zu", index);
    return spare->text;
}

void ranking_print(const ranking *ranks)
{
    for (const ranked_class *each = ranks->top; each < ranks->top + ranks->top_count; each++) {
        class_number spare;
        printf("  %6.2f%%  %4zu  ", 100 * each->probability, each->index);
        print_text(stdout, label_of(ranks, each->index, &spare));
        putchar('\n');
    }
}

void ranking_write_json(json_writer *json, const ranking *ranks)
{
    json_open(json, "top", '[');
    for (const ranked_class *each = ranks->top; each < ranks->top + ranks->top_count; each++) {
        class_number spare;
        json_open(json, NULL, '{');
        json_integer(json, "index", (int64_t)each->index);
        json_text(json, "label", label_of(ranks, each->index, &spare));
        json_number(json, "probability", each->probability);
        json_close(json, '}');
    }
    json_close(json, ']');
}
