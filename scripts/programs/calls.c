/* For scripts/bench_hooks.py.
 *   calls cost RATE       prints the nanoseconds per call of `empty`, made in bursts at RATE a second
 *                         overall, and per pair of clock reads
 *   calls paced N RATE    makes N calls, at RATE a second or as fast as it can
 *   calls start           prints the time at which main began, and the CPU time until then */
#include <x86intrin.h>

#include "program.h"

enum { ROUNDS = 801, CALLS_PER_ROUND = 5000, PACE = 1000 };

KEEP void empty(void)
{
    BARRIER();
}

KEEP static void two_clock_reads(void)
{
    static volatile unsigned long long sink;
    sink = __rdtsc();
    sink = __rdtsc();
    (void)sink;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double round_ns(void (*function)(void))
{
    double start = now_ms();
    for (int i = 0; i < CALLS_PER_ROUND; i++)
        function();
    return (now_ms() - start) * 1e6 / CALLS_PER_ROUND;
}

int main(int argc, char **argv)
{
    if (SCENARIO("cost") && argc > 2) {
        double calls[ROUNDS], reads[ROUNDS], start = now_ms(), rate = strtod(argv[2], NULL);
        for (int i = 0; i < ROUNDS; i++) {
            calls[i] = round_ns(empty);
            reads[i] = round_ns(two_clock_reads);
            spin_ms(start + (i + 1) * CALLS_PER_ROUND / rate * 1e3 - now_ms());
        }
        qsort(calls, ROUNDS, sizeof *calls, ascending);
        qsort(reads, ROUNDS, sizeof *reads, ascending);
        printf("%f %f %d\n", calls[ROUNDS / 2], reads[ROUNDS / 2], ROUNDS * CALLS_PER_ROUND);
    } else if (SCENARIO("paced") && argc > 3) {
        double start = now_ms(), rate = strtod(argv[3], NULL);
        for (long made = 0, count = strtol(argv[2], NULL, 10); made < count; made += PACE) {
            for (int i = 0; i < PACE; i++)
                empty();
            while (now_ms() - start < (double)made / rate * 1e3)
                BARRIER();
        }
        printf("%f\n", (now_ms() - start) / 1e3);
    } else if (SCENARIO("start")) {
        struct timespec cpu;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
        printf("%f %f\n", now_ms(), (double)cpu.tv_sec * 1e3 + (double)cpu.tv_nsec / 1e6);
        empty();
    }
    return 0;
}
