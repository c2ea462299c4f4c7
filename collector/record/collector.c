#include "record/collector.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/control.h"
#include "record/prometheus.h"
#include "record/publisher.h"
#include "record/python.h"
#include "record/timeline_tap.h"

enum {
    MS = 1000000,
    /* Each time the collector wakes, it may take a core from the program: so no more often than needed. */
    QUIET_TICK_NS = 20 * MS,
    SHORTEST_TICK_NS = MS / 2,
    TICKS_TO_FILL_POOL = 32,
    FASTEST_EVENT_NS = 10, /* a burst may start at any moment, and a small pool is soon full */
    START_DEADLINE_NS = 2000 * MS,
    EXEC_SETTLES_NS = 200 * MS,
};

typedef struct {
    Store *store;
    Clock clock;
    Setups setups;
    Planner *planner;
    Publisher *publisher;
    Python *python;
    Control *control;
    SampleWorker *sample_worker;
    Prometheus *prometheus;
    GPtrArray *processes;
    GHashTable *by_serial;
    Watch root;
    bool has_root, root_has_ended, can_sample, is_followed;
    uint64_t expects_until; /* a program that is being started holds no lock until the library has loaded */
    double floor_ms;
} Collector;

static volatile sig_atomic_t was_told_to_stop;

/* A service manager signals the whole group. The program's last moments are still to be recorded. */
static void on_stop_signal(int signal)
{
    (void)signal;
    was_told_to_stop = 1;
}

static uint64_t drain(Collector *collector, Process *process)
{
    uint64_t before = process->rings.events;
    sampler_attribute(process->stacks, &collector->clock);
    rings_drain(&process->rings, &collector->clock, process->watch.pid);
    process->block->drained_until = collector->clock.ticks;
    process->block->calls_drained = process->replay.calls_begun;
    if (collector->floor_ms == 0)
        collector->floor_ms = process_floor_ms(process);
    return process->rings.events - before;
}

static Snapshot *take_snapshot(Collector *collector, Process *process)
{
    process->floor_ms = collector->floor_ms;
    if (process->ended)
        control_dismiss(collector->control, process);
    prometheus_update(collector->prometheus, process, &collector->clock);
    Snapshot *snapshot = process_snapshot(process, &collector->clock);
    python_fill_report(collector->python, process, snapshot);
    return snapshot;
}

static void publish_on_order(void *collector, Process *process, Reply *reply)
{
    Snapshot *snapshot = take_snapshot(collector, process);
    snapshot->reply = reply_ref(reply);
    publisher_write(((Collector *)collector)->publisher, snapshot, (Ticket){0});
}

static void publish(Collector *collector, Process *process, Ticket ticket, bool is_wanted)
{
    Snapshot *snapshot = take_snapshot(collector, process);
    snapshot->is_wanted = is_wanted;
    if (snapshot->is_final)
        snapshot->timeline = timeline_tap_detach(process, collector->clock.ns);
    publisher_write(collector->publisher, snapshot, ticket);
}

static void take_arrivals(Collector *collector);

/* Replays all that the process has published by now. */
static void catch_up(void *data, Process *process)
{
    Collector *collector = data;
    take_arrivals(collector);
    clock_advance(&collector->clock);
    drain(collector, process);
}

static const char *how_it_ended(Collector *collector, Process *process)
{
    if (process->block->request == REQUEST_EXIT)
        return "exit";
    /* An exec that failed is followed by more events, or by time. */
    uint64_t exec_at = process->block->exec_at;
    if (exec_at && clock_ns(&collector->clock, exec_at) + MS >= process->replay.frames.now)
        return "exec";
    int status = watch_exit_status(&process->watch);
    process->signal = status > 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return status >= 0 && WIFEXITED(status) ? "exit" : "killed";
}

static void see_off(Collector *collector, Process *process, const char *how)
{
    process->is_gone = true;
    catch_up(collector, process);
    /* After an exit was announced, other threads may still have made calls. */
    bool is_up_to_date = process->ended && process_activity(process) == process->activity_at_report;
    if (!process->ended)
        process->ended = how ? how : how_it_ended(collector, process);
    if (process->setup && process->setup->welcome && !is_up_to_date)
        publish(collector, process, (Ticket){0}, false);
}

static void trace_if_asked(Process *process)
{
    if (process->setup && process->setup->welcome && process->setup->settings->trace && !process->ended)
        timeline_tap_attach(process);
}

static void sample_if_asked(Collector *collector, Process *process)
{
    const Setup *setup = process->setup;
    if (setup && setup->welcome && setup->settings->sample_rate && !process->stacks)
        process->stacks = sampler_new(collector->sample_worker, &process->rings, setup->settings,
                                      collector->can_sample ? process->watch.pid : 0);
}

static void add_process(Collector *collector, uint32_t chunk)
{
    Process *process = process_new(collector->store, chunk, &collector->clock);
    if (!process->block->is_foreign)
        process->watch = watch_open(process->pid);
    const Setup *inherited = setups_find(&collector->setups, process->block->welcome);
    if (inherited)
        process_set_up(process, inherited, collector->clock.ns);
    if (!collector->has_root) {
        collector->has_root = true;
        collector->root = watch_open(process->pid);
    }
    process->is_root = !inherited && process->pid == collector->root.pid && !collector->root_has_ended;
    trace_if_asked(process);
    control_admit(collector->control, process);
    sample_if_asked(collector, process);
    g_ptr_array_add(collector->processes, process);
    g_hash_table_insert(collector->by_serial, GUINT_TO_POINTER(process->serial), process);
}

static void take_arrivals(Collector *collector)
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

static void check_life(Collector *collector, Process *process)
{
    uint64_t exec_at = process->block->exec_at;
    if (watch_has_ended(&process->watch))
        see_off(collector, process, NULL);
    else if (exec_at && collector->can_sample &&
             !watch_maps_folder(&process->watch, collector->store->folder))
        see_off(collector, process, "exec");
    else if (exec_at && clock_ns(&collector->clock, exec_at) + EXEC_SETTLES_NS < collector->clock.ns)
        atomic_compare_exchange_strong(&process->block->exec_at, &exec_at, 0);
}

static void greet(Collector *collector, Process *process, Ticket ticket)
{
    for (unsigned i = 0; i < collector->processes->len; i++) {
        Process *earlier = collector->processes->pdata[i];
        if (earlier != process && !earlier->is_gone && earlier->watch.pid == process->pid)
            see_off(collector, earlier, watch_has_ended(&earlier->watch) ? NULL : "exec");
    }
    g_autoptr(GString) warnings = g_string_new(NULL);
    const Setup *setup =
        process->setup ? NULL : setups_welcome(&collector->setups, process->serial, warnings);
    if (setup)
        process_set_up(process, setup, collector->clock.ns);
    trace_if_asked(process);
    sample_if_asked(collector, process);
    process->block->is_root = process->is_root;
    process->block->welcome = setup ? setup->welcome : 0;
    ticket_answer(&ticket, setup ? setup->welcome : 0, warnings->str);
}

/* Whether all processes have ended, or have said that they are about to. */
static bool tree_has_ended(Collector *collector)
{
    take_arrivals(collector);
    bool all_ended = true;
    for (unsigned i = 0; i < collector->processes->len; i++) {
        Process *process = collector->processes->pdata[i];
        if (!process->is_gone)
            check_life(collector, process);
        all_ended &= process->ended || !process->watch.pid || !process->setup || !process->setup->welcome;
    }
    return all_ended && collector->clock.ns >= collector->expects_until &&
           store_is_deserted(collector->store);
}

static void conclude(Collector *collector, const Setup *setup, Ticket ticket)
{
    collector->root_has_ended = true;
    if (collector->can_sample && watch_has_preloading_child(&collector->root))
        collector->expects_until = collector->clock.ns + START_DEADLINE_NS;
    /* When PID 1 exits, the kernel kills all the rest at once, the collector included. */
    bool has_ended = tree_has_ended(collector), ends_now = has_ended || collector->root.pid == 1;
    for (unsigned i = 0; !has_ended && i < collector->processes->len; i++) {
        Process *process = collector->processes->pdata[i];
        if (process->ended || !process->setup)
            continue;
        catch_up(collector, process);
        process->ended = ends_now ? "killed" : NULL;
        publish(collector, process, (Ticket){0}, false);
    }
    publisher_conclude(collector->publisher, setup, ends_now, ticket);
}

static void answer(Collector *collector, Process *process, Request request, Ticket ticket)
{
    if (request == REQUEST_HELLO) {
        greet(collector, process, ticket);
        return;
    }
    if (process->setup && request == REQUEST_PLAN) {
        planner_plan(collector->planner, ticket, process->pid, process->setup->selection);
        return;
    }
    if (process->setup && request == REQUEST_PYTHON) {
        python_receive(collector->python, process);
        ticket_answer(&ticket, 0, NULL);
        return;
    }
    catch_up(collector, process);
    if (process->setup && request == REQUEST_SNAPSHOT) {
        publish(collector, process, ticket, true);
    } else if (process->setup && request == REQUEST_EXIT && !process->ended) {
        process->ended = "exit";
        publish(collector, process, process->is_root ? (Ticket){0} : ticket, false);
        if (process->is_root)
            conclude(collector, process->setup, ticket);
    } else {
        if (request == REQUEST_RESET)
            process_reset(process, collector->clock.ns);
        ticket_answer(&ticket, 0, NULL);
    }
}

static void answer_requests(Collector *collector)
{
    take_arrivals(collector);
    for (unsigned i = 0; i < collector->processes->len; i++) {
        Process *process = collector->processes->pdata[i];
        Request request;
        Ticket ticket;
        if (!process->is_gone && process_take_request(process, &request, &ticket))
            answer(collector, process, request, ticket);
    }
}

static void report_if_due(Collector *collector, Process *process, bool at_once)
{
    /* A publisher that is behind is not given more. */
    if (process->ended || !process->setup ||
        !(process->replay.calls_begun || process->replay.frames.compiles || process->stacks) ||
        (!at_once && (collector->clock.ns < process->report_due || publisher_is_busy(collector->publisher))))
        return;
    process_set_up(process, process->setup, collector->clock.ns);
    publish(collector, process, (Ticket){0}, false);
}

static void remove_gone(Collector *collector)
{
    for (unsigned i = collector->processes->len; i-- > 0;) {
        Process *process = collector->processes->pdata[i];
        if (process->is_gone && !process->unanswered) {
            if (g_hash_table_lookup(collector->by_serial, GUINT_TO_POINTER(process->serial)) == process)
                g_hash_table_remove(collector->by_serial, GUINT_TO_POINTER(process->serial));
            g_ptr_array_remove_index_fast(collector->processes, i);
        }
    }
}

/* Drains, samples and reports. Returns the nanoseconds until that is due again. */
static uint64_t tick(Collector *collector, uint64_t since_last)
{
    uint64_t events = 0, wait = QUIET_TICK_NS;
    bool reports_at_once = was_told_to_stop;
    was_told_to_stop = 0;
    for (unsigned i = 0; i < collector->processes->len; i++) {
        Process *process = collector->processes->pdata[i];
        if (process->is_gone)
            continue;
        clock_advance(&collector->clock);
        take_arrivals(collector);
        events += drain(collector, process);
        if (collector->can_sample && process->watch.pid) {
            uint64_t next_sample =
                sleep_sample(&process->sampler, &process->rings, process->pid, collector->clock.ns);
            wait = MIN(wait, next_sample);
        }
        uint64_t next_stacks = sampler_tick(process->stacks, collector->clock.ns);
        wait = MIN(wait, next_stacks);
        report_if_due(collector, process, reports_at_once);
        if (!process->ended)
            prometheus_update(collector->prometheus, process, &collector->clock);
        check_life(collector, process);
    }
    control_serve(collector->control);
    remove_gone(collector);
    if (collector->has_root && !collector->root_has_ended && watch_has_ended(&collector->root))
        conclude(collector, NULL, (Ticket){0});

    double pool_events = (double)collector->store->chunks_reserved * CHUNK_SIZE / sizeof(Event);
    double until_full = (double)since_last * pool_events / (double)(events + 1);
    wait = MIN(wait, (uint64_t)pool_events * FASTEST_EVENT_NS);
    return (uint64_t)CLAMP(until_full / TICKS_TO_FILL_POOL, SHORTEST_TICK_NS,
                           MAX((double)wait, SHORTEST_TICK_NS));
}

static bool has_work(Collector *collector, uint64_t started)
{
    if (!collector->has_root) {
        bool is_expected = collector->is_followed
                               ? poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0
                               : collector->clock.ns < started + START_DEADLINE_NS;
        return is_expected || !store_is_deserted(collector->store);
    }
    for (unsigned i = 0; i < collector->processes->len; i++) {
        const Process *process = collector->processes->pdata[i];
        if (!process->is_gone && process->watch.pid && process->setup && process->setup->welcome)
            return true;
    }
    /* A root that is between two programs holds no lock. */
    bool root_may_return = !collector->root_has_ended && g_hash_table_size(collector->setups.by_welcome);
    return root_may_return || collector->clock.ns < collector->expects_until ||
           !store_is_deserted(collector->store) || collector->store->recording->arrivals != NO_CHUNK;
}

static void finish(Collector *collector)
{
    for (unsigned i = 0; i < collector->processes->len; i++)
        if (!((Process *)collector->processes->pdata[i])->is_gone)
            see_off(collector, collector->processes->pdata[i], NULL);
    publisher_conclude(collector->publisher, NULL, true, (Ticket){0});
    publisher_free(collector->publisher);
    python_free(collector->python);
    prometheus_free(collector->prometheus);
    control_free(collector->control);
    planner_free(collector->planner);
    g_hash_table_unref(collector->by_serial);
    g_ptr_array_unref(collector->processes);
    sample_worker_free(collector->sample_worker);
    setups_clear(&collector->setups);
    watch_close(&collector->root);
}

void collector_run(Store *store, const char *folder, FILE *follower)
{
    Collector collector = {
        .store = store,
        .planner = planner_new(store),
        .processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free),
        .by_serial = g_hash_table_new(NULL, NULL),
        .root = {0, -1},
        .can_sample = sleep_can_be_sampled(),
        .is_followed = follower != NULL,
    };
    clock_start(&collector.clock, store->preface.clock_is_tsc);
    collector.publisher = publisher_new(collector.planner, follower);
    collector.python = python_new(collector.planner);
    collector.sample_worker = sample_worker_new();
    collector.prometheus = prometheus_new();
    collector.control =
        control_new(store->folder, (ControlHost){&collector, &collector.clock, collector.processes, catch_up,
                                                 publish_on_order});
    setups_init(&collector.setups, store, folder);
    signal(SIGTERM, on_stop_signal);
    signal(SIGINT, on_stop_signal);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    clock_advance(&collector.clock);

    uint64_t started = collector.clock.ns, last_tick = clock_monotonic_ns(), next_tick = last_tick;
    for (;;) {
        uint32_t rung = store->recording->doorbell;
        answer_requests(&collector);
        uint64_t now = clock_monotonic_ns();
        if (now >= next_tick) {
            clock_advance(&collector.clock);
            next_tick = now + tick(&collector, now - last_tick);
            last_tick = now;
            if (!has_work(&collector, started))
                break;
            now = clock_monotonic_ns();
        }
        if (now < next_tick)
            doorbell_wait(store->recording, rung, next_tick - now);
    }
    finish(&collector);
}
