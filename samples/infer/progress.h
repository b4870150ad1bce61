/* A progress bar on stderr, if that is a terminal. */
#ifndef INFER_PROGRESS_H
#define INFER_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct progress {
    size_t total;
    double start_s, drawn_s;
    bool is_enabled, is_drawn;
} progress;

progress progress_start(size_t total);
void progress_show(progress *bar, size_t done);
/* Call it before anything else is printed to the terminal. */
void progress_erase(progress *bar);

#endif
