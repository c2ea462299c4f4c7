/* A thread's counters between two readings, as causes of its stretches. */
#include "sources/causes/state.h"
#include "unit.h"

/* Of 100 ms on a core. */
static const struct {
    double faults, system_ms, least_ms, most_ms;
} windows[] = {
    {30000, 95, 90, 100}, /* 3 µs each */
    {11000, 10, 5, 15},   /* cheap ones, amid computing */
    {500, 95, 0, 5},      /* a few, amid system calls */
};

START_TEST(page_faults_get_the_system_time_that_they_can_explain)
{
    const uint64_t start = MS, end = start + 100ULL * MS;
    Node node = {0};
    Place place = {.node = &node};
    Watch watch = {0};
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    g_array_append_vals(pieces, &(Piece){&place, start, start, end, .seen = PART_CPU}, 1);
    Track track = {&watch, .pieces = pieces};
    split_window(&track, &(Window){start, end, .is_counted = true, .cpu_ns = 100.0 * MS,
                                   .system_ns = windows[_i].system_ms * MS, .faults = windows[_i].faults});
    double ms = piece_at(&track, 0)->parts.ns[PART_FAULTS] / MS;
    ck_assert_double_ge(ms, windows[_i].least_ms);
    ck_assert_double_le(ms, windows[_i].most_ms);
}
END_TEST

/* One place only computes, and the other only has faults, of 1 µs each. */
START_TEST(cheap_page_faults_mostly_stay_with_their_place)
{
    Node node = {0};
    Place computing = {.node = &node}, faulting = {.node = &node};
    Watch watch = {0};
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    Track track = {&watch, .pieces = pieces};
    double computed_ns = 0, spilt_ns = 0;
    for (uint64_t i = 0, start = MS; i < 200; i++) {
        uint64_t middle = start + (1 + i % 3) * 400 * US, end = middle + (1 + i % 7) * MS;
        g_array_append_vals(pieces, &(Piece){&computing, start, start, middle, .seen = PART_CPU}, 1);
        g_array_append_vals(pieces, &(Piece){&faulting, middle, middle, end, .seen = PART_CPU}, 1);
        double system_ns = (double)(end - middle);
        split_window(&track, &(Window){start, end, .is_counted = true, .cpu_ns = (double)(end - start),
                                       .system_ns = system_ns, .faults = system_ns / US});
        computed_ns += (double)(middle - start);
        spilt_ns += piece_at(&track, pieces->len - 2)->parts.ns[PART_FAULTS];
        start = end;
    }
    ck_assert_double_lt(spilt_ns, computed_ns / 4);
}
END_TEST

/* One place always has faults, of 1 µs each. The other computes for 1 ms, and once has 30 ms of them too. */
START_TEST(a_stall_keeps_its_page_faults_beside_a_place_that_has_many)
{
    Node node = {0};
    Place stalling = {.node = &node, .tally = {.ended = 200, .ended_ns = 200.0 * MS}};
    Place faulting = {.node = &node};
    Watch watch = {0};
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    Track track = {&watch, .pieces = pieces};
    for (uint64_t i = 0, start = MS; i <= 200; i++) {
        uint64_t stall = i == 200 ? 30 * MS : 0, middle = start + MS + stall,
                 end = middle + (11 + i % 7) * MS;
        g_array_append_vals(pieces, &(Piece){&stalling, start, start, middle, .seen = PART_CPU}, 1);
        g_array_append_vals(pieces, &(Piece){&faulting, middle, middle, end, .seen = PART_CPU}, 1);
        double system_ns = (double)(end - middle + stall);
        split_window(&track, &(Window){start, end, .is_counted = true, .cpu_ns = (double)(end - start),
                                       .system_ns = system_ns, .faults = system_ns / US});
        start = end;
    }
    ck_assert_double_gt(piece_at(&track, pieces->len - 2)->parts.ns[PART_FAULTS] / MS, 25);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_stall_keeps_its_page_faults_beside_a_place_that_has_many);
    tcase_add_test(tests, cheap_page_faults_mostly_stay_with_their_place);
    tcase_add_loop_test(tests, page_faults_get_the_system_time_that_they_can_explain, 0,
                        G_N_ELEMENTS(windows));
}
