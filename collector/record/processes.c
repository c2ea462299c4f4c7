#include "record/processes.h"

#include <sys/wait.h>

#include "record/control.h"

enum { EXEC_SETTLES_NS = 200 * MS, EXIT_SETTLES_NS = 2000 * MS };

uint64_t processes_drain(Collector *collector, Process *process)
{
    uint64_t before = process->rings.events;
    process_drain(process, &collector->clock);
    process->stirred_at = process->rings.events > before ? collector->clock.ns : process->stirred_at;
    if (collector->floor_ms == 0)
        collector->floor_ms = process_floor_ms(process);
    return process->rings.events - before;
}

/* Changes with anything that a report shows, but for the passing of time. */
static uint64_t state_of(const Process *process)
{
    return process_activity(process) + process_news(process) + process->last_request + process->paused_at +
           (process->steering ? process->steering->takes : 0) + process->paused_ns;
}

/* An idle process's report stands. But a call that never returns grows older, so its report is written anew
 * whenever the silence has doubled. */
bool processes_has_news(Collector *collector, const Process *process)
{
    uint64_t known = process->reported_at - process->quiet_since,
             since = collector->clock.ns - process->reported_at;
    return state_of(process) != process->state_at_report ||
           process->reported_at < publisher_missed_files_at(collector->publisher) ||
           (process->replay.frames.open_count && since >= MAX(known, 60000ULL * MS));
}

Snapshot *processes_snapshot(Collector *collector, Process *process, SnapshotKind kind)
{
    process->floor_ms = collector->floor_ms;
    if (process->ended)
        control_dismiss(collector, process);
    process_read_role(process, collector->clock.ns);
    uint64_t state = state_of(process);
    process->quiet_since = state == process->state_at_report ? process->quiet_since : collector->clock.ns;
    process->state_at_report = state;
    process->activity_at_report = process_activity(process);
    process->reported_at = collector->clock.ns;
    Snapshot *snapshot = snapshot_take(process, &collector->clock, kind);
    snapshot->root_pid = collector->root.pid;
    return snapshot;
}

void processes_publish(Collector *collector, Process *process, Ticket ticket, bool is_wanted)
{
    Snapshot *snapshot = processes_snapshot(collector, process, SNAPSHOT_WHOLE);
    snapshot->is_wanted |= is_wanted;
    publisher_write(collector->publisher, snapshot, ticket, NULL);
}

void processes_catch_up(Collector *collector, Process *process)
{
    processes_take_arrivals(collector);
    clock_advance(&collector->clock);
    processes_drain(collector, process);
}

static const char *how_it_ended(Collector *collector, Process *process)
{
    if (process->block->request == REQUEST_EXIT)
        return "exit";
    /* An exec that failed is followed by more events, or by time. */
    uint64_t exec_at = process->block->exec_at;
    if (exec_at && clock_ns(&collector->clock, exec_at) + MS >= process->replay.frames.now)
        return "exec";
    int status = proc_exit_status(&process->proc);
    process->signal = status > 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return status >= 0 && WIFEXITED(status) ? "exit" : "killed";
}

void processes_see_off(Collector *collector, Process *process, const char *how)
{
    process->is_gone = true;
    processes_catch_up(collector, process);
    /* After an exit was announced, other threads may still have made calls. */
    bool is_up_to_date = process->ended && process_activity(process) == process->activity_at_report;
    if (!process->ended)
        process->ended = how ? how : how_it_ended(collector, process);
    if (process->setup && process->setup->welcome && !is_up_to_date)
        processes_publish(collector, process, (Ticket){0}, false);
}

void processes_see_off_predecessors(Collector *collector, const Process *process)
{
    for (unsigned i = 0; i < collector->processes->len; i++) {
        Process *earlier = collector->processes->pdata[i];
        if (earlier != process && !earlier->is_gone && earlier->proc.pid == process->pid)
            processes_see_off(collector, earlier, proc_has_ended(&earlier->proc) ? NULL : "exec");
    }
}

static void add_process(Collector *collector, uint32_t chunk)
{
    Process *process = process_new(collector->store, chunk, &collector->clock);
    if (!process->block->is_foreign)
        process->proc = proc_open(process->pid);
    process->is_in_proc = collector->can_sample && process->proc.pid && !proc_is_hidden(&process->proc);
    const Setup *inherited = setups_find(&collector->setups, process->block->setup);
    if (!collector->has_root) {
        collector->has_root = true;
        collector->root = proc_open(process->pid);
    }
    bool is_early = inherited && process->block->is_early;
    process->is_root =
        (!inherited || is_early) && process->pid == collector->root.pid && !collector->root_has_ended;
    if (inherited)
        process_set_up(process, inherited, collector->clock.ns);
    control_admit(&collector->control, process);
    if (inherited)
        control_equip(&collector->control, process);
    g_ptr_array_add(collector->processes, process);
    g_hash_table_insert(collector->by_serial, GUINT_TO_POINTER(process->serial), process);
    if (!is_early)
        return;
    processes_see_off_predecessors(collector, process);
    if ((process->block->is_root = process->is_root))
        publisher_sweep(collector->publisher, inherited->output);
}

void processes_take_arrivals(Collector *collector)
{
    Store *store = collector->store;
    if (store->recording->arrivals == NO_CHUNK)
        return;
    g_autoptr(GArray) chunks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    const ChunkHead *head;
    for (uint32_t chunk = atomic_exchange(&store->recording->arrivals, NO_CHUNK);
         (head = store_hold(store, chunk, CHUNK_RING)) || (head = store_hold(store, chunk, CHUNK_PROCESS));
         chunk = head->link)
        g_array_append_val(chunks, chunk);
    for (unsigned i = chunks->len; i-- > 0;) {
        uint32_t chunk = g_array_index(chunks, uint32_t, i);
        const RingChunk *ring = chunk_at(store->recording, chunk);
        Process *owner = g_hash_table_lookup(collector->by_serial, GUINT_TO_POINTER(ring->process));
        if (ring->head.kind == CHUNK_PROCESS)
            add_process(collector, chunk);
        else if (owner)
            rings_add(&owner->rings, chunk);
    }
}

void processes_check_life(Collector *collector, Process *process)
{
    uint64_t exec_at = process->block->exec_at;
    /* One in another PID namespace cannot be watched, and is taken at its word. */
    bool has_left =
        !process->proc.pid && process->ended_at && process->ended_at + EXIT_SETTLES_NS < collector->clock.ns;
    if (has_left || proc_has_ended(&process->proc))
        processes_see_off(collector, process, NULL);
    else if (exec_at && collector->can_sample && !proc_maps_folder(&process->proc, collector->store->folder))
        processes_see_off(collector, process, "exec");
    else if (exec_at && clock_ns(&collector->clock, exec_at) + EXEC_SETTLES_NS < collector->clock.ns)
        atomic_compare_exchange_strong(&process->block->exec_at, &exec_at, 0);
}

void processes_remove_gone(Collector *collector)
{
    for (unsigned i = collector->processes->len; i-- > 0;) {
        Process *process = collector->processes->pdata[i];
        if (process->is_gone && !process->unanswered) {
            uint32_t serial = process->serial;
            if (g_hash_table_lookup(collector->by_serial, GUINT_TO_POINTER(serial)) == process)
                g_hash_table_remove(collector->by_serial, GUINT_TO_POINTER(serial));
            g_ptr_array_remove_index_fast(collector->processes, i);
            publisher_forget(collector->publisher, serial);
        }
    }
}
