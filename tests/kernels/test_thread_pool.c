/* The CPU's thread pool. */
#include "kernels/cpu/thread_pool.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { THREADS = 4, MOST_TASKS = 40 };

typedef struct record {
    atomic_int runs[MOST_TASKS], users[THREADS], faults;
    int max_threads;
} record;

static void note_run(const void *context, int64_t index, int thread)
{
    record *r = *(record *const *)context;
    r->runs[index]++;
    if (thread < 0 || thread >= r->max_threads || r->users[thread]++ != 0)
        r->faults++;
    else
        r->users[thread]--;
}

static void every_task_runs_once_on_an_allowed_thread(void **state)
{
    (void)state;
    thread_pool *pool = thread_pool_create(THREADS);
    assert_non_null(pool);
    for (int round = 0; round < 2000; round++) {
        const int count = round % (MOST_TASKS + 1);
        record r = {.max_threads = 1 + round % THREADS}, *address = &r;
        thread_pool_for(round % 7 ? pool : NULL, r.max_threads, count, note_run, &address);
        assert_int_equal(r.faults, 0);
        for (int i = 0; i < MOST_TASKS; i++) assert_int_equal(r.runs[i], i < count);
    }
    thread_pool_destroy(pool);
}

typedef struct meeting {
    pthread_barrier_t barrier;
    atomic_uint threads_seen;
} meeting;

static void meet(const void *context, int64_t index, int thread)
{
    (void)index;
    meeting *m = *(meeting *const *)context;
    pthread_barrier_wait(&m->barrier);
    m->threads_seen |= 1u << thread;
}

static void tasks_run_side_by_side(void **state)
{
    (void)state;
    thread_pool *pool = thread_pool_create(THREADS);
    meeting m = {.threads_seen = 0}, *address = &m;
    pthread_barrier_init(&m.barrier, NULL, THREADS);
    thread_pool_for(pool, THREADS, THREADS, meet, &address);
    assert_int_equal(m.threads_seen, (1 << THREADS) - 1);
    pthread_barrier_destroy(&m.barrier);
    thread_pool_destroy(pool);
}

/* The linker sends the pool's pthread_create here, where a thread can be slow to start, or be refused. */
typedef void *thread_main(void *);
int real_create(pthread_t *, const pthread_attr_t *, thread_main *, void *) __asm__("__real_pthread_create");
int slow_create(pthread_t *, const pthread_attr_t *, thread_main *, void *) __asm__("__wrap_pthread_create");

static _Atomic(thread_main *) worker_main;
static atomic_int still_starting;
static int threads_left = INT32_MAX;

static void *start_slowly(void *argument)
{
    usleep(20000);
    still_starting--;
    thread_main *serve = worker_main;
    return serve(argument);
}

int slow_create(pthread_t *thread, const pthread_attr_t *attributes, thread_main *serve, void *argument)
{
    if (threads_left-- <= 0) return EAGAIN;
    worker_main = serve;
    still_starting++;
    return real_create(thread, attributes, start_slowly, argument);
}

static void no_worker_is_still_starting_when_the_caller_may_fork(void **state)
{
    (void)state;
    thread_pool *pool = thread_pool_create(THREADS);
    assert_non_null(pool);
    assert_int_equal(still_starting, 0);
    thread_pool_destroy(pool);
}

static void a_refused_thread_ends_the_others(void **state)
{
    (void)state;
    threads_left = THREADS - 2;
    const thread_pool *pool = thread_pool_create(THREADS);
    threads_left = INT32_MAX;
    assert_null(pool);
    assert_int_equal(still_starting, 0);
}

static void a_pool_needs_a_thread(void **state)
{
    (void)state;
    assert_null(thread_pool_create(0));
    thread_pool_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once_on_an_allowed_thread),
        cmocka_unit_test(tasks_run_side_by_side),
        cmocka_unit_test(no_worker_is_still_starting_when_the_caller_may_fork),
        cmocka_unit_test(a_refused_thread_ends_the_others),
        cmocka_unit_test(a_pool_needs_a_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
