#include "record/control.h"

#include <stdlib.h>

#include "base/units.h"
#include "export/timeline/timeline.h"
#include "record/changes.h"
#include "record/processes.h"
#include "sources/gpu/gpu.h"
#include "sources/samples/sampler.h"

enum { LOOK_EVERY_NS = 10000000 };

typedef struct {
    Reply *reply;
    uint64_t until;
} Capture;

typedef struct {
    Reply *reply;
    Snapshot *snapshot;
    bool ends_capture;
} Job;

static void add_report(Reply *reply, const Report *report)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    report_write(report, out);
    fclose(out);
    reply_add(reply, RECORD_REPORT, "%s", text);
    free(text);
}

static void work(void *data, G_GNUC_UNUSED void *unused)
{
    g_autofree Job *job = data;
    g_autoptr(Snapshot) snapshot = job->snapshot;
    const Report *report = snapshot_assemble(snapshot);
    if (!job->ends_capture)
        add_report(job->reply, report);
    if (snapshot->exported)
        reply_add(job->reply, RECORD_RESULT, "%s", snapshot->exported);
    if (snapshot->complaint)
        reply_add(job->reply, snapshot->exported ? RECORD_WARNING : RECORD_ERROR, "%s", snapshot->complaint);
    reply_unref(job->reply);
}

/* Takes over the reference to the reply. */
static void submit(Collector *collector, Process *process, SnapshotKind kind, Reply *reply)
{
    Job job = {reply, snapshot_take(process, &collector->clock, kind), kind == SNAPSHOT_CAPTURE};
    worker_submit(collector->control.worker, g_memdup2(&job, sizeof job));
}

void control_init(Collector *collector)
{
    collector->control = (Control){.channel = channel_listen(collector->store->folder),
                                   .changes = changes_new(collector),
                                   .worker = worker_new("mip-control", work, NULL),
                                   .captures = g_hash_table_new(NULL, NULL),
                                   .standing = g_array_new(FALSE, FALSE, sizeof(Order))};
}

void control_clear(Control *control)
{
    worker_free(control->worker);
    changes_stop(control->changes);
    g_clear_pointer(&control->channel, channel_close);
    g_hash_table_unref(control->captures);
    g_array_unref(control->standing);
}

/* The root stands for the whole tree, daemons that have left it included. */
bool control_covers(const Control *control, int named, int pid)
{
    return !named || named == control->root || proc_is_within(pid, named);
}

static void set_paused(Process *process, bool is_paused, uint64_t now)
{
    if (is_paused == process->replay.is_paused)
        return;
    if (is_paused)
        process->paused_at = now;
    else
        process->paused_ns += now - process->paused_at;
    process->replay.is_paused = is_paused;
}

void control_admit(Control *control, Process *process)
{
    if (process->is_root)
        control->root = process->pid;
    FOR_EACH (const Order, order, control->standing)
        if (order->verb == VERB_PAUSE && control_covers(control, order->pid, process->pid))
            set_paused(process, true, process->started);
}

void control_equip(Control *control, Process *process)
{
    FOR_EACH (const Order, order, control->standing)
        if (order->verb == VERB_SAMPLE && control_covers(control, order->pid, process->pid))
            samples_set_rate(process, (uint64_t)order->number);
    changes_admit(control->changes, process);
    process->block->has_default_stages = !process->steering && !selection_is_users(process->selection);
}

static void remember(Control *control, const Order *order)
{
    for (unsigned i = control->standing->len; i-- > 0;) {
        const Order *earlier = &g_array_index(control->standing, Order, i);
        if ((earlier->verb == VERB_SAMPLE) == (order->verb == VERB_SAMPLE) &&
            control_covers(control, order->pid, earlier->pid))
            g_array_remove_index(control->standing, i);
    }
    if (order->verb != VERB_RESUME)
        g_array_append_vals(control->standing, &(Order){order->verb, order->pid, order->number, NULL}, 1);
}

static unsigned threads_in_ignored_calls(const Process *process)
{
    unsigned count = 0;
    FOR_EACH_VALUE (Thread, thread, process->replay.frames.threads)
        count += thread->top && !thread->top->is_worker && thread->top->node->index == NODE_IGNORED;
    return count;
}

static void begin_capture(Control *control, Process *process, uint64_t now, double seconds, Reply *reply)
{
    /* CUPTI takes a moment to attach, and hands over its records late. Without a margin at each end, the
     * kernels there would be missing, and the GPU would look idle. */
    uint64_t margin = gpu_is_used(process) ? 2ULL * GPU_EXACT_DELAY_MS * 1000000 : 0;
    uint64_t since = now + margin, until = since + (uint64_t)(seconds * 1e9);
    const char *obstacle = g_hash_table_contains(control->captures, process) ? "a capture is running already"
                           : process->replay.is_paused                       ? "it is paused; resume it first"
                           : !timeline_capture(process, since, until)
                               ? "MIP_TRACE is streaming its whole timeline already"
                               : NULL;
    if (obstacle) {
        reply_add(reply, RECORD_ERROR, "cannot capture %d: %s", process->pid, obstacle);
        return;
    }
    gpu_ask_for_exact(process->block, true);
    g_hash_table_insert(control->captures, process, NEW(Capture, reply_ref(reply), until + margin));
}

void control_dismiss(Collector *collector, Process *process)
{
    g_autofree Capture *capture = NULL;
    if (!g_hash_table_steal_extended(collector->control.captures, process, NULL, (void **)&capture))
        return;
    gpu_ask_for_exact(process->block, false);
    submit(collector, process, SNAPSHOT_CAPTURE, capture->reply);
}

static void end_due_captures(Collector *collector)
{
    for (unsigned i = 0; i < collector->processes->len; i++) {
        Process *process = collector->processes->pdata[i];
        const Capture *capture = g_hash_table_lookup(collector->control.captures, process);
        /* CUPTI gives its last records as it closes. */
        if (capture && collector->clock.ns + GPU_EXACT_DELAY_MS * 1000000ULL >= capture->until)
            gpu_ask_for_exact(process->block, false);
        if (capture && collector->clock.ns >= capture->until) {
            processes_catch_up(collector, process);
            control_dismiss(collector, process);
        }
    }
}

static void apply(Collector *collector, const Order *order, Process *process, Reply *reply)
{
    uint64_t now = process->stirred_at = collector->clock.ns;
    unsigned left_out = order->verb == VERB_RESUME ? threads_in_ignored_calls(process) : 0;
    if (left_out)
        reply_add(reply, RECORD_WARNING,
                  "%d: %u call%s that began during the pause will be left out, with all beneath",
                  process->pid, left_out, plural(left_out));
    if (order->verb == VERB_PAUSE || order->verb == VERB_RESUME)
        set_paused(process, order->verb == VERB_PAUSE, now);
    else if (order->verb == VERB_RESET)
        process_reset(process, now);
    else if (order->verb == VERB_SNAPSHOT)
        publisher_write(collector->publisher, processes_snapshot(collector, process, SNAPSHOT_WHOLE),
                        (Ticket){0}, reply_ref(reply));
    else if (order->verb == VERB_CAPTURE)
        begin_capture(&collector->control, process, now, order->number, reply);
    else if (order->verb == VERB_SAMPLE)
        samples_set_rate(process, (uint64_t)order->number);
    else if (order->verb == VERB_PEEK || order->verb == VERB_PEEK_WHOLE)
        submit(collector, process, order->verb == VERB_PEEK ? SNAPSHOT_FIGURES : SNAPSHOT_WHOLE,
               reply_ref(reply));
}

static void obey(Collector *collector, const Order *order, Reply *reply)
{
    if (order->verb == VERB_ADD || order->verb == VERB_REMOVE) {
        changes_order(collector->control.changes, order, reply_ref(reply));
        return;
    }
    if (order->verb == VERB_PAUSE || order->verb == VERB_RESUME || order->verb == VERB_SAMPLE)
        remember(&collector->control, order);
    for (unsigned i = 0; i < collector->processes->len; i++) {
        Process *process = collector->processes->pdata[i];
        if (process->ended || !process->setup || !process->setup->welcome ||
            !control_covers(&collector->control, order->pid, process->pid))
            continue;
        reply_add(reply, RECORD_PROCESS, "%d %s", process->pid, process->program);
        processes_catch_up(collector, process);
        apply(collector, order, process, reply);
    }
}

void control_serve(Collector *collector)
{
    Control *control = &collector->control;
    uint32_t orders = collector->store->recording->orders;
    if (!control->channel || (collector->clock.ns < control->next_look && orders == control->orders))
        return;
    control->orders = orders;
    control->next_look = collector->clock.ns + LOOK_EVERY_NS;
    end_due_captures(collector);
    Order order;
    Reply *reply = channel_take(control->channel, &order);
    if (!reply)
        return;
    if (control_covers(control, order.pid, control->root))
        order.pid = 0;
    obey(collector, &order, reply);
    reply_unref(reply);
    g_free(order.entries);
}
