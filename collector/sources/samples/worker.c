#include "sources/samples/worker.h"

#include "sources/samples/python_code.h"

enum {
    BACKLOG_LIMIT = 1024, /* 32 MiB of stacks */
    WORTH_A_REPORT_MS = 200,
    WORTH_A_REPORT_WAITS = 8,  /* a health check waits once, or once for each of a few tries */
    DEAREST_WALK_NS = 1000000, /* one that took longer read a file's symbols, which happens once */
};

static void describe(Profile *profile, SampleSection *section)
{
    g_autoptr(GAsyncQueue) done = g_async_queue_ref(section->done);
    section->script_waits = profile_script_waits(profile);
    g_async_queue_push(done,
                       profile_describe(profile, section->calls_begun, section->is_brief, section->object));
}

static void add(SampleWorker *worker, Profile *profile, Sample *sample)
{
    uint64_t before = thread_cpu_ns();
    profile_add(profile, sample);
    if (!sample->is_repeat)
        worker->walk_ns = (worker->walk_ns * 15 + MIN(thread_cpu_ns() - before, DEAREST_WALK_NS)) / 16;
    sample_free(sample);
    worker->backlog--;
}

static void work(void *data, void *worker)
{
    g_autofree SampleJob *job = data;
    if (job->kind == JOB_ADD) {
        FOR_EACH_POINTER (Sample, sample, job->samples)
            add(worker, job->profile, sample);
        g_ptr_array_unref(job->samples);
    } else if (job->kind == JOB_RESET) {
        profile_reset(job->profile);
    } else if (job->kind == JOB_DESCRIBE) {
        describe(job->profile, job->section);
    } else {
        profile_free(job->profile);
    }
}

void *sample_worker_new(G_GNUC_UNUSED Planner *planner)
{
    SampleWorker *worker = NEW(SampleWorker, .modules = space_modules_new(), python_routines_new());
    worker->thread = worker_new("mip-sample", work, worker);
    return worker;
}

void sample_worker_free(void *shared)
{
    g_autofree SampleWorker *worker = shared;
    worker_free(worker->thread);
    g_hash_table_unref(worker->modules);
    g_hash_table_unref(worker->routines);
}

void sample_worker_submit(SampleWorker *worker, SampleJob job)
{
    worker_submit(worker->thread, g_memdup2(&job, sizeof job));
}

void sample_worker_add(SampleWorker *worker, Profile *profile, const GPtrArray *samples, Sampled *total)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    FOR_EACH_POINTER (Sample, sample, samples) {
        bool has_room = sample->is_repeat || worker->backlog < BACKLOG_LIMIT;
        if ((has_room || sample->is_left_out) && !sample->is_waiting && !sample->is_repeat)
            total->cpu_ns += sample->weight;
        if (has_room && !sample->is_left_out) {
            total->count += sample_count(sample);
            worker->backlog++;
            g_ptr_array_add(kept, sample);
        } else {
            sample_free(sample);
        }
    }
    if (kept->len)
        sample_worker_submit(worker, (SampleJob){JOB_ADD, profile, .samples = g_steal_pointer(&kept)});
}

static void name_callers(Report *report, GHashTable *by_id)
{
    FOR_EACH (SlowCall, call, report->slowest) {
        const char *callers = g_hash_table_lookup(by_id, GSIZE_TO_POINTER(call->id));
        if (callers && (call->extra || (call->extra = cJSON_CreateObject())))
            cJSON_AddStringToObject(call->extra, "callers", callers);
    }
}

/* That leaves out Python's imports. */
static double ms_of(const cJSON *samples, Cause cause)
{
    double ms = 0;
    for (const cJSON *place = first_row(samples, "places"); place; place = place->next)
        if (cause_named(text_in(place, "cause")) == cause)
            ms += number_in(place, "ms");
    return ms;
}

/* A shortage of cores must not hide the very program that suffers from it. */
static bool has_worked(const cJSON *samples)
{
    double ms = ms_of(samples, CAUSE_COMPUTING);
    return ms >= WORTH_A_REPORT_MS &&
           ms + ms_of(samples, CAUSE_CORE) + ms_of(samples, CAUSE_THROTTLED) >= WORTH_A_REPORT_UNASKED_MS;
}

/* Without a stage. A health check is not, nor the shell that starts the server, nor a compiler that it runs.
 */
static bool is_worth_a_report(const SampleSection *section, const Snapshot *snapshot)
{
    bool is_python = text_in(section->object, "python");
    if (snapshot->report->process.wall_ms >= SERVICE_MS)
        return snapshot->has_computed || (snapshot->is_root && is_python);
    if (section->script_waits >= WORTH_A_REPORT_WAITS &&
        snapshot->report->process.wall_ms >= WORTH_A_REPORT_UNASKED_MS)
        return true;
    if (section->is_asked_for)
        return snapshot->has_computed;
    return (snapshot->is_root || is_python) && has_worked(section->object);
}

void sample_section_finish(void *pending, Snapshot *snapshot)
{
    g_autofree SampleSection *section = pending;
    Report *report = snapshot->report;
    g_autoptr(GHashTable) callers = g_async_queue_pop(section->done);
    g_async_queue_unref(section->done);
    name_callers(report, callers);
    report_set_section(report, "samples", section->object);
    if (number_in(section->object, "count") > 0 && walk_problem())
        report_note(report, "Samples have no callers, since %s; install libunwind8.", walk_problem());
    snapshot->has_computed = number_in(section->object, "sampled_cpu_ms") >= WORTH_A_REPORT_MS;
    snapshot->is_wanted |= is_worth_a_report(section, snapshot);
}
