/* Samples against the kernel's count of CPU time. */
#include <unistd.h>

#include "sources/samples/tasks.h"
#include "unit.h"

enum { MILLISECOND = 1000000, THREADS = 8, ROUNDS = 50, PERIOD = 20 * MILLISECOND };

/* Every round finds eight threads awake, and new ones if they are short-lived. Between two rounds, the
 * process uses `used` for each. Returns the share of the samples' weight that stands. */
static double share_kept(bool are_short_lived, uint64_t used)
{
    Tasks tasks;
    tasks_init(&tasks, getpid());
    double kept = 0;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        tasks.cpu_ns += THREADS * used;
        for (int tid = 1; tid <= THREADS; tid++) {
            if (are_short_lived || round == 1)
                g_hash_table_insert(tasks.all, GINT_TO_POINTER(tid),
                                    NEW(Task, tid, .name = "pool", .turns = 1));
            Task *task = g_hash_table_lookup(tasks.all, GINT_TO_POINTER(tid));
            task->cpu_ns += are_short_lived ? used / 4 : used;
        }
        FOR_EACH_VALUE (Task, task, tasks.all)
            kept += tasks_hold_to_cpu_time(&tasks, task, PERIOD);
    }
    tasks_clear(&tasks);
    return kept / (ROUNDS * THREADS);
}

START_TEST(threads_that_always_compute_keep_their_samples)
{
    ck_assert_double_eq_tol(share_kept(_i, PERIOD), 1, 0.01);
}
END_TEST

START_TEST(lasting_threads_that_compute_for_a_tenth_keep_a_tenth)
{
    ck_assert_double_eq_tol(share_kept(false, PERIOD / 10), 0.1, 0.03);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, threads_that_always_compute_keep_their_samples, false, true + 1);
    tcase_add_test(tests, lasting_threads_that_compute_for_a_tenth_keep_a_tenth);
}
