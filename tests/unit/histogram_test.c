#include <glib.h>
#include <math.h>
#include <stdlib.h>

#include "report/histogram.h"
#include "unit.h"

enum { SAMPLES = 5000 };

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Round `_i` draws from 1 ns up to 2^(4 * _i) ns: the last ones reach days. */
START_TEST(percentiles_are_within_one_percent_of_exact)
{
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    uint64_t values[SAMPLES];
    Histogram histogram = {0};
    for (int i = 0; i < SAMPLES; i++) {
        values[i] = (uint64_t)exp2(g_rand_double_range(random, 0, 4 * _i));
        histogram_add(&histogram, values[i]);
    }
    qsort(values, SAMPLES, sizeof *values, compare);
    for (int percent = 0; percent < 100; percent++) {
        double position = percent / 100.0 * (SAMPLES - 1);
        int rank = (int)position;
        double exact = (double)values[rank] + (position - rank) * (double)(values[rank + 1] - values[rank]);
        ck_assert_double_eq_tol(histogram_quantile(&histogram, percent / 100.0), exact, exact / 100);
    }
    ck_assert_double_eq(histogram_quantile(&histogram, 1), (double)values[SAMPLES - 1]);
    histogram_clear(&histogram);
}
END_TEST

START_TEST(merging_equals_recording_everything_in_one)
{
    Histogram parts[2] = {{0}}, whole = {0};
    for (uint64_t ns = 1; ns < 1000000000; ns += ns / 7 + 1) {
        histogram_add(&parts[ns < 5000], ns);
        histogram_add(&whole, ns);
    }
    histogram_merge(&parts[0], &parts[1]);
    ck_assert(parts[0].count == whole.count && parts[0].min == whole.min && parts[0].max == whole.max);
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        uint64_t merged, expected;
        ck_assert_uint_eq(histogram_next(&parts[0], bucket, &merged),
                          histogram_next(&whole, bucket, &expected));
        ck_assert_uint_eq(merged, expected);
    }
    histogram_clear(&parts[0]);
    histogram_clear(&parts[1]);
    histogram_clear(&whole);
}
END_TEST

START_TEST(buckets_cover_every_value_without_a_gap)
{
    for (unsigned bucket = 1; bucket < HISTOGRAM_BUCKETS; bucket++) {
        ck_assert_uint_eq(histogram_bucket(histogram_bucket_floor(bucket)), bucket);
        ck_assert_uint_eq(histogram_bucket(histogram_bucket_floor(bucket) - 1), bucket - 1);
    }
    ck_assert_uint_eq(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, percentiles_are_within_one_percent_of_exact, 1, 13);
    tcase_add_test(tests, merging_equals_recording_everything_in_one);
    tcase_add_test(tests, buckets_cover_every_value_without_a_gap);
}
