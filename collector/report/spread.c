#include "report/spread.h"

#include <math.h>

#include "report/purpose.h"

static const double LEAST_RATIO = 1.2, LEAST_SHARE = 0.05;

typedef enum { MEASURE_TOTAL, MEASURE_SELF, MEASURE_AWAKE } Measure;

typedef struct {
    double ms;
    const StagePart *part;
} Sample;

DEFINE_ORDER(compare_samples, Sample, COMPARE(a->ms, b->ms))

/* Fastest first. */
static GArray *samples_of(const Stage *stage, Measure measure)
{
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(Sample));
    for (unsigned i = 0; stage->parts && i < stage->parts->len; i++) {
        const StagePart *part = &g_array_index(stage->parts, StagePart, i);
        const double ms[] = {part->total_ms, part->self_ms, fmax(part->self_ms - part->waiting_ms, 0)};
        if (part->calls)
            g_array_append_vals(samples, &(Sample){ms[measure] / (double)part->calls, part}, 1);
    }
    g_array_sort(samples, compare_samples);
    return samples;
}

static double median_of_first(const GArray *samples, unsigned count)
{
    return (g_array_index(samples, Sample, (count - 1) / 2).ms +
            g_array_index(samples, Sample, count / 2).ms) /
           2;
}

static const ProcessInfo *process_of(const Report *report, const Sample *sample)
{
    return &g_array_index(report->processes, ProcessInfo, sample->part->process);
}

bool stage_spread(const Report *report, const Stage *stage, Spread *spread)
{
    g_autoptr(GArray) samples = samples_of(stage, MEASURE_TOTAL);
    if (samples->len < 2)
        return false;
    const Sample *last = &g_array_index(samples, Sample, samples->len - 1);
    uint64_t processes = 0;
    for (unsigned i = 0; i < samples->len; i++)
        processes += process_of(report, &g_array_index(samples, Sample, i))->count;
    *spread = (Spread){processes, g_array_index(samples, Sample, 0).ms,
                       median_of_first(samples, samples->len), last->ms, process_of(report, last)};
    return true;
}

/* An engine and its worker may have a stage in common, but do not do the same work. */
static bool has_peers(const Report *report, int process)
{
    double shared_ms = 0, own_ms = 0;
    FOR_EACH (const Stage, stage, report->stages) {
        if (stage->depth || !stage->parts)
            continue;
        FOR_EACH (const StagePart, part, stage->parts)
            if (part->process == process)
                *(stage->parts->len > 1 ? &shared_ms : &own_ms) += part->total_ms;
    }
    return shared_ms >= own_ms;
}

static void consider(const Report *report, const Stage *stage, Measure measure, Straggler *best)
{
    g_autoptr(GArray) samples = samples_of(stage, measure);
    if (samples->len < 2)
        return;
    const Sample *last = &g_array_index(samples, Sample, samples->len - 1);
    if (process_of(report, last)->count > 1)
        return;
    double others = median_of_first(samples, samples->len - 1);
    double lost = (last->ms - others) * (double)last->part->calls;
    if (last->ms >= LEAST_RATIO * others && lost >= LEAST_SHARE * report->total_ms / samples->len &&
        lost > best->lost_ms && has_peers(report, last->part->process))
        *best =
            (Straggler){process_of(report, last), stage, last->ms, others, lost, measure == MEASURE_AWAKE};
}

/* Ranks that meet in every step all take as long as the slowest, and the fast ones spend the difference
 * waiting. So totals say nothing: look for more work, or for a longer stay in a stage that cannot be
 * hiding a collective beside its children. */
bool find_straggler(const Report *report, Straggler *straggler)
{
    Straggler working = {0}, staying = {0};
    int waits_below = G_MAXINT;
    for (unsigned i = 0; report->processes->len && i < report->stages->len; i++) {
        const Stage *stage = report_stage(report, i);
        if (stage->depth > waits_below)
            continue;
        waits_below = stage_purpose(stage->label) == PURPOSE_COLLECTIVE ? stage->depth : G_MAXINT;
        if (waits_below != G_MAXINT)
            continue;
        consider(report, stage, MEASURE_AWAKE, &working);
        if (report_stage_is_leaf(report, i))
            consider(report, stage, MEASURE_SELF, &staying);
    }
    /* Sleep is sampled, so a small gap in time awake does not outweigh a large one in time spent. */
    *straggler = working.lost_ms >= staying.lost_ms / 2 ? working : staying;
    if (staying.process == straggler->process && staying.stage == straggler->stage)
        *straggler = staying;
    return straggler->process != NULL;
}
