/* Stages that take known times. Each scenario prints what it measured itself. */
#include <pthread.h>
#include <semaphore.h>

#include "program.h"

/* Returns its own duration. */
KEEP double timed(double ms)
{
    double start = now_ms();
    spin_ms(ms);
    return now_ms() - start;
}

KEEP void prepare(double ms)
{
    spin_ms(ms);
}

KEEP void compute(double ms)
{
    spin_ms(ms);
}

KEEP void fetch(long ms)
{
    sleep_ms(ms);
}

KEEP void request(int number)
{
    prepare(number == 17 ? 600 : 1);
    compute(3);
    BARRIER();
}

static sem_t asked, answered;

KEEP void handler(void)
{
    sem_post(&asked);
    sem_wait(&answered);
    BARRIER();
}

static void *serve(void *sleeps)
{
    for (;;) {
        sem_wait(&asked);
        if (sleeps)
            fetch(40);
        else
            compute(40);
        sem_post(&answered);
    }
    return NULL;
}

static void *fetch_together(void *barrier)
{
    pthread_barrier_wait(barrier);
    double *span = malloc(2 * sizeof *span);
    span[0] = now_ms();
    fetch(400);
    span[1] = now_ms();
    return span;
}

static void overlap(void)
{
    pthread_t threads[4];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 4);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, fetch_together, &barrier);
    for (int i = 0; i < 4; i++) {
        double *span;
        pthread_join(threads[i], (void **)&span);
        printf("%f %f\n", span[0], span[1]);
        free(span);
    }
}

KEEP void parallel(void)
{
#pragma omp parallel num_threads(4)
    compute(0.1);
    BARRIER();
}

KEEP void parallel_loop(void)
{
#pragma omp parallel for num_threads(4) schedule(static)
    for (int i = 0; i < 8; i++)
        request(0);
    BARRIER();
}

int main(int argc, char **argv)
{
    for (int i = 0; SCENARIO("self") && i < 200; i++) {
        double start = now_ms(), inside = timed(0.5 + i % 50 * i * 0.001);
        printf("%f %f\n", inside, now_ms() - start);
    }
    for (int i = 1; SCENARIO("requests") && i <= 30; i++)
        request(i);
    if (SCENARIO("wait_for_compute") || SCENARIO("wait_for_fetch")) {
        pthread_t thread;
        pthread_create(&thread, NULL, serve, SCENARIO("wait_for_fetch") ? &thread : NULL);
        for (int i = 0; i < 20; i++)
            handler();
    }
    if (SCENARIO("overlap"))
        overlap();
    for (int i = 0; SCENARIO("openmp") && i < 10; i++) {
        parallel();
        parallel_loop();
    }
    return 0;
}
