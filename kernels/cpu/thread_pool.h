/* The threads that CPU kernels share their work among. */
#ifndef CNNRT_KERNELS_CPU_THREAD_POOL_H
#define CNNRT_KERNELS_CPU_THREAD_POOL_H

#include "kernels/kernel.h"

/* Those that this thread may run on. */
int usable_cores(void);

/* threads counts the caller, so threads - 1 are started. They are idle by the time it returns. NULL on
 * failure. */
thread_pool *thread_pool_create(int threads);
void thread_pool_destroy(thread_pool *pool); /* Accepts NULL. */

/* No two tasks run at once with the same thread number, so it can choose scratch memory. */
typedef void (*thread_task)(const void *context, int64_t index, int thread);

/* Runs task for every index under count, on threads numbered under max_threads, and waits for them all.
 * Allocates nothing. One caller at a time. With a NULL pool the caller does all the work. */
void thread_pool_for(thread_pool *pool, int max_threads, int64_t count, thread_task task,
                     const void *context);

#endif
