/* Joins levels into segments, so that branches do not wait for each other until they meet. A level joins the
 * segment before it if each of its steps needs only one line of that segment's steps. */
#include "runtime/planner/builder.h"

static bool reads_output_of(const step *reader, const step *writer)
{
    for (; writer; writer = writer->before)
        for (int j = 0; j < MAX_OUTPUTS && writer->outputs[j].buffer != NO_BUFFER; j++)
            for (const step *link = reader; link; link = link->before)
                for (int i = 0; i < MAX_OPERANDS; i++)
                    if (link->inputs[i].buffer == writer->outputs[j].buffer) return true;
    return false;
}

/* The last of the steps from first to end that the reader needs, if it follows the others. Else NO_STEP. */
static int step_to_follow(const plan *p, int first, int end, const step *reader)
{
    int last = NO_STEP, awaited = NO_STEP;
    for (int i = end - 1; i >= first; i--) {
        const bool needed = reads_output_of(reader, &p->steps[i]);
        if (needed && last == NO_STEP) last = awaited = i;
        if (i == awaited)
            awaited = p->steps[i].follows;
        else if (needed)
            return NO_STEP;
    }
    return last;
}

/* The segment has the steps from first to middle, and the level those from middle to end. */
static bool join_segment(plan *p, int first, int middle, int end)
{
    /* After a lone step there is nothing to gain, and the arena can reuse more. What precedes the first
     * segment is the caller's, so that segment has no branches. */
    if (first == 0 || middle - first == 1 || end - first > MAX_SEGMENT_STEPS) return false;
    for (int i = middle; i < end; i++) {
        p->steps[i].follows = step_to_follow(p, first, middle, &p->steps[i]);
        if (p->steps[i].follows == NO_STEP) return false;
    }
    return true;
}

void form_segments(plan *p)
{
    for (int first = 0, middle = 0, end, segment = -1; middle < p->step_count; middle = end) {
        end = level_end(p, middle);
        if (!join_segment(p, first, middle, end)) {
            segment++;
            first = middle;
            for (int i = middle; i < end; i++) p->steps[i].follows = NO_STEP;
        }
        for (int i = middle; i < end; i++) p->steps[i].segment = segment;
    }
}
