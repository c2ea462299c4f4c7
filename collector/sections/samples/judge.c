/* The verdict, where it is about code that no stage covers. */
#include "report/verdict.h"
#include "sections/samples/places.h"
#include "sections/samples/samples.h"

/* Of the time of the threads that wanted the GIL, the share from which their wait for it is the answer. */
#define STARVED 0.25
#define WORTH_NAMING 0.1 /* of all the time */
#define HOLDS_LOOP 0.25  /* likewise */

static double holding_ms(const Report *report, const SampledPlace *holder)
{
    double ms = 0;
    for (const cJSON *row = first_row(report_section(report, "samples"), "places"); row; row = row->next)
        if (g_strcmp0(text_in(row, "function"), holder->function) == 0 &&
            cause_named(text_in(row, "cause")) != CAUSE_GIL)
            ms += or_zero(row, "ms");
    return ms;
}

/* A thread that does nothing else serves no request. */
static bool is_background(const Report *report, const SampledPlace *holder)
{
    const cJSON *samples = report_section(report, "samples");
    double others_ms = 0;
    for (const cJSON *row = first_row(samples, "places"); row; row = row->next)
        if (g_strcmp0(text_in(row, "thread"), holder->thread) == 0 &&
            g_strcmp0(text_in(row, "function"), holder->function) != 0)
            others_ms += or_zero(row, "ms");
    for (const cJSON *row = first_row(samples, "threads"); row; row = row->next)
        if (g_strcmp0(text_in(row, "name"), holder->thread) == 0)
            others_ms += or_zero(row, "idle_ms");
    return others_ms < LEAST_SHARE * holding_ms(report, holder);
}

/* A request's own long call also keeps a timer waiting now and then, and a collection holds the GIL too.
 * Those are then the things to mend. */
static bool starves_others(const Report *report, const SampledPlace *holder, double gil_ms, double whole_ms)
{
    if (!holder->where || cause_named(holder->cause) == CAUSE_GC)
        return false;
    double held_ms = holding_ms(report, holder);
    return gil_ms > STARVED * (whole_ms - held_ms) && gil_ms > WORTH_NAMING * whole_ms &&
           (gil_ms > held_ms / 2 || is_background(report, holder));
}

/* Where cores are short, so is the holder's, and freeing the GIL would only move the wait. And as with
 * stages, another function's wait may be more than all that the holder answers for. */
static bool outweighs_gil(const Report *report, const SampledPlace *place, const SampledPlace *holder)
{
    const double *ms = report->outside.ms;
    Cause cause = cause_named(place->cause);
    if (cause == CAUSE_CORE || cause == CAUSE_THROTTLED)
        return causes_without_core(&report->outside) > ms[CAUSE_GIL];
    return cause != CAUSE_COMPUTING && place->ms > ms[CAUSE_GIL] + holding_ms(report, holder);
}

static void judge_idleness(Report *report, double least_ms)
{
    double idle_ms = 0;
    for (const cJSON *row = first_row(report_section(report, "samples"), "threads"); row; row = row->next)
        idle_ms += or_zero(row, "idle_ms");
    if (idle_ms >= least_ms)
        verdict_set(
            report, NULL, NO_STAGE, CAUSE_UNKNOWN, 0,
            "No stage was recorded, and samples found the program idle: its threads waited for work.");
}

static void judge_samples_alone(Report *report)
{
    SampledPlace place = samples_place(report, "", NULL), holder = samples_gil_holder(report);
    double least_ms = FEWEST_SAMPLES * 1000 / number_in(report_section(report, "samples"), "rate");
    if (!(place.whole_ms >= least_ms)) {
        judge_idleness(report, least_ms);
        return;
    }
    for (Cause cause = 0; cause < CAUSES; cause++)
        report->outside.ms[cause] = samples_place(report, "", cause_names[cause].key).whole_ms;
    report->judged_ms = causes_total(&report->outside);
    double gil_ms = report->outside.ms[CAUSE_GIL];
    if (starves_others(report, &holder, gil_ms, place.whole_ms) && !outweighs_gil(report, &place, &holder))
        verdict_set(report, holder.where, NO_STAGE, CAUSE_GIL, gil_ms / place.whole_ms,
                    "Bottleneck: %s, which holds the GIL%s%s. Other threads spent %s waiting for the GIL (%s "
                    "of the time).",
                    holder.where, holder.thread ? " in thread " : "", holder.thread ?: "",
                    units_time(gil_ms).text, units_percent(100 * gil_ms / place.whole_ms).text);
    else
        verdict_set_outside(report, place.where ?: "native code", cause_named(place.cause), place.ms,
                            place.whole_ms);
}

/* Samples cannot tell these from computing. */
static Cause as_sampled(Cause cause)
{
    return cause == CAUSE_CORE || cause == CAUSE_THROTTLED || cause == CAUSE_FAULTS ? CAUSE_COMPUTING : cause;
}

static void name_what_is_outside(Report *report)
{
    Cause cause = report->verdict.cause;
    SampledPlace place =
        samples_place(report, "", cause == CAUSE_UNKNOWN ? NULL : cause_names[as_sampled(cause)].key);
    if (place.where)
        verdict_set_outside(report, place.where, cause == CAUSE_UNKNOWN ? cause_named(place.cause) : cause,
                            report->outside.ms[cause] * place.ms / place.whole_ms, report->judged_ms);
}

/* OpenBLAS's idle workers spin for a while after each call, and only a stack tells that from work. */
static void leave_out_idle_workers(Report *report)
{
    for (const cJSON *stage = first_row(report_section(report, "samples"), "stages"); stage;
         stage = stage->next) {
        double spinning_ms = 0, *outside_ms = &report->outside.ms[CAUSE_COMPUTING];
        for (const cJSON *row = first_row(stage, "functions"); row; row = row->next)
            if (g_strcmp0(text_in(row, "name"), "blas_thread_server") == 0 ||
                g_strcmp0(text_in(row, "via"), "blas_thread_server") == 0)
                spinning_ms += or_zero(row, "computing_ms");
        if (spinning_ms > 0 && g_strcmp0(text_in(stage, "path"), "") == 0) {
            *outside_ms = CLAMP(or_zero(stage, "computing_ms") - spinning_ms, 0, *outside_ms);
            verdict_derive(report);
        }
    }
}

void samples_judge(Report *report)
{
    const Verdict *verdict = &report->verdict;
    if (!report->stages->len) {
        judge_samples_alone(report);
        return;
    }
    leave_out_idle_workers(report);
    if (verdict->stage == NO_STAGE && verdict->where)
        name_what_is_outside(report);
    SampledPlace holder = samples_gil_holder(report);
    bool is_named = verdict->stage != NO_STAGE && report_stage(report, (unsigned)verdict->stage)->waits_for;
    if (verdict->cause == CAUSE_GIL && holder.where && !is_named)
        verdict_set(report, verdict->where, verdict->stage, CAUSE_GIL, verdict->share,
                    "%s The GIL was held by %s%s%s.", verdict->sentence, holder.where,
                    holder.thread ? ", in thread " : "", holder.thread ?: "");
}

/* Where there are stages, what they hold up is measured. */
void samples_advise(Report *report)
{
    SampledPlace place = samples_place(report, "", NULL);
    if (!report->stages->len && report->verdict.where && place.loop_ms > HOLDS_LOOP * place.whole_ms)
        advise(report,
               "%s runs on the event loop, which served nothing else for those %s. If requests overlap, move "
               "the call off the loop, with asyncio.to_thread or a handler that is a plain def.",
               place.where, units_time(place.loop_ms).text);
}
