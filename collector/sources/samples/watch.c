#include "sources/samples/watch.h"

#include <string.h>

#include "base/proc.h"
#include "base/units.h"
#include "sources/samples/look.h"

enum { BREADTH = 8 };

struct Watch {
    SampleWorker *worker;
    Look *look;
    Profile *profile;
    Proc proc;
    Report *report;
    GBytes *start_state; /* what the kernel handed the program at its exec */
    Sampled sampled;
};

static GBytes *read_start_state(int pid)
{
    size_t size = 0;
    char *bytes = proc_read(pid, "auxv", &size);
    return g_bytes_new_take(bytes, size);
}

static void describe_process(const Proc *proc, ProcessInfo *process)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", proc->pid);
    g_autofree char *path = g_file_read_link(link, NULL) ?: g_strdup("program");
    g_autofree char *title = proc_read(proc->pid, "cmdline", NULL) ?: g_strdup("");
    g_autofree char *file = g_path_get_basename(path), *typed = g_path_get_basename(title);
    /* "python" may have led to python3.11; a title that the program has written over leads nowhere. */
    process->program = g_utf8_make_valid(g_str_has_prefix(file, typed) ? typed : file, -1);
    process->pid = proc->pid;
    process->ppid = proc_status_number(proc->pid, "PPid");
    process->host = g_utf8_make_valid(g_get_host_name(), -1);
    proc_read_role(proc, process->program, &process->role);
}

Watch *watch_new(SampleWorker *worker, int pid, uint64_t origin)
{
    Watch *watch = NEW(Watch, worker, look_new((LookOptions){pid, BREADTH, .routines = worker->routines}),
                       profile_new(pid, worker->modules), proc_open(pid), report_new(),
                       .start_state = read_start_state(pid));
    Report *report = watch->report;
    describe_process(&watch->proc, &report->process);
    report->process.start_ms = ns_to_ms(clock_monotonic_ns() - origin);
    report->name = g_strdup(report->process.program);
    report->repeats = 1;
    return watch;
}

static void submit(Watch *watch, const GPtrArray *samples)
{
    FOR_EACH_POINTER (Sample, sample, samples) {
        sample->stage = g_strdup("");
        sample->slot = NO_SLOT;
    }
    sample_worker_add(watch->worker, watch->profile, samples, &watch->sampled);
}

void watch_round(Watch *watch)
{
    g_autoptr(GPtrArray) samples = g_ptr_array_new();
    if (!proc_has_ended(&watch->proc))
        look_round(watch->look, clock_monotonic_ns(), 0, samples);
    submit(watch, samples);
}

const char *watch_ending(const Watch *watch)
{
    if (proc_has_ended(&watch->proc))
        return "exit";
    g_autoptr(GBytes) state = read_start_state(watch->proc.pid);
    return g_bytes_get_size(state) && !g_bytes_equal(state, watch->start_state) ? "exec" : NULL;
}

Report *watch_finish(Watch *watch, unsigned rate)
{
    Look *look = watch->look;
    Report *report = watch->report;
    g_autoptr(GPtrArray) samples = g_ptr_array_new();
    look_collect(look, true, samples);
    look_settle(look, samples);
    submit(watch, samples);
    report->process.ended = g_strdup(watch_ending(watch) ?: "running");
    report->process.wall_ms = ns_to_ms(look->looked_at - look->started_at);
    report->threads = g_hash_table_size(look->tasks.all);

    SampleTotals totals = {rate, watch->sampled.count, look->tasks.cpu_ns - look->tasks.cpu_at_start,
                           watch->sampled.cpu_ns, "auto"};
    SampleSection *section =
        NEW(SampleSection, look_describe(look, &totals, report), .done = g_async_queue_new());
    sample_worker_submit(watch->worker, (SampleJob){JOB_DESCRIBE, watch->profile, .section = section});
    sample_worker_submit(watch->worker, (SampleJob){JOB_CLOSE, .profile = watch->profile});
    sample_section_finish(section, &(Snapshot){.report = report});
    look_free(look);
    proc_close(&watch->proc);
    g_bytes_unref(watch->start_state);
    g_free(watch);
    return report;
}
