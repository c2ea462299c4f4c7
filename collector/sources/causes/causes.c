/* Gives every stretch of a thread's time a cause, and every wait to what was waited for. */
#include <sched.h>

#include "process/budget.h"
#include "sources/causes/state.h"

enum {
    SHORTEST_INTERVAL_NS = MS,
    BUSY_INTERVAL_NS = 20 * MS, /* once there is experience enough */
    LONGEST_INTERVAL_NS = 100 * MS,
    LONGEST_PUT_OFF_NS = 400 * MS,
    IDLE_INTERVAL_NS = 500 * MS,
    NS_PER_EXPERIENCE = 30 * US,
    EXPERIENCE_AT_NEW_STAGE = 60,
    DEAR_POLL_NS = 300 * US,
    TIME_PER_EARLY_COST = 150,
    SETTLES_AFTER_NS = 150 * MS, /* longer than a quota's usual period, at whose end a throttling shows */
    SETTLES_EVERY_NS = 100 * MS,
};

static void *open_model(G_GNUC_UNUSED Planner *planner)
{
    return NEW(Model, g_ptr_array_new(), g_hash_table_new(NULL, NULL), .active = g_ptr_array_new());
}

static void close_model(void *data)
{
    Model *model = data;
    g_ptr_array_unref(model->watches);
    g_hash_table_unref(model->tracks);
    g_ptr_array_unref(model->active);
    g_free(model);
}

static unsigned count_cores(int pid)
{
    cpu_set_t cores;
    return sched_getaffinity(pid, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : CPU_SETSIZE;
}

static void watch_init(Watch *watch, Model *model, Process *process)
{
    *watch = (Watch){
        .model = model,
        .process = process,
        .tracks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)track_free),
        .places = places_new(),
        .awaits = g_array_new(FALSE, FALSE, sizeof(Piece)),
        .calls = slow_calls_new(),
        .polled_at = clock_monotonic_ns(),
        .cores = count_cores(process->pid),
        .throttlings = g_array_new(FALSE, FALSE, sizeof(Interval)),
        .cpu_ns = proc_cpu_ns(process->pid),
        .unstaged = g_array_new(FALSE, FALSE, sizeof(Unstaged)),
    };
    watch_frames(watch)->explained_until = watch->active_at = watch->polled_at;
    quota_poll(watch, watch->polled_at);
}

static void watch_clear(Watch *watch)
{
    watch->model->awake -= watch->awake;
    g_hash_table_unref(watch->tracks);
    g_hash_table_unref(watch->places);
    g_hash_table_unref(watch->calls);
    g_array_unref(watch->awaits);
    g_array_unref(watch->throttlings);
    g_array_unref(watch->unstaged);
    g_free(watch->quota.folder);
}

static bool attach(Attachment *self, G_GNUC_UNUSED const void *prepared)
{
    Model *model = self->shared;
    if (!self->process->is_in_proc)
        return true;
    watch_init(self->state = g_new(Watch, 1), model, self->process);
    g_ptr_array_add(model->watches, self->state);
    frames_observe(&self->process->replay.frames,
                   (Observer){self->state, .stayed = tracks_note_stretch, .awaited = tracks_note_await,
                              .handed_back = awaits_note_handing_back, .prune = places_follow_heirs});
    return true;
}

static void detach(Attachment *self)
{
    Watch *watch = self->state;
    if (!watch)
        return;
    frames_unobserve(watch_frames(watch), watch);
    g_ptr_array_remove_fast(watch->model->watches, watch);
    watch_clear(watch);
    g_free(watch);
}

static void reset(Attachment *self)
{
    Watch *watch = self->state;
    if (!watch)
        return;
    watch_clear(watch);
    watch_init(watch, self->shared, self->process);
}

static bool is_experienced(const Watch *watch)
{
    return SHORTEST_INTERVAL_NS + (uint64_t)watch->experience * NS_PER_EXPERIENCE >= BUSY_INTERVAL_NS;
}

static uint64_t affordable_interval(const Watch *watch)
{
    return budget_interval_ns(watch->poll_cost_ns, watch->busy_cores, watch->model->watches->len);
}

/* Short while the stages are new, so that a short run has samples; long while nothing happens. */
static uint64_t interval(const Watch *watch, uint64_t now)
{
    if (!watch_frames(watch)->first_call_at)
        return MIN(BUSY_INTERVAL_NS + (now - MIN(watch->active_at, now)) / 8, IDLE_INTERVAL_NS);
    uint64_t ns = SHORTEST_INTERVAL_NS + (uint64_t)watch->experience * NS_PER_EXPERIENCE;
    if (is_experienced(watch))
        ns = MAX(BUSY_INTERVAL_NS, affordable_interval(watch));
    else if (watch->poll_cost_ns > DEAR_POLL_NS)
        ns = MAX(ns, (uint64_t)(watch->poll_cost_ns * TIME_PER_EARLY_COST));
    return CLAMP((now - MIN(watch->active_at, now)) / 8, MIN(ns, LONGEST_INTERVAL_NS), IDLE_INTERVAL_NS);
}

/* Where stretches are short and usual, one reading does for many. And the kernel counts a wait for a core
 * only once it is over, so a stall gets one chance to end. */
static bool can_put_off(Watch *watch, uint64_t now, uint64_t since)
{
    if (!is_experienced(watch) || watch->has_let_stall_pass)
        return false;
    return (since + LONGEST_INTERVAL_NS / 2 < MIN(affordable_interval(watch), LONGEST_PUT_OFF_NS) &&
            !tracks_need_poll(watch, now)) ||
           (watch->has_let_stall_pass = tracks_are_stalling(watch, now));
}

/* A wait is explained by other threads' pieces, which must have been read by then. */
static void settle_if_due(Model *model, uint64_t now)
{
    uint64_t until = now - SETTLES_AFTER_NS;
    FOR_EACH_POINTER (const Watch, watch, model->watches)
        until = watch->is_putting_off ? MIN(until, watch->polled_at) : until;
    if (until > model->settled_until + SETTLES_EVERY_NS)
        settle(model, until);
}

static uint64_t tick(Attachment *self, const Clock *clock)
{
    Watch *watch = self->state;
    if (!watch)
        return UINT64_MAX;
    uint64_t now = clock->ns, since = now - MIN(watch->polled_at, now);
    unsigned stages = watch_frames(watch)->tree.top_level->len;
    if (watch->stages_seen != stages && stages < 64)
        watch->experience = MIN(watch->experience, EXPERIENCE_AT_NEW_STAGE);
    watch->stages_seen = stages;
    if (watch_frames(watch)->first_call_at && watch->events_seen != self->process->rings.events)
        watch->active_at = now;
    /* A little early or late will do, so that polls share their ticks with other work. */
    uint64_t due = (uint64_t)((double)interval(watch, now) * watch->jitter);
    if (since < due * 3 / 4)
        return MAX(due - since, due * 3 / 4);
    if ((watch->is_putting_off = can_put_off(watch, now, since)))
        return due;

    bool is_active = watch->active_at == now;
    uint64_t before = is_active ? thread_cpu_ns() : 0;
    tracks_poll(watch, now, false);
    watch->events_seen = self->process->rings.events;
    if (is_active)
        watch->poll_cost_ns += ((double)(thread_cpu_ns() - before) - watch->poll_cost_ns) / 16;
    /* Polls that are dear come seldom, and each counts for more. */
    if (watch_frames(watch)->first_call_at && now < watch->active_at + 8ULL * BUSY_INTERVAL_NS &&
        !is_experienced(watch))
        watch->experience += 1 + (unsigned)(watch->poll_cost_ns / DEAR_POLL_NS) * 4;
    settle_if_due(watch->model, now);
    watch->jitter = g_random_double_range(0.6, 1.4); /* so as not to fall into step with the program */
    return (uint64_t)((double)interval(watch, now) * watch->jitter);
}

static void *take_snapshot(Attachment *self, Snapshot *snapshot)
{
    if (self->state)
        fill_report(self->state, snapshot->report, snapshot->clock->ns);
    else if (snapshot->report->stages->len)
        report_note(snapshot->report, "Causes are unknown: they are read from /proc while the program runs, "
                                      "and it could not be seen there.");
    return NULL;
}

static void flush(Attachment *self, const Clock *clock)
{
    Watch *watch = self->state;
    if (!watch)
        return;
    tracks_poll(watch, clock->ns, true);
    settle(watch->model, clock->ns);
}

const Feature causes_feature = {.is_replayed = true,
                                .open = open_model,
                                .close = close_model,
                                .attach = attach,
                                .detach = detach,
                                .tick = tick,
                                .reset = reset,
                                .flush = flush,
                                .snapshot = take_snapshot};
