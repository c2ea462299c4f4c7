#include "sources/samples/tasks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/proc.h"

enum { TASK_LIMIT = 4096, FADES_IN_NS = 2000000000 };

void tasks_init(Tasks *tasks, int pid)
{
    *tasks = (Tasks){pid, proc_status_number(pid, "NSpid") != pid,
                     .all = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void tasks_clear(Tasks *tasks)
{
    g_hash_table_unref(tasks->all);
}

/* False if that cannot be read. A thread may then have run at any time. */
static bool read_times(Tasks *tasks, Task *task, uint64_t now)
{
    TaskTimes times;
    task_read_times(tasks->pid, task->tid, &times);
    uint64_t cpu_ns = times.cpu_ns, queued_ns = times.queued_ns, turns = times.turns;
    task->has_moved |= !turns || turns != task->turns || cpu_ns != task->cpu_ns;
    task->moved_at = task->has_moved ? now : task->moved_at;
    if (!turns)
        return false;
    task->recent_cpu += (double)(cpu_ns - MIN(cpu_ns, task->cpu_ns));
    double more_queued = (double)(queued_ns - MIN(queued_ns, task->queued_ns));
    task->recent_queued += more_queued;
    tasks->recent_queued += tasks->listed_at ? more_queued : 0;
    task->cpu_ns = cpu_ns;
    task->queued_ns = queued_ns;
    task->turns = turns;
    return true;
}

static void add_task(Tasks *tasks, int tid, uint64_t now)
{
    int inner = tasks->is_nested ? proc_status_number(tid, "NSpid") : 0;
    Task *task = NEW(Task, tid, .inner_tid = inner ? inner : tid);
    g_hash_table_insert(tasks->all, GINT_TO_POINTER(tid), task);
    read_times(tasks, task, now);
    if (!tasks->listed_at) {
        task->cpu_at_start = task->cpu_ns;
        task->recent_cpu = task->recent_queued = 0;
        task->moved_at = 0;
    }
}

static void list(Tasks *tasks, uint64_t now)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/task", tasks->pid);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    FOR_EACH_VALUE (Task, task, tasks->all)
        task->is_gone = true;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        int tid = (int)strtol(name, NULL, 10);
        Task *task = g_hash_table_lookup(tasks->all, GINT_TO_POINTER(tid));
        if (task)
            task->is_gone = false;
        else if (g_hash_table_size(tasks->all) < TASK_LIMIT)
            add_task(tasks, tid, now);
    }
    tasks->listed_at = now;
}

static int64_t unexplained_ns(const Tasks *tasks)
{
    int64_t ns = (int64_t)tasks->cpu_ns - tasks->ended_cpu_ns;
    FOR_EACH_VALUE (Task, task, tasks->all)
        ns -= task->is_gone ? 0 : (int64_t)task->cpu_ns;
    return ns;
}

/* The process's CPU time is the sum of its threads'. Where those that ran lately account for all of it, the
 * rest have not run, and no thread is new. */
void tasks_update(Tasks *tasks, uint64_t cpu_ns, uint64_t now)
{
    bool has_run = !cpu_ns || cpu_ns != tasks->cpu_ns, is_first = !tasks->listed_at;
    bool must_list = is_first || !cpu_ns;
    cpu_ns = MAX(cpu_ns, tasks->cpu_ns);
    double since = is_first ? 0 : (double)(now - tasks->updated_at), fade = exp(-since / FADES_IN_NS);
    tasks->recent_ns = tasks->recent_ns * fade + since;
    tasks->recent_cpu = is_first ? 0 : tasks->recent_cpu * fade + (double)(cpu_ns - tasks->cpu_ns);
    tasks->recent_queued *= fade;
    tasks->cpu_at_start = is_first ? cpu_ns : tasks->cpu_at_start;
    tasks->cpu_ns = cpu_ns;
    FOR_EACH_VALUE (Task, task, tasks->all) {
        task->has_moved = false;
        task->recent_cpu *= fade;
        task->recent_queued *= fade;
        if (has_run && task_is_warm(task, tasks->updated_at))
            must_list |= !read_times(tasks, task, now);
    }
    tasks->updated_at = now;
    if (!must_list && unexplained_ns(tasks) <= 0)
        return;
    list(tasks, now);
    int64_t left = unexplained_ns(tasks);
    FOR_EACH_VALUE (Task, task, tasks->all) {
        uint64_t before = task->cpu_ns;
        if (!task->is_gone && !task->has_moved && (left > 0 || !task->turns))
            read_times(tasks, task, now);
        left -= (int64_t)(task->cpu_ns - before);
    }
    /* Threads are read after the process, so what is still left over is that of threads which have ended. */
    tasks->ended_cpu_ns += MAX(left, 0);
}

/* A thread that wakes often is found awake more often than it is: it waits for the collector's own core, or
 * their timers expire together. So the samples of the threads of one name stop at what the kernel has counted
 * for them, give or take chance. One that has not been named yet may be among them, and so may those that
 * have ended, for which a short-lived one stands. */
double tasks_hold_to_cpu_time(Tasks *tasks, Task *task, uint64_t weight_ns)
{
    double weight = (double)weight_ns, used = 0, sampled = 0;
    double ended_unsampled = (double)(tasks->cpu_ns - tasks->cpu_at_start) - (double)tasks->sampled_cpu_ns;
    FOR_EACH_VALUE (const Task, other, tasks->all) {
        double its_used = (double)(other->cpu_ns - other->cpu_at_start);
        ended_unsampled -= its_used - (double)other->sampled_cpu_ns;
        if (!*other->name || strcmp(other->name, task->name) == 0) {
            used += its_used;
            sampled += (double)other->sampled_cpu_ns;
        }
    }
    used += fmax(ended_unsampled, 0);
    double room = fmax(used + weight + sqrt(used * weight) - sampled, 0);
    double kept = task->turns && room < weight ? room / weight : 1;
    task->sampled_cpu_ns += (uint64_t)(kept * weight);
    tasks->sampled_cpu_ns += (uint64_t)(kept * weight);
    return kept;
}
