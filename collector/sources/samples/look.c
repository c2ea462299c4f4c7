#include "sources/samples/look.h"

#include <string.h>
#include <sys/syscall.h>

#include "base/proc.h"
#include "sources/samples/waiting.h"
#include "store/clock.h"

enum { SECOND_NS = 1000000000, TICK_NS = 10000000 };
#define WORKS 0.005 /* the share of the process's CPU time from which a thread is more than a heartbeat */

Look *look_new(LookOptions options)
{
    Look *look = NEW(Look, options, .running = running_new(options.pid, options.period_ns),
                     .asked = g_ptr_array_new());
    tasks_init(&look->tasks, options.pid);
    return look;
}

void look_free(Look *look)
{
    FOR_EACH_POINTER (Sample, sample, look->asked)
        sample_free(sample);
    g_ptr_array_unref(look->asked);
    g_clear_pointer(&look->python, python_free);
    running_free(look->running);
    tasks_clear(&look->tasks);
    g_free(look->throttling.quota.folder);
    g_free(look->unknown_python);
    g_free(look);
}

/* A plugin may bring one at any time, but mostly early. */
static void search_for_python(Look *look, uint64_t now)
{
    if (look->python || look->unknown_python ||
        (look->searched_at && now - look->searched_at < CLAMP(look->searched_at - look->started_at,
                                                              SECOND_NS / 2, 60ULL * SECOND_NS)))
        return;
    look->searched_at = now;
    Interpreter interpreter;
    if (look->is_unreadable || !interpreter_find(&interpreter, look->options.pid) ||
        (look->unknown_python = interpreter_lay_out(&interpreter)))
        return;
    look->python = python_new(&interpreter, look->options.routines);
    /* A timer's sample is read long after, when the Python frames are others. */
    if (look->options.period_ns) {
        running_free(look->running);
        look->running = running_new(look->options.pid, look->options.period_ns = 0);
    }
}

static bool is_python_thread(Look *look, Task *task, uint64_t now)
{
    if (!look->python)
        return false;
    bool is_known = g_hash_table_contains(look->python->states, GINT_TO_POINTER(task->inner_tid));
    task->sought_at = task->sought_at ? task->sought_at : now;
    /* A thread gets its state soon after it starts, or at any time if it calls back into Python. */
    if (!is_known && now > look->listed_at + MIN((now - task->sought_at) / 4, SECOND_NS)) {
        python_list_threads(look->python);
        look->listed_at = now;
    }
    return g_hash_table_contains(look->python->states, GINT_TO_POINTER(task->inner_tid));
}

static void name_thread(Look *look, Task *task, const PythonStack *stack, Sample *sample)
{
    bool is_due =
        !task->named_at || sample->ns > task->named_at + (task->has_python_name ? 5ULL : 1) * SECOND_NS;
    /* A thread that is only starting has no frames yet. */
    enum { EAGER_TRIES = 3 };
    is_due |= !task->has_python_name && stack && stack->count && task->name_tries++ < EAGER_TRIES;
    if (is_due && (!task->has_python_name || (stack && stack->count))) {
        task->named_at = sample->ns;
        g_autofree char *name = stack && stack->count ? python_thread_name(look->python, stack) : NULL;
        if (!name && look->python && task->tid == look->options.pid)
            name = g_strdup("MainThread");
        task->has_python_name |= name != NULL;
        if (!task->has_python_name)
            name = task_read_name(look->options.pid, task->tid);
        const char *end;
        if (name &&
            (g_utf8_validate(name, (gssize)MIN(strlen(name), sizeof task->name - 1), &end), end > name))
            g_strlcpy(task->name, name, (size_t)(end - name) + 1);
    }
    memcpy(sample->thread, task->name, sizeof sample->thread);
}

static void add_python(Look *look, Task *task, Sample *sample)
{
    PythonStack stack;
    stack.count = 0;
    if (look->python && python_read_stack(look->python, task->inner_tid, sample->ns, &stack)) {
        sample->python = g_memdup2(stack.frames, stack.count * sizeof *stack.frames);
        sample->python_count = stack.count;
    }
    if (task->tid == look->options.pid) {
        look->is_importing = false;
        for (unsigned i = 0; i < sample->python_count; i++)
            look->is_importing |= sample->python[i].routine->kind == CODE_PY_IMPORT;
    }
    sample->is_beside_python =
        look->python && !g_hash_table_contains(look->python->states, GINT_TO_POINTER(task->inner_tid));
    name_thread(look, task, &stack, sample);
}

static bool has_stages(const Look *look, const Task *task)
{
    return look->options.has_stages && look->options.has_stages(look->options.data, task->tid);
}

static void judge_sleep(const Look *look, Task *task, const TaskCall *sleep, uint64_t interval,
                        Sample *sample)
{
    const Tasks *tasks = &look->tasks;
    double whole_ns = (double)(tasks->cpu_ns - tasks->cpu_at_start);
    bool works = has_stages(look, task) ||
                 (whole_ns > 0 ? (double)(task->cpu_ns - task->cpu_at_start) >= WORKS * whole_ns &&
                                     task->recent_cpu >= WORKS * tasks->recent_cpu
                               : task->tid == tasks->pid);
    const char *file = sample->python_count ? sample->python[0].routine->module : NULL;
    TaskState state = {.state = 'S'};
    if (sleep->number != SYS_futex)
        task_read_state(tasks->pid, task->tid, &state);
    TaskWait wait = task_wait_in_call(tasks->pid, sleep, state.state);
    bool is_for_child = sleep->number == SYS_wait4 || sleep->number == SYS_waitid;
    if (wait.kind == TASK_ON_FUTEX && look->python && python_is_gil(look->python, wait.futex))
        sample->cause = CAUSE_GIL;
    else if (sleep->number == SYS_futex &&
             windows_enter(&task->windows, tasks->pid, sleep, sample, task->cpu_ns, interval))
        sample->cause = CAUSE_QUEUE;
    else if (sleep->number < 0 || g_ascii_tolower(state.state) == 't') /* which is stopped */
        sample->cause = wait.kind == TASK_ON_FAULT ? CAUSE_FAULTS : CAUSE_UNKNOWN;
    else
        sample->cause = wait.kind == TASK_ON_FUTEX || is_for_child ? CAUSE_PEER : CAUSE_IO;
    bool awaits_work = wait.kind == TASK_LISTENING || !works || g_strcmp0(file, "selectors.py") == 0 ||
                       g_strcmp0(file, "multiprocessing/connection.py") == 0 ||
                       g_strcmp0(file, "zmq/sugar/poll.py") == 0;
    sample->is_idle = sample->cause == CAUSE_PEER || (sample->cause == CAUSE_IO && awaits_work);
    sample->crowding = tasks->recent_queued / MAX(tasks->recent_queued + tasks->recent_cpu, 1);
}

static void settle(Task *task, bool is_last, GPtrArray *samples)
{
    if (task->asleep_since && (task->owed_ns || is_last))
        g_ptr_array_add(samples, NEW(Sample, task->asleep_since, task->owed_ns, .tid = task->tid,
                                     .is_repeat = true, .is_last = is_last, .repeats = task->owed_rounds));
    task->owed_rounds = 0;
    if (task->asleep_since || is_last)
        task->owed_ns = 0;
    task->asleep_since = is_last ? 0 : task->asleep_since;
}

typedef struct {
    uint64_t now, since;
    bool is_quiet; /* the process has used next to no CPU time */
    GPtrArray *samples;
    uint64_t gil_wait_ns;
} Round;

static void sample_runner(Look *look, Task *task, Sample *sample, Round *round)
{
    double ready = task->recent_cpu + task->recent_queued;
    if (round->is_quiet)
        sample->weight = MIN(sample->weight, (uint64_t)ready);
    /* One that has not had a core lately is still waiting for it. */
    sample->queued =
        ready > 0 ? (uint64_t)((double)sample->weight * task->recent_queued / ready) : sample->weight;
    sample->weight -= sample->queued;
    GilHolder holder = look->python ? python_gil_holder(look->python) : (GilHolder){0};
    sample->cause = holder.tid == task->inner_tid && holder.is_collecting ? CAUSE_GC : CAUSE_COMPUTING;
    /* Asked first, so that the two halves of the stack are microseconds apart. */
    bool is_asked = running_ask(look->running, task->tid, round->now);
    sample->ns = is_asked ? clock_monotonic_ns() : sample->ns;
    add_python(look, task, sample);
    double kept = tasks_hold_to_cpu_time(&look->tasks, task, sample->weight);
    sample->weight = (uint64_t)(kept * (double)sample->weight);
    sample->queued = (uint64_t)(kept * (double)sample->queued);
    look->stackless += !is_asked;
    g_ptr_array_add(is_asked ? look->asked : round->samples, sample);
}

static void sample_task(Look *look, Task *task, uint64_t weight, Round *round)
{
    TaskCall sleep;
    ThreadState state = waiting_read(look->options.pid, task->tid, &sleep);
    /* Where /proc does not say, a thread is taken to run as often as it has lately. */
    if (state == THREAD_UNSEEN) {
        look->unseen++;
        if (g_random_double() * look->tasks.recent_ns < task->recent_cpu + task->recent_queued &&
            look->unseen > look->seen)
            state = THREAD_RUNS;
    } else {
        look->seen++;
    }
    if (state == THREAD_UNSEEN || (state == THREAD_RUNS && look->options.period_ns))
        return;
    Sample *sample =
        NEW(Sample, clock_monotonic_ns(), weight, .tid = task->tid, .is_waiting = state == THREAD_SLEEPS);
    sample->throttled = look->throttling.share;
    look->taken++;
    if (state == THREAD_RUNS) {
        task->moved_at = round->now;
        sample_runner(look, task, sample, round);
        return;
    }
    add_python(look, task, sample);
    if (waiting_copy(look->options.pid, &sleep, sample))
        task->asleep_since = sample->ns;
    judge_sleep(look, task, &sleep, round->since, sample);
    sample->is_new_wait = task->has_moved;
    task->is_sleep_judged = !sample->is_idle || has_stages(look, task);
    task->may_turn_idle = !sample->is_idle && !has_stages(look, task);
    if (sample->cause == CAUSE_GIL) {
        round->gil_wait_ns += weight;
        task->asleep_since = 0;
    }
    sample->may_repeat = task->asleep_since != 0;
    g_ptr_array_add(round->samples, sample);
}

/* Some of them, at random, stand for all. */
static void sample_some(Look *look, GPtrArray *tasks, uint64_t since, Round *round)
{
    unsigned all = tasks->len, count = MIN(all, look->options.breadth);
    for (unsigned i = 0; i < count; i++) {
        Task *task = g_ptr_array_remove_index_fast(tasks, (unsigned)g_random_int_range(0, (int)tasks->len));
        sample_task(look, task, since * all / count, round);
    }
}

static void sample_gil_holder(Look *look, Round *round)
{
    GilHolder holder = python_gil_holder(look->python);
    FOR_EACH_VALUE (Task, task, look->tasks.all) {
        if (task->inner_tid != holder.tid)
            continue;
        Sample *sample = NEW(Sample, clock_monotonic_ns(), .blocks = round->gil_wait_ns, .tid = task->tid,
                             .cause = holder.is_collecting ? CAUSE_GC : CAUSE_COMPUTING);
        add_python(look, task, sample);
        g_ptr_array_add(round->samples, sample);
    }
}

/* The scheduler's figures do not show that until it has had a core. */
static bool has_been_woken(const Look *look, const Task *task, uint64_t now, unsigned *rechecks)
{
    TaskCall call;
    return task->asleep_since && task->is_sleep_judged && task_is_warm(task, now) &&
           (*rechecks)++ < look->options.breadth &&
           waiting_read(look->options.pid, task->tid, &call) == THREAD_RUNS;
}

static gboolean has_gone(G_GNUC_UNUSED void *tid, void *task, G_GNUC_UNUSED void *unused)
{
    return ((const Task *)task)->is_gone;
}

void look_round(Look *look, uint64_t now, uint64_t quiet_until, GPtrArray *samples)
{
    look_collect(look, true, samples);
    look->started_at = look->started_at ? look->started_at : now;
    uint64_t since = look->looked_at ? now - look->looked_at : 0, cpu_before = look->tasks.cpu_ns;
    uint64_t quiet = quiet_until > look->looked_at ? MIN(quiet_until - look->looked_at, since) : 0;
    look->looked_at = now;
    tasks_update(&look->tasks, proc_cpu_ns(look->options.pid), now);
    if (look->tasks.cpu_ns != cpu_before || !look->searched_at) {
        /* A server may drop its privileges at any time. */
        look->is_unreadable = memory_is_refused(look->options.pid);
        look->refusals += look->is_unreadable;
        search_for_python(look, now);
    }
    throttling_update(&look->throttling, &look->tasks, now);
    Round round = {now, since, since > TICK_NS * 20ULL && look->tasks.cpu_ns - cpu_before < since / 50,
                   .samples = samples};

    g_autoptr(GPtrArray) foremost = g_ptr_array_new(), others = g_ptr_array_new();
    unsigned cold = 0, rechecks = 0;
    FOR_EACH_VALUE (Task, task, look->tasks.all) {
        bool has_moved = task->has_moved || task->is_gone || has_been_woken(look, task, now, &rechecks);
        task->owed_ns += has_moved ? quiet : task->asleep_since || !task_is_warm(task, now) ? since : 0;
        if (has_moved) {
            settle(task, true, samples);
            windows_leave(&task->windows, task->cpu_ns, now);
        }
        if (task->asleep_since && task->may_turn_idle && now > task->asleep_since + SECOND_NS) {
            task->owed_ns -= since;
            settle(task, true, samples);
            task->owed_ns = task_is_warm(task, now) ? 0 : since;
        }
        task->owed_rounds += task->asleep_since && task->is_sleep_judged;
        if (task->is_gone || task->asleep_since || !since)
            continue;
        bool is_foremost = is_python_thread(look, task, now) || has_stages(look, task);
        if (task_is_warm(task, now)) {
            g_ptr_array_add(is_foremost ? foremost : others, task);
        } else if (!look->is_unreadable && cold++ < 2 * look->options.breadth) {
            /* It stays where it is, so it can wait for its turn. */
            sample_task(look, task, task->owed_ns, &round);
            task->owed_ns = 0;
        }
    }
    look->is_behind = !since || cold > 2 * look->options.breadth;
    sample_some(look, foremost, since - quiet, &round);
    sample_some(look, others, since - quiet, &round);
    if (round.gil_wait_ns)
        sample_gil_holder(look, &round);
    g_hash_table_foreach_remove(look->tasks.all, has_gone, NULL);
}

/* The stack is the asked one's if it came in time, and has all the native frames that run the Python ones. */
static void complete(Sample *sample, Sample *native)
{
    enum { CLOCK_SLACK_NS = 200000 };
    if (native->ns + CLOCK_SLACK_NS < sample->ns ||
        (sample->python_count && sample->python[0].sp < native->registers[REGISTER_SP]))
        return;
    sample->ns = native->ns;
    sample->known = native->known;
    sample->is_in_kernel = native->is_in_kernel;
    memcpy(sample->registers, native->registers, sizeof sample->registers);
    sample->stack = g_steal_pointer(&native->stack);
    sample->stack_size = native->stack_size;
}

void look_collect(Look *look, bool all, GPtrArray *samples)
{
    if (!look->options.period_ns && !look->asked->len && !all)
        return;
    g_autoptr(GPtrArray) taken = g_ptr_array_new();
    look->status = running_update(look->running, clock_monotonic_ns());
    running_read(look->running, taken);
    FOR_EACH_POINTER (Sample, native, taken) {
        Task *task = g_hash_table_lookup(look->tasks.all, GINT_TO_POINTER(native->tid));
        if (look->options.period_ns) {
            if (task)
                name_thread(look, task, NULL, native);
            native->throttled = look->throttling.share;
            if (task && task->recent_cpu > 0)
                native->queued = (uint64_t)((double)native->weight * task->recent_queued / task->recent_cpu);
            g_ptr_array_add(samples, native);
            continue;
        }
        FOR_EACH_POINTER (Sample, sample, look->asked)
            if (sample->tid == native->tid && !sample->known)
                complete(sample, native);
        sample_free(native);
    }
    for (unsigned i = look->asked->len; i-- > 0;)
        if (all || ((const Sample *)look->asked->pdata[i])->known)
            g_ptr_array_add(samples, g_ptr_array_remove_index_fast(look->asked, i));
}

void look_settle(Look *look, GPtrArray *samples)
{
    FOR_EACH_VALUE (Task, task, look->tasks.all)
        settle(task, false, samples);
}
