/* Requests on two threads, with ways to end that a timeline must survive. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "program.h"

static ucontext_t scheduler, fibre;

KEEP void layer(double ms)
{
    spin_ms(ms);
}

KEEP void request(void)
{
    layer(1);
    layer(2);
    BARRIER();
}

KEEP void crash(void)
{
    raise(SIGKILL);
    BARRIER();
}

KEEP void generate(void)
{
    swapcontext(&fibre, &scheduler);
    layer(1);
    BARRIER();
}

static void *work(void *served)
{
    pthread_setname_np(pthread_self(), "decode \"0\"");
    request();
    pthread_barrier_wait(served);
    pause();
    return NULL;
}

static void serve_on_two_threads(void)
{
    static pthread_barrier_t served;
    pthread_t worker;
    pthread_barrier_init(&served, NULL, 2);
    pthread_create(&worker, NULL, work, &served);
    request();
    pthread_barrier_wait(&served);
}

static void interleave_a_fibre(void)
{
    static char stack[1 << 16];
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fibre.uc_link = &scheduler;
    makecontext(&fibre, generate, 0);
    swapcontext(&scheduler, &fibre);
    request();
    swapcontext(&scheduler, &fibre);
}

int main(int argc, char **argv)
{
    request();
    if (SCENARIO("threads"))
        serve_on_two_threads();
    if (SCENARIO("fibre"))
        interleave_a_fibre();
    if (SCENARIO("killed"))
        crash();
    if (SCENARIO("exec"))
        execl(argv[0], argv[0], "threads", NULL);
    if (SCENARIO("fork") && fork() == 0)
        layer(1);
    if (SCENARIO("fork"))
        wait(NULL);
    if (SCENARIO("waits"))
        getchar();
    for (int i = 0; SCENARIO("flood") && i < 1000000; i++)
        layer(0);
    return 0;
}
