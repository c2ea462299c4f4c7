/* Samples for one process of a recording: says when to take them, and finds the stage that each fell in. */
#include "sources/samples/sampler.h"

#include <string.h>

#include "process/budget.h"
#include "sources/samples/look.h"
#include "sources/samples/worker.h"

enum {
    PERIODS_PER_DRAIN = 2, /* the smallest ring holds three samples */
    SHORTEST_ROUND_NS = 2000000,
    SHORTEST_ROUND_WITH_TIMERS_NS = 10000000,
    CLOCKS_AGREE_NS = 1000,
    CLOCK_TRIES = 8,
    ASKED_BREADTH = 8,
    /* Unasked: */
    BREADTH = 3,
    PERIODS_WHILE_IMPORTING = 3,
    YOUTH_NS = 150000000, /* a command that is over by then costs nothing */
    QUIET_COST_FACTOR = 5000,
    QUIET_CHECK_NS = 80000000,
    QUIET_SHARE = 50,          /* a process is quiet that takes less than one in so many of a core */
    QUIET_BURST_NS = 20000000, /* of which it may save up so much, as many timers may expire at once */
    LONGEST_ROUND_NS = 2000000000,
};

typedef struct {
    SampleWorker *worker;
    Profile *profile;
    Rings *rings;
    const Settings *settings;
    int pid;
    uint64_t rate; /* the latest that was not 0 */
    bool is_off, is_asked;
    Look *look;         /* NULL while paused or off, and at first */
    GPtrArray *pending; /* Samples that the replay has not reached */
    uint64_t begun_at;  /* or reset */
    uint64_t round_at, interval, cost_ns;
    uint64_t checked_at, stirred_at, calls_seen, stirs, allowance_ns;

    uint64_t cpu_clock; /* the process's, when last read */
    uint64_t cpu_ns;
    Sampled sampled;
} Sampler;

static uint64_t period(const Sampler *sampler)
{
    return 1000000000 / sampler->rate;
}

/* Time while paused is passed over. Returns what is new. */
static uint64_t read_cpu_time(Sampler *sampler)
{
    uint64_t ns = proc_cpu_ns(sampler->pid), more = ns - MIN(ns, sampler->cpu_clock);
    sampler->cpu_ns += sampler->look ? more : 0;
    sampler->cpu_clock += more;
    return more;
}

static void detach(Attachment *self)
{
    Sampler *sampler = self->state;
    g_clear_pointer(&sampler->look, look_free);
    FOR_EACH_POINTER (Sample, sample, sampler->pending)
        sample_free(sample);
    g_ptr_array_unref(sampler->pending);
    if (sampler->profile)
        sample_worker_submit(sampler->worker, (SampleJob){JOB_CLOSE, .profile = sampler->profile});
    sampler->worker->processes--;
    g_free(sampler);
}

static uint64_t slot_of(const Frame *frame)
{
    return frame->bound == UINT64_MAX ? NO_SLOT : frame->bound * sizeof(uint64_t);
}

static void locate(const Replay *replay, Sample *sample)
{
    const Frames *frames = &replay->frames;
    const Thread *thread = g_hash_table_lookup(frames->threads, GINT_TO_POINTER(sample->tid));
    const Frame *top = thread ? thread->top : NULL;
    /* No event says that a worker has left a region, but by the end of its stage it has. */
    bool is_in_region = thread && thread->region && thread->region->inside;
    const Node *node = top ? top->node : is_in_region ? thread->region : tree_node(&frames->tree, NODE_ROOT);
    sample->is_left_out = replay->is_paused || (node->index != NODE_ROOT && !node_is_reported(node));
    sample->calls_begun = replay->calls_begun;
    sample->is_amid_calls = frames->open_count > 0;
    sample->stage = node_path(node);
    sample->slot = top ? slot_of(top) : NO_SLOT;
    sample->is_hooked = top && !top->is_marked;
    sample->is_worker = top ? top->is_worker : thread && thread->region;
    while (top && top->distinct)
        top = top->distinct;
    if (top && top->node->level == 1 && !top->is_worker) {
        sample->call = top->breakdown.id;
        sample->call_label_length = (uint32_t)strlen(top->node->label);
        slowest_ids(top->node->figures.slowest, sample->slowest_calls);
        sample->call_slot = slot_of(top);
    }
}

/* The clock's moment in CLOCK_MONOTONIC, from which its own nanoseconds drift. */
static uint64_t monotonic_at(const Clock *clock)
{
    if (!clock->is_tsc)
        return clock->ns;
    uint64_t before, ticks;
    for (int tries = 1;; tries++) {
        before = clock_monotonic_ns();
        ticks = __builtin_ia32_rdtsc();
        if (clock_monotonic_ns() - before < CLOCKS_AGREE_NS || tries == CLOCK_TRIES)
            return before - (clock_ns(clock, ticks) - clock->ns);
    }
}

DEFINE_POINTER_ORDER(earliest_first, Sample, COMPARE(a->ns, b->ns))

static void replay_until(Sampler *sampler, Sample *sample, Clock then, uint64_t age)
{
    then.ticks -= (uint64_t)(((unsigned __int128)age << 32) / then.scale);
    then.ns -= age;
    rings_drain(sampler->rings, &then, 0);
    locate(sampler->rings->replay, sample);
}

/* Hands the worker those whose stage is known, up to the first whose is not. */
static void submit(Sampler *sampler)
{
    GPtrArray *pending = sampler->pending;
    g_autoptr(GPtrArray) ready = g_ptr_array_new();
    unsigned kept = 0;
    for (unsigned i = 0; i < pending->len; i++) {
        Sample *sample = pending->pdata[i];
        if (sample->is_repeat ? kept : !sample->stage)
            pending->pdata[kept++] = sample;
        else
            g_ptr_array_add(ready, sample);
    }
    g_ptr_array_set_size(pending, (int)kept);
    sample_worker_add(sampler->worker, sampler->profile, ready, &sampler->sampled);
}

/* Replays the rings up to each sample in turn. */
static void catch_up(Attachment *self, const Clock *clock)
{
    Sampler *sampler = self->state;
    if (sampler->look)
        look_collect(sampler->look, false, sampler->pending);
    if (!sampler->pending->len && !(sampler->look && sampler->look->asked->len))
        return;
    g_ptr_array_sort(sampler->pending, earliest_first);
    g_autoptr(GPtrArray) all = g_ptr_array_copy(sampler->pending, NULL, NULL);
    if (sampler->look)
        g_ptr_array_extend(all, sampler->look->asked, NULL, NULL);
    g_ptr_array_sort(all, earliest_first);
    uint64_t now = monotonic_at(clock);
    FOR_EACH_POINTER (Sample, sample, all)
        if (!sample->stage && !sample->is_repeat && sample->ns <= now)
            replay_until(sampler, sample, *clock, now - sample->ns);
    submit(sampler);
}

static bool has_stages(const void *frames, int tid)
{
    const Thread *thread = g_hash_table_lookup(((const Frames *)frames)->threads, GINT_TO_POINTER(tid));
    return thread && thread->has_recorded && !thread->region;
}

static void begin(Sampler *sampler, uint64_t now)
{
    bool is_asked = sampler->is_asked;
    read_cpu_time(sampler);
    sampler->profile = sampler->profile ?: profile_new(sampler->pid, sampler->worker->modules);
    sampler->look = look_new((LookOptions){sampler->pid, is_asked ? ASKED_BREADTH : BREADTH,
                                           is_asked ? period(sampler) : 0, sampler->worker->routines,
                                           has_stages, &sampler->rings->replay->frames});
    sampler->begun_at = sampler->checked_at = sampler->stirred_at = now;
    sampler->interval = 0;
}

static void stop(Sampler *sampler)
{
    if (!sampler->look)
        return;
    read_cpu_time(sampler);
    look_collect(sampler->look, true, sampler->pending);
    look_settle(sampler->look, sampler->pending);
    g_clear_pointer(&sampler->look, look_free);
}

/* Whether the process has done more than to stay alive since this was last asked. */
static bool has_stirred(Sampler *sampler, uint64_t now)
{
    uint64_t calls = sampler->rings->replay->calls_begun;
    uint64_t cpu_ns = read_cpu_time(sampler);
    sampler->allowance_ns =
        MIN(sampler->allowance_ns + (now - sampler->checked_at) / QUIET_SHARE, QUIET_BURST_NS);
    bool has_computed = cpu_ns > sampler->allowance_ns;
    sampler->allowance_ns -= MIN(cpu_ns, sampler->allowance_ns);
    bool is_busy = has_computed || calls != sampler->calls_seen;
    sampler->calls_seen = calls;
    sampler->checked_at = now;
    sampler->stirred_at = is_busy ? now : sampler->stirred_at;
    sampler->stirs += has_computed;
    return is_busy;
}

/* The longer a process has been quiet, the less often it is looked at. */
static uint64_t next_interval(const Sampler *sampler, uint64_t now)
{
    if (sampler->look->options.period_ns)
        return MAX(period(sampler) * PERIODS_PER_DRAIN, SHORTEST_ROUND_WITH_TIMERS_NS);
    if (sampler->is_asked)
        return MAX(period(sampler), SHORTEST_ROUND_NS);
    uint64_t quiet = sampler->look->is_behind ? 0 : (now - sampler->stirred_at) / 4;
    /* The first seconds are allowed more, so that a short run has samples to show. */
    const Tasks *tasks = &sampler->look->tasks;
    uint64_t least =
        MIN(budget_interval_ns((double)sampler->cost_ns, tasks->recent_cpu / MAX(tasks->recent_ns, 1),
                               sampler->worker->processes),
            (now - MIN(sampler->begun_at, now)) / 100);
    /* The imports at the start are not judged, and each look at its memory holds up the loader's mappings. */
    bool is_starting = sampler->look->is_importing && !sampler->rings->replay->calls_begun;
    least = CLAMP(least, period(sampler) * (is_starting ? PERIODS_WHILE_IMPORTING : 1), LONGEST_ROUND_NS);
    return MAX(least, MIN(quiet, MAX(sampler->cost_ns * QUIET_COST_FACTOR, LONGEST_ROUND_NS)));
}

static void take_round(Sampler *sampler, uint64_t now, uint64_t quiet_until)
{
    uint64_t before = thread_cpu_ns(), taken = sampler->look->taken;
    look_round(sampler->look, now, quiet_until, sampler->pending);
    uint64_t cost_ns = thread_cpu_ns() - before + (sampler->look->taken - taken) * sampler->worker->walk_ns;
    sampler->cost_ns = (sampler->cost_ns * 7 + cost_ns) / 8;
    sampler->round_at = now;
    /* At random, so as not to fall into step with the program. */
    sampler->interval = (uint64_t)((double)next_interval(sampler, now) * g_random_double_range(0.6, 1.4));
}

static uint64_t tick(Attachment *self, const Clock *clock)
{
    Sampler *sampler = self->state;
    uint64_t now = clock->ns, grown_at = self->process->started + YOUTH_NS;
    if (sampler->rings->replay->is_paused)
        stop(sampler);
    if (!sampler->pid || sampler->is_off || sampler->rings->replay->is_paused || self->process->ended)
        return UINT64_MAX;
    if (!sampler->is_asked && now < grown_at)
        return grown_at - now;
    if (!sampler->look)
        begin(sampler, now);
    /* A little early will do, so that the rounds of many processes share their ticks. */
    bool is_due = now >= sampler->round_at + sampler->interval * 7 / 8;
    uint64_t checked_at = sampler->checked_at, quiet_until = 0;
    bool was_quiet = sampler->stirred_at + QUIET_CHECK_NS * 4ULL < checked_at;
    /* The kernel adds up all threads for each check. */
    uint64_t patience =
        sampler->rings->replay->calls_begun == sampler->calls_seen ? (now - sampler->stirred_at) / 32 : 0;
    patience = CLAMP(patience, QUIET_CHECK_NS, QUIET_CHECK_NS * 5ULL);
    if (now >= checked_at + patience && has_stirred(sampler, now) && was_quiet)
        quiet_until = checked_at;
    if (is_due || quiet_until)
        take_round(sampler, now, quiet_until);
    uint64_t wait = sampler->round_at + sampler->interval - now;
    /* Unasked, so will a little late. */
    wait = MIN(sampler->is_asked ? wait : MAX(wait, sampler->interval / 2), patience * 5 / 4);
    return sampler->look->options.period_ns ? MIN(wait, period(sampler) * PERIODS_PER_DRAIN) : wait;
}

static bool attach(Attachment *self, G_GNUC_UNUSED const void *prepared)
{
    Process *process = self->process;
    const Settings *settings = process->setup->settings;
    self->state = NEW(Sampler, .worker = self->shared, .rings = &process->rings, .settings = settings,
                      .pid = process->is_in_proc ? process->pid : 0, .rate = settings->sample_rate,
                      .is_off = !settings->sample_rate, .is_asked = settings->is_sample_rate_set,
                      .pending = g_ptr_array_new());
    ((SampleWorker *)self->shared)->processes++;
    if (settings->is_sample_rate_set)
        tick(self, &(Clock){.ns = clock_monotonic_ns()});
    return true;
}

static uint64_t news(const Attachment *self)
{
    const Sampler *sampler = self->state;
    if (sampler->is_off)
        return sampler->sampled.count;
    if (sampler->is_asked)
        return 1 + proc_cpu_ns(self->process->proc.pid);
    /* A quiet service gets its first report when it turns out to be one. */
    return sampler->stirs +
           (!sampler->calls_seen && sampler->checked_at > self->process->started + SERVICE_MS * 1000000ULL);
}

static void reset(Attachment *self)
{
    Sampler *sampler = self->state;
    read_cpu_time(sampler);
    sampler->cpu_ns = sampler->interval = 0;
    sampler->sampled = (Sampled){0};
    sampler->begun_at = clock_monotonic_ns();
    if (sampler->look) {
        look_collect(sampler->look, true, sampler->pending);
        look_settle(sampler->look, sampler->pending);
    }
    FOR_EACH_POINTER (Sample, sample, sampler->pending)
        sample->weight = sample->queued = sample->blocks = sample->repeats = 0;
    if (sampler->profile)
        sample_worker_submit(sampler->worker, (SampleJob){JOB_RESET, .profile = sampler->profile});
}

static void *take_snapshot(Attachment *self, Snapshot *snapshot)
{
    Sampler *sampler = self->state;
    bool is_asked = sampler->is_asked, is_hidden = !sampler->pid && !sampler->is_off;
    if (is_hidden) {
        report_note(snapshot->report,
                    "There are no stack samples: /proc does not show this process to the collector.");
        snapshot->is_wanted |= snapshot->is_root &&
                               proc_cpu_ns(self->process->proc.pid) >= WORTH_A_REPORT_UNASKED_MS * 1000000ULL;
    }
    if (!sampler->profile && !is_asked && !is_hidden)
        return NULL;
    sampler->profile = sampler->profile ?: profile_new(sampler->pid, sampler->worker->modules);
    read_cpu_time(sampler);
    if (sampler->look)
        look_settle(sampler->look, sampler->pending);
    submit(sampler);
    SampleTotals figures = {sampler->rate, sampler->sampled.count, sampler->cpu_ns, sampler->sampled.cpu_ns,
                            sampler->settings->stages};
    cJSON *totals = look_describe(sampler->look, &figures, snapshot->report);
    SampleSection *section =
        NEW(SampleSection, totals, snapshot->calls_begun, is_asked,
            snapshot->kind == SNAPSHOT_PERIODIC && !is_asked, .done = g_async_queue_new());
    sample_worker_submit(sampler->worker, (SampleJob){JOB_DESCRIBE, sampler->profile, .section = section});
    return section;
}

const Feature samples_feature = {.open = sample_worker_new,
                                 .close = sample_worker_free,
                                 .attach = attach,
                                 .detach = detach,
                                 .catch_up = catch_up,
                                 .tick = tick,
                                 .reset = reset,
                                 .news = news,
                                 .snapshot = take_snapshot,
                                 .finish = sample_section_finish};

void samples_set_rate(Process *process, uint64_t rate)
{
    Attachment *attachment = process_attachment(process, &samples_feature);
    if (!attachment)
        return;
    Sampler *sampler = attachment->state;
    stop(sampler);
    sampler->rate = rate ?: sampler->rate;
    sampler->is_off = !rate;
    sampler->is_asked |= rate > 0;
}
