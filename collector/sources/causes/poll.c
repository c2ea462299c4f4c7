#include <math.h>

#include "sources/causes/state.h"

enum { LONGEST_UNREAD_NS = 2000 * MS, SHORTEST_TURN_NS = MS, UNSTAGED_KEPT = 512, PAGE_BYTES = 4096 };

/* The library's own wait for the collector, as at exit, says nothing of the stage. */
static bool is_for_collector(const Process *process, const TaskWait *wait)
{
    return wait->futex % PAGE_BYTES == offsetof(ProcessBlock, answered) &&
           process->block->asked != process->block->answered;
}

static Part read_part(Track *track, char state, uint64_t now)
{
    static const Part parts[] = {
        [TASK_AWAKE] = PART_CPU,       [TASK_ON_TIMER] = PART_TIMER,      [TASK_ON_SOCKET] = PART_SOCKET,
        [TASK_ON_PIPE] = PART_PIPE,    [TASK_LISTENING] = PART_LISTENING, [TASK_ON_FUTEX] = PART_FUTEX,
        [TASK_ON_FAULT] = PART_PAGING, [TASK_ON_ANYTHING] = PART_UNSEEN,
    };
    if (state == 'R')
        return PART_CPU;
    Watch *watch = track->watch;
    int pid = watch->process->pid;
    TaskWait wait = task_read_wait(pid, track->tid, state);
    if (is_for_collector(watch->process, &wait))
        return PART_UNREAD;
    track->is_on_mutex = wait.is_for_mutex;
    watch->hides_waits |= wait.is_hidden;
    watch->hides_calls |= wait.kind == TASK_ON_FUTEX && !wait.futex;
    return wait.kind == TASK_ON_FUTEX && gil_is_at(&watch->gil, pid, wait.futex, now) ? PART_GIL
                                                                                      : parts[wait.kind];
}

static double rise(uint64_t from, uint64_t to)
{
    return (double)(to - MIN(from, to));
}

/* For Window.sleeps. Each sleep but the last ends with a turn on a core. The exact count is the dearest to
 * read, and says no more of a thread that has not run for long enough to be preempted. */
static double count_sleeps(Track *track, const TaskTimes *times, Part before)
{
    bool has_turns = times && track->has_counters;
    double most = has_turns ? rise(track->times.turns, times->turns) + 1 : INFINITY;
    uint64_t known = track->sleeps, sleeps;
    if ((has_turns && part_is_sleep(before) && part_is_sleep(track->seen) &&
         rise(track->times.cpu_ns, times->cpu_ns) < SHORTEST_TURN_NS) ||
        !task_read_sleeps(track->watch->process->pid, track->tid, &sleeps))
        return most;
    track->sleeps = sleeps;
    return fmin(rise(known, sleeps) + (before != PART_CPU), most + (before == PART_CPU));
}

/* Sets track->seen. */
static Window read_thread(Track *track, const Thread *thread, uint64_t now)
{
    Watch *watch = track->watch;
    int pid = watch->process->pid;
    Window window = {track->read_at, .end = now};
    TaskTimes times;
    TaskState state = track->state;
    Part before = track->seen;
    bool has_times = task_read_times(pid, track->tid, &times);
    bool has_moved = !has_times || times.turns != track->times.turns || times.cpu_ns != track->times.cpu_ns;
    if (has_moved || !part_is_sleep(before) || piece_at(track, track->pieces->len - 1)->seen == PART_UNREAD) {
        bool has_state = task_read_state(pid, track->tid, &state);
        watch->has_states |= has_state;
        watch->hides_faults |= state.hides_faults;
        track->seen = has_state ? read_part(track, state.state, now) : PART_UNREAD;
    }
    /* It can have gone to sleep in between only if it has left its core. */
    bool has_left = times.turns != track->times.turns || track->seen != before || !has_times;
    window.sleeps = has_left ? count_sleeps(track, has_times ? &times : NULL, before) : before != PART_CPU;
    if (rings_has_news(&watch->process->rings, thread) && part_is_sleep(track->seen))
        track->seen = PART_UNREAD; /* in some later stretch */

    window.is_exact = part_is_sleep(track->seen);
    window.cpu_ns = rise(track->times.cpu_ns, times.cpu_ns);
    window.queued_ns = rise(track->times.queued_ns, times.queued_ns);
    window.faults = rise(track->state.faults, state.faults);
    window.system_ns = rise(track->state.system_ns, state.system_ns);
    /* A thread's counters begin at its birth, which may have been just before its first event. */
    window.is_counted =
        has_times && watch->has_states &&
        (track->has_counters || window.cpu_ns + window.queued_ns <= rise(window.start, now) + MS);
    watch->has_counters |= track->has_counters = has_times;
    track->read_due = has_moved ? 0 : now + MIN((now - thread->now) / 4, LONGEST_UNREAD_NS);
    track->times = times;
    track->state = state;
    return window;
}

/* What the threads that have stages did since the last poll. */
typedef struct {
    double cpu_ns, awake_inside_ns;
    uint64_t inside_at;
    unsigned awake;
    bool has_moved_inside;
} Staged;

static void poll_thread(Track *track, const Thread *thread, uint64_t now, Staged *staged)
{
    unsigned first = track->split;
    if (thread->now <= track->read_at && track->asleep_until > track->cut_at && track->asleep_until < now)
        track_cut(track, thread, track->asleep_until); /* it may be in another kind of sleep by now */
    /* An open stretch that is still brief gets no time, but shows where the thread was. */
    bool is_brief = now - thread->now < BRIEF_STRETCH_NS;
    Piece *open = track_cut(track, thread, is_brief ? thread->now : now);
    open->end = is_brief ? open->start : open->end;
    Window window = read_thread(track, thread, now);
    if (track->seen != PART_UNREAD && !is_brief) {
        open->seen = track->seen;
        place_add_sample(open->place, track->seen);
        open->place->tally.mutex_samples += track->seen == PART_FUTEX && track->is_on_mutex;
    }
    /* No piece has this sample, and a known sleeper is not read again until it has run. */
    if (is_brief && part_is_sleep(track->seen))
        track->seen = PART_UNREAD;
    track->is_recorded = thread->has_recorded;
    track->is_worker = thread->region != NULL;
    double cpu_ns = split_window(track, &window);
    staged->cpu_ns += track->is_recorded || track->is_worker ? cpu_ns : 0;
    staged->has_moved_inside |= thread->top && !track->read_due;
    if (!track->is_recorded || track->is_worker)
        return;
    staged->awake_inside_ns += cpu_ns;
    for (unsigned i = first; i < track->pieces->len; i++) {
        const Piece *piece = piece_at(track, i);
        staged->awake_inside_ns += place_is_outside(piece->place)
                                       ? -parts_cpu(&piece->parts)
                                       : parts_sum(&piece->parts, PART_CORE, PART_THROTTLED);
    }
}

/* Its last moments were not read. */
static void see_off(Track *track, Staged *staged)
{
    track->is_gone = true;
    track->inside_at = track->cut_at;
    for (unsigned i = track->split; i < track->pieces->len; i++) {
        const Piece *piece = piece_at(track, i);
        track->is_recorded |= piece->is_judged;
        staged->inside_at = piece->is_judged ? MAX(staged->inside_at, piece->end) : staged->inside_at;
    }
    staged->cpu_ns +=
        split_window(track, &(Window){track->read_at, .end = MAX(track->cut_at, track->read_at)});
    track->watch->is_waiting_to_settle = true;
}

/* While a stage is awake, threads that have no stages may be its helpers, as in a BLAS library. */
static void count_process(Watch *watch, const Staged *staged, uint64_t cpu_ns, uint64_t now)
{
    uint64_t first = watch_frames(watch)->first_call_at;
    double ns = rise(watch->polled_at, now), cpu = rise(watch->cpu_ns, cpu_ns);
    watch->cpu_ns = MAX(watch->cpu_ns, cpu_ns);
    if (!first || !(ns > 0))
        return;
    watch->busy_cores += (cpu / ns - watch->busy_cores) / 16;
    double early = share_of(rise(watch->polled_at, first), ns),
           late = share_of(rise(staged->inside_at, now), ns);
    double unstaged = early > 0 ? 0 : cpu - staged->cpu_ns + watch->unstaged_owed;
    watch->unstaged_owed = CLAMP(unstaged, -100.0 * MS, 0);
    double judged = CLAMP(unstaged - staged->awake_inside_ns * MAX(watch->cores - 1, 1), 0, ns);
    if (unstaged > ns / 4) {
        if (watch->unstaged->len >= 2 * UNSTAGED_KEPT)
            g_array_remove_range(watch->unstaged, 0, UNSTAGED_KEPT);
        g_array_append_vals(watch->unstaged, &(Unstaged){watch->polled_at, now, unstaged / ns, judged / ns},
                            1);
    }
    if (late < 1) {
        watch->span_cpu_ns += watch->trailing_cpu_ns + cpu * fmax(1 - early - late, 0);
        watch->unstaged_ns += watch->trailing_unstaged_ns + judged * (1 - late);
        watch->trailing_cpu_ns = watch->trailing_unstaged_ns = 0;
    }
    watch->trailing_cpu_ns += cpu * late;
    watch->trailing_unstaged_ns += judged * late;
}

bool tracks_need_poll(Watch *watch, uint64_t now)
{
    FOR_EACH_VALUE (const Thread, thread, watch_frames(watch)->threads) {
        if (!thread->now || now < thread->now + LONG_STRETCH_NS)
            continue;
        const Track *track = track_of(watch, thread->tid, thread->now);
        bool sleeps_on = thread->now <= track->read_at && part_is_sleep(track->seen) &&
                         (!thread->top || now < track->read_due);
        if (!sleeps_on && !place_always_sleeps(track_present_place(watch, thread)))
            return true;
    }
    return watch->has_stalled;
}

bool tracks_are_stalling(Watch *watch, uint64_t now)
{
    FOR_EACH_VALUE (const Thread, thread, watch_frames(watch)->threads) {
        if (!thread->top || thread->now <= watch->polled_at || now < thread->now + LONG_STRETCH_NS)
            continue;
        TaskState state = {0};
        if (piece_stall_ns(
                &(Piece){track_present_place(watch, thread), thread->now, thread->now, .end = now}) > 0 &&
            task_read_state(watch->process->pid, thread->tid, &state) && state.state == 'R')
            return true;
    }
    return false;
}

void tracks_poll(Watch *watch, uint64_t now, bool all)
{
    const Frames *frames = watch_frames(watch);
    uint64_t cpu_ns = proc_cpu_ns(watch->process->pid);
    bool has_run = cpu_ns != watch->cpu_ns;
    Staged staged = {0};
    now = MAX(now, frames->now);
    FOR_EACH_VALUE (const Thread, thread, frames->threads) {
        if (!thread->now)
            continue;
        Track *track = track_of(watch, thread->tid, thread->now);
        track->is_gone = false;
        if (!has_run && part_is_sleep(track->seen) &&
            MAX(track->read_at, track->asleep_until) >= watch->polled_at)
            track->asleep_until = now;
        track->inside_at = thread->top ? now : thread->left_at;
        staged.inside_at = thread->has_recorded ? MAX(staged.inside_at, track->inside_at) : staged.inside_at;
        if (all || thread->now > track->read_at || !part_is_sleep(track->seen) ||
            (has_run && now >= track->read_due))
            poll_thread(track, thread, MAX(now, track->read_at), &staged);
        staged.awake += !part_is_sleep(track->seen);
    }
    if (g_hash_table_size(watch->tracks) != g_hash_table_size(frames->threads) || has_run || all) {
        FOR_EACH_VALUE (Track, track, watch->tracks)
            if (!track->is_gone && !g_hash_table_contains(frames->threads, GINT_TO_POINTER(track->tid)))
                see_off(track, &staged);
    }
    if (staged.has_moved_inside && frames->first_call_at)
        watch->active_at = now;
    if (frames->first_call_at && (has_run || all))
        quota_poll(watch, now);
    count_process(watch, &staged, cpu_ns, now);
    watch->model->awake += staged.awake - watch->awake;
    watch->awake = staged.awake;
    watch->polled_at = now;
    watch->has_stalled = watch->is_putting_off = watch->has_let_stall_pass = false;
}
