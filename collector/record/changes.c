#include "record/changes.h"

#include "record/change_reply.h"
#include "record/control.h"
#include "record/processes.h"
#include "sources/live/rehook.h"
#include "sources/live/summon.h"

/* A process that was forked before its parent's turn is found by the next round. */
enum { ROUNDS = 4, INTERPRETER_DEADLINE_NS = 3000U * MS };

typedef struct {
    int pid;
    bool adds;
    char *entries;
    Reply *reply; /* until its turn */
} Step;

typedef struct Job Job;
struct Job {
    void (*work)(const Collector *collector, Job *job); /* on the worker */
    void (*finish)(Changes *changes, Job *job);
    GHashTable *known;
    GArray *members;
    int pid;
    const Reselection *reselection;
    uint32_t python_patterns; /* 0 unless its interpreter is to take them */
    GArray *changes;
    const char *refusal;
    ChangeReply *reply;
};

struct Changes {
    Collector *collector;
    Worker *worker;
    GAsyncQueue *finished;
    Reselector *reselector;
    GArray *steps;            /* all orders so far */
    unsigned begun;           /* how many of them */
    GHashTable *strangers;    /* the PID of a child of fork that has no block yet -> its Steering */
    GHashTable *python_lists; /* Selection -> an offset in the plans */

    /* The order in hand. */
    ChangeReply *reply;
    GHashTable *seen;    /* PIDs */
    GHashTable *awaited; /* a PID -> the list that its interpreter is to take */
    unsigned jobs, round;
    bool has_found;
    uint64_t deadline;
    double at_ms;
};

static void work(void *data, void *context)
{
    Job *job = data;
    Changes *changes = context;
    job->work(changes->collector, job);
    g_async_queue_push(changes->finished, job);
    futex_ring(&changes->collector->store->recording->doorbell);
}

static void job_free(void *data)
{
    g_autofree Job *job = data;
    g_clear_pointer(&job->known, g_hash_table_unref);
    g_clear_pointer(&job->members, g_array_unref);
    g_clear_pointer(&job->changes, g_array_unref);
}

static void submit(Changes *changes, Job job)
{
    changes->jobs += job.finish != NULL;
    worker_submit(changes->worker, g_memdup2(&job, sizeof job));
}

static void clear_step(void *data)
{
    Step *step = data;
    g_free(step->entries);
    g_clear_pointer(&step->reply, reply_unref);
}

Changes *changes_new(Collector *collector)
{
    Changes *changes =
        NEW(Changes, collector, .finished = g_async_queue_new_full(job_free), .reselector = reselector_new(),
            .steps = array_owning(sizeof(Step), clear_step),
            .strangers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)steering_free),
            .python_lists = g_hash_table_new(NULL, NULL), .seen = g_hash_table_new(NULL, NULL),
            .awaited = g_hash_table_new(NULL, NULL));
    changes->worker = worker_new("mip-change", work, changes);
    return changes;
}

void changes_stop(Changes *changes)
{
    worker_free(changes->worker);
    if (changes->reply)
        change_reply_send(changes->reply, changes->collector->planner);
}

void changes_free(Changes *changes)
{
    g_async_queue_unref(changes->finished);
    g_array_unref(changes->steps);
    g_hash_table_unref(changes->strangers);
    g_hash_table_unref(changes->python_lists);
    g_hash_table_unref(changes->seen);
    g_hash_table_unref(changes->awaited);
    reselector_free(changes->reselector);
    g_free(changes);
}

/* ---- What a process should have ---- */

static const Reselection *take_step(const Changes *changes, const Selection *selection, unsigned index)
{
    const Step *step = &g_array_index(changes->steps, Step, index);
    return reselect(changes->reselector, selection, step->adds, step->entries);
}

static bool is_meant(const Changes *changes, unsigned index, int pid)
{
    return control_covers(&changes->collector->control, g_array_index(changes->steps, Step, index).pid, pid);
}

static const Selection *after_steps(const Changes *changes, const Setup *setup, int pid, unsigned count)
{
    const Selection *selection = setup->selection;
    for (unsigned i = 0; i < count; i++)
        selection = is_meant(changes, i, pid) ? take_step(changes, selection, i)->selection : selection;
    return selection;
}

static uint32_t python_list(const Changes *changes, const Selection *selection)
{
    uint32_t offset = GPOINTER_TO_UINT(g_hash_table_lookup(changes->python_lists, selection));
    if (offset)
        return offset;
    g_autoptr(GString) lines = g_string_new(NULL);
    FOR_EACH_POINTER (const Pattern, pattern, selection->patterns) {
        if (!pattern->is_python)
            continue;
        g_string_append_printf(lines, "%u\t", planner_number_pattern(changes->collector->planner, pattern));
        setup_describe_for_python(pattern, lines);
    }
    offset = store_add_answer(changes->collector->store, lines->str, lines->len + 1);
    g_hash_table_insert(changes->python_lists, (void *)selection, GUINT_TO_POINTER(offset));
    return offset;
}

static Process *find_process(const Changes *changes, int pid)
{
    FOR_EACH_POINTER (Process, process, changes->collector->processes)
        if (process->pid == pid && process->proc.pid && !process->is_gone)
            return process;
    return NULL;
}

static Steering *find_steering(const Changes *changes, int pid)
{
    const Process *process = find_process(changes, pid);
    return process ? process->steering : g_hash_table_lookup(changes->strangers, GINT_TO_POINTER(pid));
}

static void give_selection(const Changes *changes, Process *process, const Selection *selection)
{
    process->selection = selection;
    process->block->has_default_stages = false;
    process->steering = process->steering ?: steering_new(NULL);
    process->block->python_patterns = python_list(changes, selection);
}

void changes_admit(Changes *changes, Process *process)
{
    const Selection *selection = after_steps(changes, process->setup, process->pid, changes->begun);
    if (selection == process->selection)
        return;
    void *pid = GINT_TO_POINTER(process->pid);
    bool is_forked = process->block->setup;
    if (is_forked && !g_hash_table_steal_extended(changes->strangers, pid, NULL, (void **)&process->steering))
        process->steering = steering_new(find_steering(changes, process->ppid));
    give_selection(changes, process, selection);
}

/* ---- One process ---- */

static bool names_any(const Reselection *reselection, bool is_python)
{
    FOR_EACH_POINTER (const Pattern, pattern, reselection->named)
        if (pattern->is_python == is_python)
            return true;
    return false;
}

static void change_process(const Collector *collector, Job *job)
{
    const Reselection *reselection = job->reselection;
    g_autoptr(Program) program = program_open(job->pid, collector->store->folder);
    job->changes = stage_changes_new();
    job->refusal = program ? program->refusal : NULL;
    if (program && !job->refusal && names_any(reselection, false))
        job->refusal = rehook(program, collector->planner, collector->store, reselection->selection,
                              reselection->named, job->changes);
    if (!program || job->refusal || !(program->handles.python.slot || program->handles.python.problem))
        job->python_patterns = 0;
    if (job->python_patterns)
        job->refusal = summon_adapter(program, job->python_patterns);
    /* What fails as a process ends is no news. */
    if (program && !program->refusal && !program_read(program, program->handles_at, &(char){0}, 1)) {
        g_array_set_size(job->changes, 0);
        job->refusal = NULL;
        job->python_patterns = 0;
    }
}

static void take_changes(Changes *changes, Job *job)
{
    Process *process = find_process(changes, job->pid);
    Steering *steering = find_steering(changes, job->pid);
    if (!steering)
        return;
    if (process)
        processes_catch_up(changes->collector, process);
    steering_take(steering, job->changes, process ? &process->replay.frames : NULL);
    change_reply_add_news(changes->reply, steering->news);
    if (job->refusal)
        change_reply_add_refusal(changes->reply, job->pid, job->refusal);
    else if (job->python_patterns)
        g_hash_table_insert(changes->awaited, GINT_TO_POINTER(job->pid),
                            GUINT_TO_POINTER(job->python_patterns));
    changes->deadline = changes->collector->clock.ns + INTERPRETER_DEADLINE_NS;
}

static void begin_process(Changes *changes, int pid, Process *process, const Setup *setup)
{
    unsigned index = changes->begun - 1;
    const Reselection *reselection = take_step(changes, after_steps(changes, setup, pid, index), index);
    if (process)
        give_selection(changes, process, reselection->selection);
    else if (!find_steering(changes, pid))
        g_hash_table_insert(changes->strangers, GINT_TO_POINTER(pid),
                            steering_new(find_steering(changes, proc_status_number(pid, "PPid"))));
    Steering *steering = find_steering(changes, pid);
    steering->python_patterns = 0;
    steering->ordered_ms = changes->at_ms;
    g_array_set_size(steering->news, 0);
    g_autofree char *name = process ? g_strdup(process->program) : proc_read(pid, "comm", NULL);
    change_reply_add_process(changes->reply, pid, name ? g_strchomp(name) : "", reselection);
    submit(changes,
           (Job){change_process, take_changes, .pid = pid, .reselection = reselection,
                 .python_patterns =
                     names_any(reselection, true) ? python_list(changes, reselection->selection) : 0});
}

/* ---- One order ---- */

static void list_members(const Collector *collector, Job *job)
{
    job->members = program_list(collector->store->folder, job->known);
}

static gboolean has_ended(void *pid, G_GNUC_UNUSED void *steering, G_GNUC_UNUSED void *unused)
{
    return proc_has_ended(&(Proc){GPOINTER_TO_INT(pid), -1});
}

static void take_members(Changes *changes, Job *job)
{
    Collector *collector = changes->collector;
    processes_take_arrivals(collector);
    g_hash_table_foreach_remove(changes->strangers, has_ended, NULL);
    changes->has_found = false;
    FOR_EACH (const Member, member, job->members) {
        Process *process = find_process(changes, member->pid);
        const Setup *inherited = process ? NULL : setups_find(&collector->setups, member->setup);
        const Setup *setup = process && !process->ended ? process->setup : inherited;
        if (setup && setup->welcome && is_meant(changes, changes->begun - 1, member->pid) &&
            g_hash_table_add(changes->seen, GINT_TO_POINTER(member->pid))) {
            begin_process(changes, member->pid, process, setup);
            changes->has_found = true;
        }
        g_clear_pointer(&inherited, setup_release);
    }
}

static void begin_round(Changes *changes)
{
    GHashTable *known = g_hash_table_new(NULL, NULL);
    FOR_EACH_POINTER (const Process, process, changes->collector->processes)
        if (process->is_in_proc && !process->is_gone)
            g_hash_table_add(known, GINT_TO_POINTER(process->pid));
    changes->round++;
    submit(changes, (Job){list_members, take_members, .known = known});
}

static void begin_order(Changes *changes)
{
    Collector *collector = changes->collector;
    Step *step = &g_array_index(changes->steps, Step, changes->begun++);
    changes->reply = change_reply_new(g_steal_pointer(&step->reply), step->adds);
    changes->round = 0;
    changes->at_ms =
        ns_to_ms(collector->clock.ns - clock_ns(&collector->clock, collector->store->preface.started));
    g_hash_table_remove_all(changes->seen);
    begin_round(changes);
}

static gboolean has_answered(void *pid, void *list, void *data)
{
    Changes *changes = data;
    Steering *steering = find_steering(changes, GPOINTER_TO_INT(pid));
    bool has_taken = steering && steering->python_patterns == GPOINTER_TO_UINT(list);
    bool is_late = changes->collector->clock.ns >= changes->deadline;
    if (has_taken)
        change_reply_add_news(changes->reply, steering->news);
    else if (steering && is_late)
        change_reply_add_idle(changes->reply, GPOINTER_TO_INT(pid));
    return !steering || has_taken || is_late;
}

static void send_reply(const Collector *collector, Job *job)
{
    change_reply_send(job->reply, collector->planner);
}

void changes_order(Changes *changes, const Order *order, Reply *reply)
{
    if (!changes->collector->can_sample) {
        reply_add(reply, RECORD_ERROR,
                  "stages cannot be changed here, as /proc is missing or is another namespace's");
        reply_unref(reply);
        return;
    }
    g_array_append_vals(changes->steps,
                        &(Step){order->pid, order->verb == VERB_ADD, g_strdup(order->entries), reply}, 1);
    changes_serve(changes);
}

void changes_serve(Changes *changes)
{
    for (Job *job; (job = g_async_queue_try_pop(changes->finished)); job_free(job)) {
        changes->jobs -= job->finish != NULL;
        if (job->finish)
            job->finish(changes, job);
    }
    if (changes->reply && !changes->jobs && changes->has_found && changes->round < ROUNDS)
        begin_round(changes);
    if (changes->reply && !changes->jobs) {
        g_hash_table_foreach_remove(changes->awaited, has_answered, changes);
        if (!g_hash_table_size(changes->awaited))
            submit(changes, (Job){send_reply, .reply = g_steal_pointer(&changes->reply)});
    }
    if (!changes->reply && changes->begun < changes->steps->len)
        begin_order(changes);
}
