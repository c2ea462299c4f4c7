/* Programs whose bottleneck is known by construction; ../known.toml has the answers. */
#include <omp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

static double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* As much work however often it loses its core. */
static inline __attribute__((always_inline)) void work(double ms)
{
    for (double end = cpu_ms() + ms; cpu_ms() < end;)
        for (volatile int i = 0; i < 5000; i++)
            ;
}

static void doze(double ms)
{
    usleep((useconds_t)(ms * 1000));
}

static double about(double ms)
{
    static _Atomic unsigned count;
    return ms * (0.5 + (double)(++count * 2654435761U >> 16) / 65536);
}

#define STAGE(name, body)                                                                                    \
    KEEP void s_##name(double ms)                                                                            \
    {                                                                                                        \
        (void)ms;                                                                                            \
        ROOM();                                                                                              \
        body;                                                                                                \
        BARRIER();                                                                                           \
    }

static sem_t full, room;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int ready, is_over;
static int channel[2];
static cpu_set_t allowed;
static double first, second; /* the scenario's numbers */

STAGE(parse, work(ms))
STAGE(model, work(ms))
STAGE(cached, ms > 100 ? doze(ms) : work(ms))
STAGE(log, work(ms))
STAGE(query, doze(ms))
STAGE(push, (sem_wait(&room), sem_post(&full)))
STAGE(pop, (sem_wait(&full), sem_post(&room)))
STAGE(next_job, sem_wait(&full))
STAGE(submit, (sem_post(&full), sem_wait(&room)))
STAGE(acquire, pthread_mutex_lock(&lock))
STAGE(spin, while (ready < ms) __builtin_ia32_pause())
STAGE(poll, sem_post(&full); while (ready < ms) sched_yield())
STAGE(tell, (work(ms), sem_post(&full), work(0.5)))
STAGE(call, CHECK(write(channel[0], &ms, 1) == 1 && read(channel[0], &ms, 1) == 1))
STAGE(request, (s_query(about(first)), s_model(ms)))
STAGE(layers, (s_parse(ms), s_model(3 * ms), s_log(ms / 2)))
STAGE(locked, (pthread_mutex_lock(&lock), doze(ms), pthread_mutex_unlock(&lock)))
STAGE(endpoint, (s_query(ms), s_model(5)))
STAGE(serve, s_endpoint(ms))

static void touch(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < size; i += 4096)
        memory[i] = 1;
    munmap(memory, size);
}

KEEP void s_touch(void)
{
    touch(32 << 20);
    BARRIER();
}

KEEP void s_touch_little(void)
{
    touch(2 << 20);
    BARRIER();
}

static void start_rivals(void);
static void end_rivals(void);

/* Brief and usual, but for one call. */
KEEP void s_hiccup(int kind)
{
    work(1);
    if (kind == 1)
        doze(45);
    else if (kind == 2)
        (start_rivals(), work(12), end_rivals());
    else if (kind == 3)
        touch(80 << 20);
    else if (kind == 4)
        work(45);
    BARRIER();
}

KEEP void s_main_loop(void)
{
    for (int i = 0; i < 50; i++) {
        work(10);
        s_log(0.1);
    }
    exit(0);
}

KEEP void s_last_nap(void)
{
    doze(200);
    exit(0);
}

KEEP void s_worker_loop(void)
{
    for (;;) {
        sem_wait(&full);
        s_model(10);
    }
}

KEEP void s_heartbeat(void)
{
    for (;;)
        doze(50);
}

KEEP void s_towers(void)
{
#pragma omp parallel num_threads(2)
    omp_get_thread_num() ? s_model(first) : s_parse(2);
    BARRIER();
}

KEEP void s_halves(void)
{
#pragma omp parallel num_threads(2)
    work(10);
    BARRIER();
}

void s_odd(int depth);

KEEP void s_even(int depth)
{
    s_model(1);
    if (depth)
        s_odd(depth - 1);
    BARRIER();
}

KEEP void s_odd(int depth)
{
    ROOM();
    s_even(depth - 1);
    BARRIER();
}

/* The scheduler may leave two new threads on one core. */
static void keep_to_core(int index)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed) && index-- == 0)
            CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
}

#define TIMES(count) for (int i = 0; i < (count); i++)
#define THREAD(name, body)                                                                                   \
    static void *name(void *unused)                                                                          \
    {                                                                                                        \
        body;                                                                                                \
        return unused;                                                                                       \
    }

THREAD(handler, TIMES(12) s_request(second))
THREAD(consumer, TIMES(30)(s_pop(0), s_model(second)))
THREAD(pool_worker, while (s_next_job(0), !is_over) s_model(10))
THREAD(looping_worker, s_worker_loop())
THREAD(heartbeat, s_heartbeat())
THREAD(contender, TIMES(25)(s_parse(first), s_acquire(0), s_query(4), pthread_mutex_unlock(&lock)))
THREAD(holder, TIMES(20) s_locked(4))
THREAD(spinner, TIMES(30) s_spin(i + 1))
THREAD(engine, while (sem_wait(&full) == 0)(first > 0 ? s_query(first) : s_model(second), sem_post(&room)))
THREAD(replier, keep_to_core(1); while (sem_wait(&full) == 0)(s_model(about(25)), work(0.3), ready++))
THREAD(eager_worker, keep_to_core(1); TIMES(12)(s_spin(i + 1), s_model(about(15))))
THREAD(listener, keep_to_core(1); while (sem_wait(&full) == 0) s_log(0.1))
THREAD(plain_engine, while (sem_wait(&full) == 0)(work(20), sem_post(&room)))
THREAD(compactor, while (!is_over)(s_log(about(3)), doze(about(9))))
THREAD(parser, keep_to_core(1); TIMES(60) s_parse(about(5)))
THREAD(submitter, s_submit(0))
THREAD(stepper, TIMES(5)({
           sem_wait(&full);
           TIMES(6) s_model(1);
           sem_post(&room);
       }))
THREAD(one_request, s_request(second))

static pthread_t threads[256];
static int thread_count;

static void start(int count, void *(*function)(void *))
{
    TIMES(count) CHECK(pthread_create(&threads[thread_count++], NULL, function, NULL) == 0);
}

static void join(void)
{
    while (thread_count)
        pthread_join(threads[--thread_count], NULL);
}

static pid_t rivals[3];

static void start_rivals(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    TIMES(3)
    if (!(rivals[i] = fork())) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        spin_ms(20000);
        _exit(0);
    }
}

static void end_rivals(void)
{
    TIMES(3) CHECK(kill(rivals[i], SIGKILL) == 0 && waitpid(rivals[i], NULL, 0) > 0);
}

static double queued_ms(void)
{
    char line[80] = "", *rest;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0 && strtod(line, &rest) > 0);
    return strtod(rest, NULL) / 1e6;
}

static double used_ms(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e3 +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e3;
}

/* Prints the kernel's figures for s_model, which alternates with a stage that sleeps. */
static void compare_with_kernel(void)
{
    double cpu = 0, queued = 0;
    start_rivals();
    TIMES(15)
    {
        s_query(about(20));
        double cpu_before = used_ms(), queued_before = queued_ms();
        s_model(about(20));
        queued += queued_ms() - queued_before;
        cpu += used_ms() - cpu_before;
    }
    end_rivals();
    printf("%f %f\n", cpu, queued);
}

static void serve_in_child(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0);
    if (fork())
        return;
    close(channel[0]);
    for (char byte; read(channel[1], &byte, 1) == 1;) {
        first > 0 ? s_model(first) : doze(about(second));
        CHECK(write(channel[1], &byte, 1) == 1);
    }
    exit(0);
}

static void feed(int count, double pause_ms)
{
    TIMES(count)(sem_post(&full), doze(pause_ms));
}

static void run_alone(int argc, char **argv)
{
    if (SCENARIO("layers"))
        TIMES((second > 0 ? second : 400) / (4.5 * first)) s_layers(first);
    if (SCENARIO("requests"))
        TIMES(400 / (first + second)) s_request(second);
    if (SCENARIO("loop"))
        s_main_loop();
    if (SCENARIO("last_nap"))
        s_last_nap();
    if (SCENARIO("mutual"))
        TIMES(10) s_even(40);
    if (SCENARIO("faults"))
        TIMES(15)(s_touch(), s_log(1));
    if (SCENARIO("brief_faults"))
        TIMES(25)(s_touch_little(), s_model(12));
    if (SCENARIO("outside"))
        TIMES(20)(first > 0 ? doze(first) : work(second), s_model(0.5));
    if (SCENARIO("slow_query"))
        TIMES(30) s_serve(i == 17 ? 300 : 1);
    /* By then, readings are far apart. */
    if (SCENARIO("late_hiccup"))
        TIMES(5000)(s_hiccup(i == 4700 ? (int)first : 0), s_log(1));
    if (SCENARIO("starved")) {
        start_rivals();
        TIMES(15) s_model(10);
        end_rivals();
    }
    if (SCENARIO("starved_tail"))
        TIMES(30)(i == 20 ? start_rivals() : i == 22 ? end_rivals() : (void)0, s_model(15));
    if (SCENARIO("kernel"))
        compare_with_kernel();
    if (SCENARIO("processes")) {
        serve_in_child();
        TIMES(25)(s_parse(2), s_call(0));
        close(channel[0]);
        wait(NULL);
    }
}

static void run_threads(int argc, char **argv)
{
    if (SCENARIO("handlers"))
        start(8, handler), join();
    if (SCENARIO("thread_per_request"))
        TIMES(40)(start(1, one_request), join());
    if (SCENARIO("pipeline")) {
        sem_init(&room, 0, 2);
        start(1, consumer);
        TIMES(30)(s_query(first), s_push(0));
        join();
    }
    if (SCENARIO("pool")) {
        start((int)first, pool_worker);
        start((int)second, heartbeat);
        feed(12, 40);
        is_over = 1;
    }
    if (SCENARIO("looping_pool"))
        start(4, looping_worker), feed(12, 40);
    if (SCENARIO("lock"))
        start(6, contender), join();
    if (SCENARIO("inner_lock"))
        start(6, holder), join();
    if (SCENARIO("spin")) {
        start((int)first, spinner);
        TIMES(30)(s_model(about(15)), ready++);
        join();
    }
    if (SCENARIO("poll") || SCENARIO("tell")) {
        start(1, SCENARIO("poll") ? replier : listener);
        keep_to_core(0);
        TIMES(60) SCENARIO("poll") ? s_poll(i + 1) : s_tell(about(25));
    }
    if (SCENARIO("rare_work")) {
        start(1, eager_worker);
        keep_to_core(0);
        TIMES(12)(poll(&(struct pollfd){.fd = -1}, 1, i == 8 ? 600 : 100), s_parse(2), ready++);
        join();
    }
    if (SCENARIO("engine") || SCENARIO("plain_engine")) {
        start(1, SCENARIO("engine") ? engine : plain_engine);
        TIMES(argc > 4 ? strtod(argv[4], NULL) : 20) s_submit(0);
    }
    if (SCENARIO("background")) {
        start(1, compactor);
        handler(NULL);
        is_over = 1;
        join();
    }
    if (SCENARIO("independent")) {
        start(1, parser);
        keep_to_core(0);
        TIMES(60) s_model(about(8));
        join();
    }
    if (SCENARIO("towers"))
        TIMES(30) s_towers();
    if (SCENARIO("halves"))
        TIMES(40)(s_halves(), s_log(2));
    if (SCENARIO("on_cue")) {
        puts("ready"), fflush(stdout), getchar();
        start(1, stepper);
        TIMES(5)(start(1, submitter), pthread_join(threads[--thread_count], NULL));
        join();
        puts("done"), fflush(stdout), getchar();
    }
    if (SCENARIO("last_sleep")) {
        TIMES(100) s_cached(3);
        s_cached(800);
        raise(SIGKILL);
    }
    if (SCENARIO("idle"))
        start(200, pool_worker), feed(5, 40), puts("idle"), fflush(stdout), getchar();
}

int main(int argc, char **argv)
{
    first = argc > 2 ? strtod(argv[2], NULL) : 0;
    second = argc > 3 ? strtod(argv[3], NULL) : 0;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    run_alone(argc, argv);
    run_threads(argc, argv);
    return 0;
}
