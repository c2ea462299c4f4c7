/* The parts on stages: the tree, the spread over processes, the slowest calls and the histograms. */
#include <string.h>

#include "report/layers.h"
#include "report/spread.h"
#include "sections/parts.h"
#include "sections/slow_call.h"
#include "sections/totals.h"

enum { SUMMARY_STAGES = 40, SUMMARY_CALLS_PER_STAGE = 3, CHARTED_STAGES = 200, CHARTED_CALLS = 5 };

static const Column stage_columns[] = {
    {"label", "Stage", COLUMN_TEXT, 0},
    {"calls", "Calls", COLUMN_COUNT, 0},
    {"total_ms", "Total", COLUMN_MS, 0},
    {"self_ms", "Self", COLUMN_MS, 0},
    {"pct_of_total", "Of run", COLUMN_SHARE, 0},
    {"timed_since_ms", "Since", COLUMN_MS, COLUMN_RARE},
    {"why", "Why", COLUMN_TEXT, COLUMN_RARE},
    {"errors", "Errors", COLUMN_COUNT, COLUMN_RARE},
    {"gpu_ms", "GPU", COLUMN_MS, COLUMN_RARE},
    {"median_ms", "Median", COLUMN_MS, COLUMN_OPTIONAL},
    {"p95_ms", "p95", COLUMN_MS, COLUMN_OPTIONAL},
    {"waiting_ms", "Asleep", COLUMN_MS, COLUMN_RARE},
    {"unfinished", "Open", COLUMN_COUNT, COLUMN_RARE},
    {"p99_ms", "p99", COLUMN_MS, COLUMN_OPTIONAL},
    {"worker_ms", "Workers", COLUMN_MS, COLUMN_RARE},
    {"path", "Path", COLUMN_TEXT, COLUMN_HIDDEN},
    {"parent", "Parent", COLUMN_TEXT, COLUMN_HIDDEN},
    {"depth", "Depth", COLUMN_ID, COLUMN_HIDDEN},
    {"mean_ms", "Mean", COLUMN_MS, COLUMN_HIDDEN},
    {"min_ms", "Min", COLUMN_MS, COLUMN_HIDDEN},
    {"max_ms", "Max", COLUMN_MS, COLUMN_HIDDEN},
    {"first_ms", "First", COLUMN_MS, COLUMN_HIDDEN},
    {"elapsed_ms", "Elapsed", COLUMN_MS, COLUMN_HIDDEN},
    {"share", "Of level", COLUMN_SHARE, COLUMN_HIDDEN},
    {"self_pct_of_total", "Self of run", COLUMN_SHARE, COLUMN_HIDDEN},
    {"blocked_ms", "Blocked", COLUMN_MS, COLUMN_HIDDEN},
    {"elsewhere_ms", "Elsewhere", COLUMN_MS, COLUMN_HIDDEN},
    {"idle_ms", "Idle", COLUMN_MS, COLUMN_HIDDEN},
    {"suspended_ms", "Suspended", COLUMN_MS, COLUMN_HIDDEN},
    {"metering_ms", "Metering", COLUMN_MS, COLUMN_HIDDEN},
    {"unfinished_ms", "Open for", COLUMN_MS, COLUMN_HIDDEN},
    {"worker_calls", "Worker calls", COLUMN_COUNT, COLUMN_HIDDEN},
    {"recursive_calls", "Recursive", COLUMN_COUNT, COLUMN_HIDDEN},
    {"waiting_samples", "Samples", COLUMN_COUNT, COLUMN_HIDDEN},
    {"gpu_error_ms", "GPU error", COLUMN_MS, COLUMN_HIDDEN},
    {"awaited_ms", "Awaited", COLUMN_MS, COLUMN_HIDDEN},
    {"passed_on_ms", "Passed on", COLUMN_MS, COLUMN_HIDDEN},
    {"untimed_ms", "Untimed", COLUMN_MS, COLUMN_HIDDEN},
    {"inside_ms", "Inside", COLUMN_MS, COLUMN_HIDDEN | COLUMN_WEIGHT},
    {"idle_ms", "Idle", COLUMN_MS, COLUMN_HIDDEN},
    {"waits_for", "Waits for", COLUMN_TEXT, COLUMN_HIDDEN},
    {"kind", "Kind", COLUMN_TEXT, COLUMN_HIDDEN},
    {0},
};

Row *table_add_record(Table *table, const Field *fields, const void *record)
{
    Cell *cells = g_newa(Cell, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++) {
        const Field *field = fields_find(fields, fields, table->columns[i].key);
        cells[i] = !field                      ? cell_null()
                   : field->type == FIELD_TEXT ? cell_text(FIELD_AT(char *, record, field))
                                               : cell_number(field_number(field, record));
    }
    return table_add_cells(table, cells, table->column_count);
}

static Row *add_stage_row(Table *table, const Report *report, const Stage *stage)
{
    static const char *const per_call[] = {"median_ms", "p95_ms", "p99_ms",  "mean_ms",
                                           "min_ms",    "max_ms", "first_ms"};
    Row *row = table_add_record(table, stage_fields, stage);
    table_set(table, "parent", cell_text(report_path(report, stage->parent)));
    table_set(table, "inside_ms", cell_number(stage_inside_ms(stage)));
    table_set_causes(table, &stage->causes);
    /* A stage without a finished call has no percentiles; zero would claim that it is fast. */
    for (size_t i = 0; !stage_timed_calls(stage) && i < G_N_ELEMENTS(per_call); i++)
        table_set(table, per_call[i], cell_null());
    return row;
}

/* Says why the largest self time is not the bottleneck, and when totals exceed the time that passed. */
static void explain_threads(Document *document, const Report *report)
{
    const Stage *largest = NULL, *overlapped = NULL;
    FOR_EACH (const Stage, stage, report->stages) {
        if (!largest || stage->self_ms > largest->self_ms)
            largest = stage;
        if (stage->elapsed_ms > 0 && stage->total_ms - stage->suspended_ms > 1.1 * stage->elapsed_ms &&
            stage->pct_of_total >= 5 && (!overlapped || stage->total_ms > overlapped->total_ms))
            overlapped = stage;
    }
    if (largest && largest->blocked_ms > 0 && largest - report_stage(report, 0) != report->bottleneck)
        document_note(document,
                      "%s is not the bottleneck: for %s of its %s it waited while another thread worked.",
                      report_stage_name(report, largest), units_time(largest->blocked_ms).text,
                      units_time(largest->self_ms).text);
    if (overlapped)
        document_note(document, "Totals add up over threads: the %s of %s took %s on the clock.",
                      units_time(overlapped->total_ms).text, report_stage_name(report, overlapped),
                      units_time(overlapped->elapsed_ms).text);
}

void part_stages(Document *document, const Report *report, unsigned show)
{
    if (show & SHOW_CHARTS && report->stages->len)
        document_heading(document, "Where the time went");
    Table *table = document_table(document, "stages", stage_columns);
    table_add_cause_columns(table);
    table->limit = show & SHOW_TREE ? 0 : SUMMARY_STAGES;
    g_autoptr(Report) folded = show & SHOW_FOLDED ? report_fold_layers(report) : NULL;
    const Report *shown = folded ?: report;
    for (unsigned i = 0; i < shown->stages->len; i++) {
        const Stage *stage = report_stage(shown, i);
        *add_stage_row(table, shown, stage) =
            (Row){stage->depth, (int)i == shown->bottleneck ? TONE_STRONG : TONE_PLAIN};
    }
    if (folded)
        document_note(document, "Layers that repeat are added up in one row; --tree shows each.");
    if (show & SHOW_SUMMARY)
        explain_threads(document, report);
}

/* Each process's calls, and the time that it spent in stages. */
static StagePart *process_totals(const Report *report)
{
    StagePart *totals = g_new0(StagePart, report->processes->len);
    FOR_EACH (const Stage, stage, report->stages) {
        for (unsigned k = 0; stage->parts && k < stage->parts->len; k++) {
            const StagePart *part = &g_array_index(stage->parts, StagePart, k);
            totals[part->process].calls += part->calls;
            totals[part->process].total_ms += stage->depth ? 0 : part->total_ms;
        }
    }
    return totals;
}

static void add_processes(Document *document, const Report *report)
{
    static const Column columns[] = {
        {"program", "Program", COLUMN_TEXT, 0},
        {"role", "Role", COLUMN_TEXT, COLUMN_SPARSE},
        {"rank", "Rank", COLUMN_ID, COLUMN_SPARSE},
        {"pid", "Pid", COLUMN_ID, 0},
        {"count", "Count", COLUMN_COUNT, COLUMN_SPARSE},
        {"start_ms", "Start", COLUMN_MS, COLUMN_SPARSE},
        {"wall_ms", "Wall", COLUMN_MS, 0},
        {"total_ms", "In stages", COLUMN_MS, 0},
        {"ended", "Ended", COLUMN_TEXT, 0},
        {"host", "Host", COLUMN_TEXT, COLUMN_OPTIONAL},
        {"calls", "Calls", COLUMN_COUNT, COLUMN_OPTIONAL},
        {0},
    };
    Table *table = document_list(document, "Processes", "processes", columns, 8);
    g_autofree StagePart *totals = process_totals(report);
    for (unsigned i = 0; i < report->processes->len; i++) {
        const ProcessInfo *process = report_process(report, i);
        table_add_record(table, process_fields, process);
        table_set(table, "count", process->count > 1 ? cell_number(process->count) : cell_null());
        table_set(table, "total_ms", cell_number(totals[i].total_ms));
        table_set(table, "calls", cell_number(totals[i].calls));
    }
}

void part_spread(Document *document, const Report *report, G_GNUC_UNUSED unsigned show)
{
    static const Column columns[] = {
        {"path", "Stage", COLUMN_TEXT, 0},
        {"processes", "Processes", COLUMN_COUNT, COLUMN_OPTIONAL},
        {"fastest_ms", "Fastest", COLUMN_MS, 0},
        {"middle_ms", "Middle", COLUMN_MS, COLUMN_OPTIONAL},
        {"slowest_ms", "Slowest", COLUMN_MS, 0},
        {"spread_pct", "Spread", COLUMN_CHANGE, 0},
        {"slowest_process", "Slowest in", COLUMN_TEXT, 0},
        {0},
    };
    Table *table = NULL;
    FOR_EACH (const Stage, stage, report->stages) {
        Spread spread;
        if (!stage_spread(report, stage, &spread))
            continue;
        table =
            table ?: document_list(document, "Spread of the mean call over processes", "spread", columns, 20);
        g_autofree char *name = process_name(spread.slowest);
        table_add(table, cell_text(stage->path), cell_number(spread.processes), cell_number(spread.min_ms),
                  cell_number(spread.median_ms), cell_number(spread.max_ms),
                  cell_number(100 * (spread.max_ms / spread.min_ms - 1)), cell_text(name));
    }
    if (report->processes->len > 1)
        add_processes(document, report);
}

static void add_part(cJSON *parts, const char *label, double ms, double usual_ms)
{
    cJSON *part = append_row(parts);
    add_text(part, "label", label);
    add_number(part, "ms", ms);
    add_number(part, "usual_ms", usual_ms);
}

static void add_call(cJSON *calls, const SlowCall *call)
{
    cJSON *object = append_row(calls), *parts = cJSON_AddArrayToObject(object, "parts");
    add_text(object, "stage", call->stage);
    add_number(object, "call", (double)call->call);
    add_number(object, "ms", call->ms);
    add_number(object, "usual_ms", call->usual_ms);
    FOR_EACH (const SlowChild, child, call->children)
        add_part(parts, child->label, child->ms, child->usual_ms);
    add_part(parts, "(self)", call->self_ms, call->usual_self_ms);
}

DEFINE_POINTER_ORDER(most_delayed_first, SlowCall, COMPARE(b->ms - b->usual_ms, a->ms - a->usual_ms))

/* The first few of each stage, among those that were slower than usual. */
static GPtrArray *slow_calls(const Report *report, unsigned per_stage)
{
    GPtrArray *calls = g_ptr_array_new();
    for (unsigned i = 0, place = 0; i < report->slowest->len; i++) {
        SlowCall *call = &g_array_index(report->slowest, SlowCall, i);
        place = i && strcmp(call->stage, call[-1].stage) == 0 ? place + 1 : 0;
        if (place < per_stage && call->ms > 1.02 * call->usual_ms)
            g_ptr_array_add(calls, call);
    }
    g_ptr_array_sort(calls, most_delayed_first);
    return calls;
}

static void chart_slowest(Document *document, const Report *report)
{
    g_autoptr(GPtrArray) calls = slow_calls(report, CHARTED_CALLS);
    cJSON *data = cJSON_CreateArray();
    for (unsigned i = 0; i < MIN(calls->len, 4 * CHARTED_CALLS); i++)
        add_call(data, calls->pdata[i]);
    document_chart(document, "slowest", data);
}

void part_slowest(Document *document, const Report *report, unsigned show)
{
    static const Column columns[] = {
        {"stage", "Stage", COLUMN_TEXT, 0},
        {"call", "Call", COLUMN_COUNT, 0},
        {"process", "Process", COLUMN_TEXT, COLUMN_RARE},
        {"start_ms", "At", COLUMN_MS, COLUMN_OPTIONAL},
        {"thread", "Thread", COLUMN_ID, COLUMN_HIDDEN},
        {"ms", "Took", COLUMN_MS, 0},
        {"usual_ms", "Usual", COLUMN_MS, 0},
        {"why", "Why", COLUMN_PROSE, 0},
        {"callers", "Called from", COLUMN_PROSE, COLUMN_SPARSE},
        {"where", "Where", COLUMN_TEXT, COLUMN_HIDDEN},
        {"cause", "Cause", COLUMN_TEXT, COLUMN_HIDDEN},
        {0},
    };
    g_autoptr(GPtrArray) calls = slow_calls(report, show & SHOW_HOOKS ? G_MAXUINT : SUMMARY_CALLS_PER_STAGE);
    if (!calls->len)
        return;
    document_heading(document, "Slowest calls");
    if (show & SHOW_CHARTS)
        chart_slowest(document, report);
    Table *table = document_table(document, "slowest", columns);
    table->limit = 5;
    for (unsigned i = 0; i < calls->len; i++) {
        const SlowCall *call = calls->pdata[i];
        g_autofree char *why = slow_call_cause(call);
        g_autofree char *process =
            call->process < 0 ? NULL
                              : process_name(&g_array_index(report->processes, ProcessInfo, call->process));
        const char *callers = text_in(call->extra, "callers");
        if (callers && i && !(show & SHOW_HOOKS) &&
            g_strcmp0(callers, text_in(((const SlowCall *)calls->pdata[i - 1])->extra, "callers")) == 0)
            callers = "the same";
        table_add(table, cell_text(call->stage), cell_number(call->call), cell_text(process),
                  cell_number(call->start_ms), cell_number(call->thread), cell_number(call->ms),
                  cell_number(call->usual_ms), cell_text(why), cell_text(callers), cell_text(call->where),
                  cell_text(call->cause));
    }
}

cJSON *histogram_chart(cJSON *charts, const char *title)
{
    cJSON *chart = append_row(charts);
    add_text(chart, "title", title);
    return cJSON_AddArrayToObject(chart, "series");
}

void histogram_series(cJSON *chart, const char *name, const Stage *stage)
{
    cJSON *series = append_row(chart), *buckets = cJSON_AddArrayToObject(series, "buckets");
    add_text(series, "name", name);
    add_number(series, "median_ms", stage->median_ms);
    add_number(series, "p99_ms", stage->p99_ms);
    uint64_t count;
    for (unsigned at = 0; (at = histogram_next(&stage->histogram, at, &count)) < HISTOGRAM_BUCKETS; at++) {
        const double bucket[] = {(double)histogram_bucket_floor(at) / 1e6, (double)count};
        cJSON_AddItemToArray(buckets, cJSON_CreateDoubleArray(bucket, 2));
    }
}

DEFINE_POINTER_ORDER(largest_first, Stage, COMPARE(b->total_ms, a->total_ms))

void part_histograms(Document *document, const Report *report, G_GNUC_UNUSED unsigned show)
{
    g_autoptr(GPtrArray) stages = g_ptr_array_new();
    for (unsigned i = 0; i < report->stages->len; i++)
        if (report_stage(report, i)->histogram.count > 1)
            g_ptr_array_add(stages, report_stage(report, i));
    if (!stages->len)
        return;
    g_ptr_array_sort(stages, largest_first);
    cJSON *data = cJSON_CreateArray();
    for (unsigned i = 0; i < MIN(stages->len, CHARTED_STAGES); i++) {
        const Stage *stage = stages->pdata[i];
        histogram_series(histogram_chart(data, report_stage_name(report, stage)), "", stage);
    }
    document_heading(document, "Latency");
    document_chart(document, "histograms", data);
}
