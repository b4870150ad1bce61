#include "kernels/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct job {
    thread_task task;
    const void *context;
    int64_t count;
    atomic_int_fast64_t next_index;
    int max_threads, threads_joined;
} job;

struct thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t job_opened, workers_left, worker_started;
    job *open_job; /* NULL once every index is taken, so that nobody waits for a worker that woke late. */
    int busy_workers, started_workers, worker_count;
    bool stopping;
    pthread_t workers[];
};

int usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static void take_tasks(job *work, int thread)
{
    for (int64_t index; (index = atomic_fetch_add(&work->next_index, 1)) < work->count;)
        work->task(work->context, index, thread);
}

static void *serve(void *argument)
{
    thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    pool->started_workers++;
    pthread_cond_signal(&pool->worker_started);
    while (!pool->stopping) {
        job *work = pool->open_job;
        if (!work || work->threads_joined >= work->max_threads) {
            pthread_cond_wait(&pool->job_opened, &pool->lock);
            continue;
        }
        const int thread = work->threads_joined++;
        pool->busy_workers++;
        pthread_mutex_unlock(&pool->lock);
        take_tasks(work, thread);
        pthread_mutex_lock(&pool->lock);
        pool->open_job = NULL;
        if (--pool->busy_workers == 0) pthread_cond_signal(&pool->workers_left);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

thread_pool *thread_pool_create(int threads)
{
    if (threads < 1) return NULL;
    thread_pool *pool = calloc(1, sizeof *pool + (size_t)(threads - 1) * sizeof(pthread_t));
    if (!pool) return NULL;
    pool->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->job_opened = pool->workers_left = pool->worker_started = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (; pool->worker_count < threads - 1; pool->worker_count++) {
        if (pthread_create(&pool->workers[pool->worker_count], NULL, serve, pool) == 0) continue;
        thread_pool_destroy(pool);
        return NULL;
    }
    /* A thread that is starting may hold the allocator's lock. If the caller forked just then, the child
     * would hang under any allocator that has no fork handler, such as AddressSanitizer's. */
    pthread_mutex_lock(&pool->lock);
    while (pool->started_workers < pool->worker_count) pthread_cond_wait(&pool->worker_started, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return pool;
}

void thread_pool_destroy(thread_pool *pool)
{
    if (!pool) return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->job_opened);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i], NULL);
    pthread_cond_destroy(&pool->worker_started);
    pthread_cond_destroy(&pool->workers_left);
    pthread_cond_destroy(&pool->job_opened);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void thread_pool_for(thread_pool *pool, int max_threads, int64_t count, thread_task task, const void *context)
{
    job work = {task, context, count, 0, (int)min_i64(max_threads, count), 1};
    if (!pool || work.max_threads < 2) {
        take_tasks(&work, 0);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->open_job = &work;
    pthread_cond_broadcast(&pool->job_opened);
    pthread_mutex_unlock(&pool->lock);

    take_tasks(&work, 0);

    pthread_mutex_lock(&pool->lock);
    pool->open_job = NULL;
    while (pool->busy_workers > 0) pthread_cond_wait(&pool->workers_left, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
