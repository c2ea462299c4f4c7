/* Stages that are called so often that timing them costs the program, or the recording. */
#include <math.h>

#include "plan/symbol_name.h"
#include "sections/advice/rules.h"

enum { ENTRIES_NAMED = 8, STAGES_NAMED = 3 };
static const double MOST_SHARE = 0.05, LEAST_MS = 1;

/* Adds what keeps the functions with that label from being hooked. A mark has no such entry. */
static void add_exclusions(const Report *report, const char *label, GPtrArray *entries)
{
    FOR_EACH (const Hook, hook, report->hooks) {
        if (!hook->calls || !hook->symbol || g_strcmp0(hook->label, label) != 0)
            continue;
        bool is_python = g_str_has_prefix(hook->pattern, "py:");
        g_autofree char *name = is_python ? g_strdup(hook->symbol) : symbol_plain_name(hook->symbol);
        g_autofree char *entry = is_python && hook->module ? g_strdup_printf("!py:%s@%s", name, hook->module)
                                                           : g_strconcat("!", name, NULL);
        if (entries->len < ENTRIES_NAMED &&
            !g_ptr_array_find_with_equal_func(entries, entry, g_str_equal, NULL))
            g_ptr_array_add(entries, g_steal_pointer(&entry));
    }
}

static char *how_to_leave_out(GPtrArray *entries, const char *what)
{
    if (!entries->len)
        return g_strdup_printf("Mark the loop around %s instead.", what);
    g_ptr_array_add(entries, NULL);
    g_autofree char *list = g_strjoinv(",", (char **)entries->pdata), *quoted = g_shell_quote(list);
    return g_strdup_printf("To leave %s out, add %s to MIP_STAGES.", what, quoted);
}

/* What calls from outside any stage are weighed against: the CPU time from the first call to the last, and
 * no more than one thread of each process can have had. */
static double recorded_ms(const Report *report)
{
    double ms = 0;
    for (unsigned i = 0; i < report_process_count(report); i++) {
        const ProcessInfo *process = report_process(report, i);
        ms += (process->wall_ms - fmax(number_in(process->extra, "reset_ms"), 0) -
               fmax(number_in(process->extra, "paused_ms"), 0)) *
              (double)process->count;
    }
    return report->cpu_ms > 0 ? fmin(ms, report->cpu_ms) : ms;
}

/* The stages beneath one top-level stage, or all of them; and the time of the threads that called them. */
typedef struct {
    GPtrArray *stages;
    double calls, ms;
} Crowd;

DEFINE_POINTER_ORDER(most_calls_first, Stage, COMPARE(b->calls, a->calls))

static bool is_named(const GPtrArray *labels, const Stage *stage)
{
    return g_ptr_array_find_with_equal_func((GPtrArray *)labels, stage->label, g_str_equal, NULL);
}

static void advise_on_crowd(Report *report, const Crowd *crowd)
{
    double floor_ms = report->overhead_ms_per_stage, cost_ms = crowd->calls * floor_ms, left_ms = cost_ms;
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(g_free), labels = g_ptr_array_new();
    g_autoptr(GString) names = g_string_new(NULL);
    g_ptr_array_sort(crowd->stages, most_calls_first);
    FOR_EACH_POINTER (const Stage, stage, crowd->stages) {
        if (!is_named(labels, stage)) {
            if (labels->len == STAGES_NAMED || left_ms <= MOST_SHARE / 2 * crowd->ms)
                continue;
            g_string_append_printf(names, "%s%s", labels->len ? ", " : "", stage->label);
            g_ptr_array_add(labels, stage->label);
            add_exclusions(report, stage->label, entries);
        }
        left_ms -= (double)stage->calls * floor_ms;
    }
    g_autofree char *remedy = how_to_leave_out(entries, labels->len > 1 ? "them" : "it");
    advise(report, "Timing overhead is about %s of a thread's time (%s), with %s calls of %s at %s each. %s",
           SHARE_OF(cost_ms, crowd->ms), TIME(cost_ms), COUNT((cost_ms - left_ms) / floor_ms), names->str,
           TIME(floor_ms), remedy);
}

static void keep_worse(const Report *report, Crowd *worst, Crowd crowd)
{
    double cost_ms = crowd.calls * report->overhead_ms_per_stage;
    bool is_worse = cost_ms >= LEAST_MS && cost_ms > MOST_SHARE * crowd.ms && crowd.calls > worst->calls;
    GPtrArray *spare = is_worse ? worst->stages : crowd.stages;
    *worst = is_worse ? crowd : *worst;
    g_clear_pointer(&spare, g_ptr_array_unref);
}

void advise_on_hot_hooks(Report *report)
{
    Crowd worst = {0}, all = {g_ptr_array_new(), 0, report->total_ms};
    for (unsigned i = 0; i < report->stages->len;) {
        const Stage *top = report_stage(report, i);
        Crowd inside = {g_ptr_array_new(), 0, stage_inside_ms(top)};
        do {
            Stage *stage = report_stage(report, i);
            g_ptr_array_add(all.stages, stage);
            all.calls += (double)stage->calls;
            /* A crowded machine makes a thread's time longer, but not its hooks cheaper. */
            all.ms -= causes_without_core(&stage->causes);
            inside.ms -= causes_without_core(&stage->causes);
            if (stage != top) {
                g_ptr_array_add(inside.stages, stage);
                inside.calls += (double)stage->calls;
            }
        } while (++i < report->stages->len && report_stage(report, i)->depth);
        inside.ms = fmax(inside.ms, inside.calls * report->overhead_ms_per_stage);
        keep_worse(report, &worst, inside);
    }
    all.ms = fmax(all.ms, recorded_ms(report));
    if (worst.stages)
        g_ptr_array_unref(all.stages);
    else
        keep_worse(report, &worst, all);
    g_autoptr(GPtrArray) stages = worst.stages;
    if (stages)
        advise_on_crowd(report, &worst);
}

void advise_on_dropped_calls(Report *report)
{
    if (!report->dropped_calls)
        return;
    const Stage *busiest = NULL;
    FOR_EACH (const Stage, stage, report->stages)
        if (!busiest || stage->calls + stage->worker_calls > busiest->calls + busiest->worker_calls)
            busiest = stage;
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(g_free);
    const char *label = busiest ? busiest->label : "";
    add_exclusions(report, label, entries);
    /* A limit that was met says itself what it cost. */
    g_autofree char *remedy = report->limits->len ? g_strdup("See the limits that the recording met.")
                              : entries->len      ? how_to_leave_out(entries, label)
                                                  : g_strdup("Time fewer small steps, or raise MIP_BUFFER.");
    advise(report,
           "%s call%s dropped, against %s recorded, so counts are low and parents' self time is high. %s",
           COUNT(report->dropped_calls), report->dropped_calls == 1 ? " was" : "s were",
           COUNT(report->stage_calls), remedy);
}
