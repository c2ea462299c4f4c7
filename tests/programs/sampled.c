/* Work whose split is known by construction: it is measured out in CPU time, so load does not change it. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "mip.h"
#include "program.h"

static inline __attribute__((always_inline)) void burn(double ms)
{
    struct timespec now;
    double end = 0, at = 0;
    while (at <= end) {
        for (int i = 0; i < 200000; i++)
            BARRIER();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        at = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
        end = end > 0 ? end : at + ms;
    }
}

#define FUNCTION(name, ...)                                                                                  \
    KEEP static void name(void)                                                                              \
    {                                                                                                        \
        __VA_ARGS__;                                                                                         \
        BARRIER();                                                                                           \
    }

FUNCTION(multiply, burn(30))
FUNCTION(normalize, burn(10))
FUNCTION(layer, multiply(); normalize())
FUNCTION(forward, layer())
FUNCTION(read_input, usleep(20000))
FUNCTION(fetch, read_input())
FUNCTION(stall, usleep(400000))
FUNCTION(cuStreamSynchronize, usleep(20000))
FUNCTION(copy_logits, cuStreamSynchronize())
FUNCTION(marked_work, mip_begin("marked"); normalize(); mip_end())

KEEP static void request(int is_slow)
{
    fetch();
    forward();
    if (is_slow)
        stall();
    BARRIER();
}

FUNCTION(serve_usual, request(0))
FUNCTION(serve_upload, request(1))

/* Stages far shorter than the time between two drains. */
FUNCTION(tick, for (int i = 0; i < 9000; i++) BARRIER())
FUNCTION(tock, for (int i = 0; i < 9001; i++) BARRIER())

KEEP static void recurse(int depth)
{
    volatile char room[1000];
    room[0] = 0;
    depth ? recurse(depth - 1) : multiply();
    room[1] = room[0];
}

KEEP static void *own_return_address(void)
{
    return __builtin_return_address(0);
}

KEEP static void *returned_long_ago(void)
{
    void *(*volatile function)(void) = own_return_address;
    void *address = function();
    BARRIER();
    return address;
}

/* Its frame holds what an earlier call might have left there: a return address, and zeros above that. */
KEEP static void run_generated(void)
{
    static const char code[] =
        "\x6a\x00\x6a\x00\x6a\x00\x6a\x00\x6a\x00\x57" /* push $0 five times; push %rdi */
        "\xb9\x00\xe1\xf5\x05\xff\xc9\x75\xfc"         /* count down from 100,000,000 */
        "\x48\x83\xc4\x30\xc3";                        /* add $48, %rsp; ret */
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void *))memcpy(page, code, sizeof code))(returned_long_ago());
    BARRIER();
}

KEEP static void in_parallel(void)
{
#pragma omp parallel num_threads(3)
    multiply();
    BARRIER();
}

static void *work(void *unused)
{
    for (int i = 0; i < 10; i++)
        forward();
    return unused;
}

/* On one core with the collector, it is ready to run at nearly every look. Prints its CPU time. */
static void *beat(void *unused)
{
    mip_begin("start"), mip_end(); /* for a report */
    pthread_setname_np(pthread_self(), "beat");
    CHECK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) == 0);
    for (double end = now_ms() + 3000; now_ms() < end;)
        usleep(1000);
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    printf("%f\n", (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6);
    return unused;
}

static volatile sig_atomic_t profile_signals;

static void on_profile_signal(int signal)
{
    (void)signal;
    profile_signals++;
}

/* With every signal blocked, any that was sent would be pending; and epoll_wait fails even on a mere stop. */
KEEP static void be_touchy(void)
{
    sigset_t all, pending;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    int poller = epoll_create1(0);
    for (int i = 0; i < 100; i++) {
        burn(3);
        free(malloc(1 << 20));
        CHECK(epoll_wait(poller, &(struct epoll_event){0}, 1, 5) == 0);
    }
    CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    CHECK(signal(SIGPROF, on_profile_signal) == SIG_DFL);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 10000}}, NULL);
    burn(200);
    printf("%d\n", profile_signals);
}

int main(int argc, char **argv)
{
    for (int i = 0; SCENARIO("requests") && i < 25; i++)
        i == 12 ? serve_upload() : serve_usual();
    for (int i = 0; SCENARIO("short") && i < 60000; i++)
        tick(), tock();
    for (int i = 0; SCENARIO("sync") && i < 20; i++)
        copy_logits(), marked_work();
    for (int i = 0; SCENARIO("deep") && i < 10; i++)
        recurse(100), run_generated();
    for (int i = 0; SCENARIO("parallel") && i < 10; i++)
        in_parallel();
    pthread_t threads[12] = {0};
    void *(*each)(void *) = SCENARIO("threads") ? work : SCENARIO("beats") ? beat : NULL;
    for (int i = 0; each && i < 12; i++)
        pthread_create(&threads[i], NULL, each, NULL);
    for (int i = 0; each && i < 12; i++)
        pthread_join(threads[i], NULL);
    if (SCENARIO("touchy"))
        be_touchy();
    return 0;
}
