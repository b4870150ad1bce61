#include "samples/infer/progress.h"

#include "samples/infer/network.h"

#include <unistd.h>

static const double redraw_s = 0.1;

progress progress_start(size_t total)
{
    return (progress){.total = total, .start_s = clock_seconds(), .is_enabled = isatty(STDERR_FILENO)};
}

void progress_show(progress *bar, size_t done)
{
    static const char full[] = "########################";
    const int width = sizeof full - 1, filled = (int)(done * (size_t)width / bar->total);
    const double now = clock_seconds(), rate = (double)done / (now - bar->start_s);
    if (!bar->is_enabled || done == bar->total || (bar->is_drawn && now - bar->drawn_s < redraw_s)) return;
    fprintf(stderr, "\r[%-*.*s] %zu/%zu, %.0f images/s, %.0f s left\033[K", width, filled, full, done,
            bar->total, rate, (double)(bar->total - done) / rate);
    bar->drawn_s = now;
    bar->is_drawn = true;
}

void progress_erase(progress *bar)
{
    if (bar->is_drawn) fputs("\r\033[K", stderr);
    bar->is_drawn = false;
}
