#include "record/collector.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "record/changes.h"
#include "record/control.h"
#include "record/features.h"
#include "record/processes.h"
#include "record/requests.h"

/* Each time the collector wakes, it may take a core from the program, and finds its caches cold. So it ticks
 * no more often than needed, and in between only glances at how full the pool is. */
enum {
    QUIET_TICK_NS = 100 * MS,
    ATTENTIVE_TICK_NS = 20 * MS, /* for a process that is ending */
    SHORTEST_TICK_NS = MS / 2,
    DORMANT_AFTER_NS = 2000 * MS, /* without an event */
    DORMANT_TICK_NS = 500 * MS,   /* of its features */
    SILENCE_PER_TICK = 32,        /* a tree that stays dormant is drained less often, down to that too */
    TICKS_TO_FILL_POOL = 32,
    /* A burst may start at any moment. */
    FASTEST_EVENT_NS = 10,
    FASTEST_PRESET_EVENT_NS = 50,
    FASTEST_FIRST_EVENT_NS = 250, /* of a dormant tree that has never had a burst */
    HOT_FILL_NS = 1000 * MS,
};

static volatile sig_atomic_t was_told_to_stop;

/* A service manager signals the whole group. The program's last moments are still to be recorded. */
static void on_stop_signal(G_GNUC_UNUSED int signal)
{
    was_told_to_stop = 1;
}

static void report_if_due(Collector *collector, Process *process, bool at_once)
{
    /* A publisher that is behind is not given more. */
    if (process->ended || !process->setup ||
        (!at_once &&
         (collector->clock.ns < process->report_due || publisher_is_busy(collector->publisher))) ||
        !(process->replay.calls_begun || process_news(process)))
        return;
    process_schedule_report(process, collector->clock.ns);
    if (at_once)
        processes_publish(collector, process, (Ticket){0}, false);
    else if (processes_has_news(collector, process))
        publisher_write(collector->publisher, processes_snapshot(collector, process, SNAPSHOT_PERIODIC),
                        (Ticket){0}, NULL);
    else
        collector->has_standing_reports = true;
}

static uint64_t pool_events(const Store *store)
{
    return (uint64_t)store->chunks_reserved * CHUNK_SIZE / sizeof(Event);
}

static uint64_t silence_ns(const Collector *collector, const Process *process)
{
    uint64_t now = collector->clock.ns;
    return now - MIN(MAX(process->stirred_at, process->started), now);
}

/* Returns the nanoseconds until the first of them is due again. */
static uint64_t tick_features(Collector *collector, Process *process)
{
    uint64_t now = collector->clock.ns;
    if (silence_ns(collector, process) > DORMANT_AFTER_NS && now + ATTENTIVE_TICK_NS < process->features_due)
        return process->features_due - now;
    uint64_t wait = DORMANT_TICK_NS;
    EACH_ATTACHMENT (process, each, tick) {
        uint64_t due = each->feature->tick(each, &collector->clock);
        wait = MIN(wait, due);
    }
    process->features_due = now + wait;
    return wait;
}

/* Drains, samples and reports. Returns the nanoseconds until that is due again. */
static uint64_t tick(Collector *collector, uint64_t since_last)
{
    uint64_t events = 0, wait = collector->processes->len ? DORMANT_TICK_NS : ATTENTIVE_TICK_NS;
    uint64_t silence = collector->expects_bursts ? 0 : UINT64_MAX;
    bool reports_at_once = was_told_to_stop;
    was_told_to_stop = 0;
    for (unsigned i = 0; i < collector->processes->len; i++) {
        Process *process = collector->processes->pdata[i];
        if (process->is_gone)
            continue;
        clock_advance(&collector->clock);
        processes_take_arrivals(collector);
        events += processes_drain(collector, process);
        uint64_t due = tick_features(collector, process);
        wait = MIN(wait, due);
        silence = MIN(silence, silence_ns(collector, process));
        /* Once it has been killed, its name is gone. */
        if (collector->clock.ns >= process->role_due &&
            process_activity(process) != process->activity_at_role)
            process_read_role(process, collector->clock.ns);
        report_if_due(collector, process, reports_at_once);
        processes_check_life(collector, process);
        collector->expects_bursts |= process->steering || (process->setup && process->setup->is_asked_for);
        if (process->ended)
            wait = MIN(wait, ATTENTIVE_TICK_NS);
    }
    if (collector->has_standing_reports)
        publisher_check_files(collector->publisher, collector->clock.ns);
    collector->has_standing_reports = false;
    collector->is_dormant = silence > DORMANT_AFTER_NS;
    wait = MIN(wait, MAX(silence / SILENCE_PER_TICK, QUIET_TICK_NS));
    store_look_ahead(collector->store);
    control_serve(collector);
    processes_remove_gone(collector);
    if (collector->has_root && !collector->root_has_ended && proc_has_ended(&collector->root))
        requests_conclude(collector, NULL, (Ticket){0});

    double until_full = (double)since_last * (double)pool_events(collector->store) / (double)(events + 1);
    collector->expects_bursts |=
        until_full < HOT_FILL_NS && events > pool_events(collector->store) / TICKS_TO_FILL_POOL;
    return (uint64_t)CLAMP(until_full / TICKS_TO_FILL_POOL, SHORTEST_TICK_NS,
                           MAX((double)wait, SHORTEST_TICK_NS));
}

static bool has_work(Collector *collector, uint64_t started)
{
    if (!collector->has_root) {
        bool is_expected = collector->has_launcher
                               ? poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0
                               : collector->clock.ns < started + START_DEADLINE_NS;
        return is_expected || !store_is_deserted(collector->store);
    }
    for (unsigned i = 0; i < collector->processes->len; i++) {
        const Process *process = collector->processes->pdata[i];
        if (!process->is_gone && process->proc.pid && process->setup && process->setup->welcome)
            return true;
    }
    /* A root that is between two programs holds no lock. */
    bool root_may_return = !collector->root_has_ended && collector->setups.first;
    return root_may_return || collector->clock.ns < collector->expects_until ||
           !store_is_deserted(collector->store) || collector->store->recording->arrivals != NO_CHUNK;
}

static void finish(Collector *collector)
{
    for (unsigned i = 0; i < collector->processes->len; i++)
        if (!((Process *)collector->processes->pdata[i])->is_gone)
            processes_see_off(collector, collector->processes->pdata[i], NULL);
    publisher_conclude(collector->publisher, NULL, true, (Ticket){0});
    publisher_free(collector->publisher);
    control_clear(&collector->control);
    planner_free(collector->planner);
    g_hash_table_unref(collector->by_serial);
    g_ptr_array_unref(collector->processes);
    setups_clear(&collector->setups);
    features_close(&collector->features);
    changes_free(collector->control.changes);
    proc_close(&collector->root);
}

static int64_t chunks_in_use(const Store *store)
{
    return (int64_t)store->recording->fresh - store->recording->free_count;
}

static uint64_t glance_ns(const Collector *collector)
{
    uint64_t events = pool_events(collector->store);
    if (collector->is_dormant)
        return MAX(events * FASTEST_FIRST_EVENT_NS, SHORTEST_TICK_NS);
    return collector->expects_bursts ? CLAMP(events * FASTEST_EVENT_NS, SHORTEST_TICK_NS, ATTENTIVE_TICK_NS)
                                     : MAX(events * FASTEST_PRESET_EVENT_NS, SHORTEST_TICK_NS);
}

static void serve(Collector *collector)
{
    Store *store = collector->store;
    uint64_t started = collector->clock.ns, last_tick = clock_monotonic_ns(), next_tick = last_tick;
    int64_t in_use = 0;
    uint32_t serials = 0, rung_at_tick = 0;
    for (;;) {
        uint32_t rung = store->recording->doorbell;
        store->recording->heartbeat++;
        requests_answer(collector);
        changes_serve(collector->control.changes);
        uint64_t now = clock_monotonic_ns();
        bool is_stirring =
            was_told_to_stop || (collector->is_dormant && rung != rung_at_tick) ||
            (collector->control.channel && store->recording->orders != collector->control.orders) ||
            store->recording->serials + store->recording->rings != serials ||
            chunks_in_use(store) > in_use + store->chunks_reserved / TICKS_TO_FILL_POOL;
        if (now >= next_tick || (is_stirring && now >= last_tick + SHORTEST_TICK_NS)) {
            serials = store->recording->serials + store->recording->rings;
            rung_at_tick = rung;
            clock_advance(&collector->clock);
            next_tick = now + tick(collector, now - last_tick);
            last_tick = now;
            if (!has_work(collector, started))
                return;
            in_use = chunks_in_use(store);
            now = clock_monotonic_ns();
        }
        if (now < next_tick)
            futex_wait(&store->recording->doorbell, rung, MIN(next_tick - now, glance_ns(collector)));
    }
}

void collector_run(Store *store, const char *folder, FILE *launcher)
{
    Collector collector = {
        .store = store,
        .planner = planner_new(store),
        .processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free),
        .by_serial = g_hash_table_new(NULL, NULL),
        .root = {0, -1},
        .can_sample = proc_shows_our_pids(),
        .has_launcher = launcher != NULL,
    };
    clock_start(&collector.clock, store->preface.clock_is_tsc);
    collector.publisher = publisher_new(store, collector.planner, launcher);
    features_open(&collector.features, collector.planner);
    control_init(&collector);
    setups_init(&collector.setups, store, &collector.features, folder);
    if (store->preface.early_welcome)
        setups_welcome_early(&collector.setups);
    signal(SIGTERM, on_stop_signal);
    signal(SIGINT, on_stop_signal);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    clock_advance(&collector.clock);
    serve(&collector);
    finish(&collector);
}
