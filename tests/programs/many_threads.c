/* A hundred threads, all alive at once, that each call `work` a hundred times. */
#include <pthread.h>

#include "program.h"

enum { THREADS = 100, CALLS = 100 };

static pthread_barrier_t all_done;

KEEP void work(void)
{
    BARRIER();
}

static void *run(void *unused)
{
    for (int i = 0; i < CALLS; i++)
        work();
    pthread_barrier_wait(&all_done);
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_done, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, run, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    puts("done");
    return 0;
}
