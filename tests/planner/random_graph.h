/* Small random graphs: single nodes of every kind, mixed with the patterns that passes and fusions seek. */
#ifndef CNNRT_TESTS_PLANNER_RANDOM_GRAPH_H
#define CNNRT_TESTS_PLANNER_RANDOM_GRAPH_H

#include "tests/planner/sketch.h"

/* In one build, a seed always gives the same graph. The caller releases it. */
graph random_graph(uint64_t seed);

/* ---- What the generator's files share ---- */

/* Appends nodes that read x, and returns the last one's value. */
typedef int graph_move(sketch *s, int x);

graph_move random_node;    /* random_nodes.c: any one node. */
graph_move random_pattern; /* random_patterns.c: x is a map. */

static inline int roll(sketch *s, int64_t low, int64_t high)
{
    return (int)random_int(&s->random, low, high);
}

static inline bool one_in(sketch *s, int count)
{
    return roll(s, 1, count) == 1;
}

/* Aligned more often than not, and few enough that a tensor with this many pixels stays small. */
int64_t random_channels(sketch *s, int64_t pixels);
int64_t pixels_of(const sketch *s, int map);
activation random_activation(sketch *s);
/* A value that a run computes or is given: an earlier one if any has these dims. */
int random_partner(sketch *s, shape dims);
/* A window that fits the map. */
window random_window(sketch *s, int map, bool for_pool);

#endif
