/* Calls that are slower than their stage's others, and calls that could be one. */
#include <math.h>

#include "report/purpose.h"
#include "sections/advice/rules.h"
#include "sections/compile/advice.h"
#include "sections/cuda/cuda.h"
#include "sections/slow_call.h"

enum { LEAST_CALLS = 3, LEAST_ITEMS = 8 };

static const Stage *parent_of(const Report *report, const Stage *stage)
{
    return stage->parent == NO_STAGE ? NULL : report_stage(report, (unsigned)stage->parent);
}

/* An engine's or a library's function serves every layer and size, so its calls are meant to differ. */
static bool is_from_preset(const Report *report, const Stage *stage)
{
    FOR_EACH (const Hook, hook, report->hooks)
        if (hook->preset && g_strcmp0(hook->label, stage->label) == 0 &&
            g_strcmp0(hook->method, "python") != 0)
            return true;
    return false;
}

static double calls_per_pass(const Report *report, const Stage *stage)
{
    const Stage *parent = parent_of(report, stage);
    return parent ? (double)stage->calls / fmax((double)parent->calls + (double)parent->unfinished, 1) : 0;
}

static bool saw_first_calls(const Report *report)
{
    for (unsigned i = 0; i < report_process_count(report); i++)
        if (number_in(report_process(report, i)->extra, "reset_ms") > 0 ||
            number_in(report_process(report, i)->extra, "paused_ms") > 0)
            return false;
    return !report->warmup;
}

/* The slowest call but for each process's first. */
static double slowest_later_ms(const Stage *stage)
{
    double calls = (double)stage->histogram.count, firsts = stage->parts ? stage->parts->len : 1;
    if (stage->lacks_buckets)
        return stage->median_ms;
    return calls > firsts ? histogram_quantile(&stage->histogram, (calls - 1 - firsts) / (calls - 1)) / 1e6
                          : NAN;
}

static bool is_worth_telling(const Stage *stage, double ms, double usual_ms)
{
    return ms >= 2 * usual_ms && ms - usual_ms >= 1 &&
           (ms - usual_ms >= stage->total_ms / 100 || ms >= 10 * usual_ms);
}

static bool starts_cold(const Report *report, const Stage *stage)
{
    return stage->first_ms >= stage->max_ms * 0.9999 &&
           is_worth_telling(stage, stage->first_ms, slowest_later_ms(stage)) && saw_first_calls(report) &&
           !is_from_preset(report, stage);
}

static Cause cause_of_delay(const SlowCall *call)
{
    return slow_call_has_cause(call) ? cause_named(call->cause) : CAUSE_UNKNOWN;
}

/* A request or a step then takes as long as its size demands, and is judged by that. */
static bool has_engine(const Report *report)
{
    return first_row(report_section(report, "requests"), "steps");
}

static const SlowCall *tail_of(const Report *report, const Stage *stage)
{
    const SlowCall *call = stage->depth ? NULL : slowest_call_of(report, stage);
    if (!call || !is_worth_telling(stage, call->ms, call->usual_ms))
        return NULL;
    Cause cause = cause_of_delay(call);
    if (cause == CAUSE_PEER && report_section(report, "requests"))
        return NULL; /* its request says what it waited for */
    if (has_engine(report) && cause != CAUSE_GC && cause != CAUSE_COMPILE)
        return NULL;
    if (cause == CAUSE_COMPUTING || cause == CAUSE_UNKNOWN || cause == CAUSE_GPU)
        return (call->children->len || call->meanwhile->len) && !is_from_preset(report, stage) ? call : NULL;
    return call;
}

static bool is_uneven(const Report *report, const Stage *stage)
{
    return stage->p95_ms >= 2 * stage->median_ms &&
           stage->p95_ms - stage->median_ms >= fmax(0.05, 4 * report->overhead_ms_per_stage);
}

/* Only the outermost timed stage speaks: its children's slow calls are its own, or differ by design. A wait
 * for work is as long as no work comes. */
bool has_slow_calls(const Report *report, const Stage *stage)
{
    if (stage->calls < LEAST_CALLS || stage->pct_of_total < 5 || stage->idle_ms > stage->total_ms / 2 ||
        stage->metering_ms >= (stage->max_ms - stage->median_ms) / 2 || stage_is_driver_call(stage))
        return false;
    for (const Stage *above = stage; (above = parent_of(report, above));)
        if (above->calls >= LEAST_CALLS || stage_is(above, "module"))
            return false;
    return !compiles_stalled_again(report, stage->label) &&
           (starts_cold(report, stage) || tail_of(report, stage) ||
            (is_uneven(report, stage) && !is_from_preset(report, stage) && !has_engine(report)));
}

/* The deepest stage that runs once a call and has half of the unevenness. */
static const Stage *source_of_unevenness(const Report *report, const Stage *stage)
{
    const Stage *source = stage, *end = report_stage(report, 0) + report->stages->len;
    for (const Stage *next = stage + 1; next < end && next->depth > stage->depth; next++)
        if (parent_of(report, next) == source && next->calls <= source->calls &&
            next->p95_ms - next->median_ms >= (stage->p95_ms - stage->median_ms) / 2)
            source = next;
    return source;
}

static const Stage *stage_at(const Report *report, const char *path)
{
    FOR_EACH (const Stage, stage, report->stages)
        if (g_strcmp0(stage->path, path) == 0)
            return stage;
    return NULL;
}

static char *remedy_for_call(const Report *report, const SlowCall *call)
{
    Cause cause = cause_of_delay(call);
    if (cause == CAUSE_COMPUTING || cause == CAUSE_UNKNOWN)
        return g_strdup(" To shorten the tail, start there.");
    g_autofree char *remedy = remedy_for_cause(report, stage_at(report, call->where), cause);
    FOR_EACH_POINTER (const char, said, report->suggestions)
        if (g_str_has_suffix(said, remedy))
            return g_strdup("");
    return g_strconcat(" ", remedy, NULL);
}

void advise_on_slow_calls(Report *report, const Stage *stage)
{
    const char *name = report_stage_name(report, stage);
    const SlowCall *call = tail_of(report, stage);
    if (starts_cold(report, stage)) {
        advise(report,
               "%s has a cold start: its first call took %s, against a median of %s. Warm it up before "
               "serving, and leave that out of the profile with %s.",
               name, TIME(stage->first_ms), TIME(stage->median_ms),
               report->is_marked_by_hand ? "warmup= or reset()" : "MIP_WARMUP");
    } else if (call) {
        g_autofree char *cause = slow_call_cause(call), *remedy = remedy_for_call(report, call);
        advise(report, "The slowest call of %s (number %s) took %s, against a usual %s: %s.%s", name,
               COUNT(call->call), TIME(call->ms), TIME(call->usual_ms), cause, remedy);
    } else {
        const Stage *source = source_of_unevenness(report, stage);
        advise(report, "%s is uneven: its p95 is %s against a median of %s, over %s call%s%s%s.", name,
               TIME(stage->p95_ms), TIME(stage->median_ms), CALLS(stage->calls),
               source == stage ? "" : ". Most of the difference is in ",
               source == stage ? "" : report_stage_name(report, source));
    }
}

static bool waits_for_io(const Stage *stage)
{
    return stage->causes.ms[CAUSE_IO] > stage->total_ms / 2;
}

/* A model's layers and a generator's steps each need the one before, so it takes a sign that the calls are
 * for items: they wait for I/O, or prepare or finish data outside any model. */
bool is_called_per_item(const Report *report, const Stage *stage)
{
    if (calls_per_pass(report, stage) < LEAST_ITEMS || stage->pct_of_total < 10 ||
        stage_is_driver_call(stage))
        return false;
    if (waits_for_io(stage))
        return true;
    for (const Stage *above = stage; above; above = parent_of(report, above))
        if (stage_is(above, "module") || stage_purpose(above->label) == PURPOSE_MODEL)
            return false;
    Purpose purpose = stage_purpose(stage->label);
    return (purpose == PURPOSE_PREPARING || purpose == PURPOSE_FINISHING) && stage->mean_ms < 5 &&
           !is_from_preset(report, stage);
}

void advise_batching(Report *report, const Stage *stage)
{
    advise(report,
           "%s runs %s times in each call of %s, at %s a call (%s of the run). If those calls are "
           "independent, batch them into fewer, larger ones.",
           report_stage_name(report, stage), COUNT(calls_per_pass(report, stage)),
           parent_of(report, stage)->label, TIME(stage->mean_ms), units_percent(stage->pct_of_total).text);
}
