/* The threads of a process, and which of them have run lately. Those that sleep on cost nothing to follow. */
#pragma once

#include "sources/samples/windows.h"

typedef struct {
    int tid;
    int inner_tid; /* as its own PID namespace knows it */
    char name[THREAD_NAME_SIZE];
    uint64_t named_at, sought_at; /* the latter: first, among Python's threads */
    uint64_t name_tries;
    bool has_python_name;

    uint64_t cpu_ns, queued_ns, turns; /* from the scheduler */
    uint64_t cpu_at_start, sampled_cpu_ns;
    double recent_cpu, recent_queued; /* which fade as Tasks.recent_ns does */
    uint64_t moved_at;                /* when it was last found to have run; 0 if never */
    bool has_moved;                   /* since the update before */
    bool is_gone;

    /* For look.c: the sample that says where it still sleeps, or 0; and the time since that is not told. */
    uint64_t asleep_since, owed_ns;
    unsigned owed_rounds;
    bool is_sleep_judged;
    bool may_turn_idle; /* though it stays where it is */
    Windows windows;
} Task;

typedef struct {
    int pid;
    bool is_nested;  /* in a PID namespace of its own */
    GHashTable *all; /* by tid */
    uint64_t updated_at, listed_at;
    uint64_t cpu_ns, cpu_at_start; /* of the process */
    int64_t ended_cpu_ns;          /* what its threads do not account for */
    uint64_t sampled_cpu_ns;       /* with that of threads which have ended */
    double recent_ns, recent_cpu, recent_queued;
} Tasks;

void tasks_init(Tasks *tasks, int pid);
void tasks_clear(Tasks *tasks);

/* `cpu_ns` is the process's, just read. Threads that have ended are marked, for the caller to remove. */
void tasks_update(Tasks *tasks, uint64_t cpu_ns, uint64_t now);

/* Books a sample that found a thread computing. Returns the share of its weight that may stand. */
double tasks_hold_to_cpu_time(Tasks *tasks, Task *task, uint64_t weight_ns);

static inline bool task_is_warm(const Task *task, uint64_t now)
{
    return task->moved_at && now < task->moved_at + 2000000000;
}
