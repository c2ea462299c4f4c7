/* A round of samples of one process, all from outside: /proc, its memory, and perf events where allowed. */
#pragma once

#include "report/report.h"
#include "sources/samples/python.h"
#include "sources/samples/running.h"
#include "sources/samples/throttling.h"

typedef struct {
    int pid;
    unsigned breadth;   /* how many threads of each kind a round samples, at most */
    uint64_t period_ns; /* if not 0 and there is no Python, each thread that computes has a timer instead */
    GHashTable *routines;
    /* Whether the thread has ever been in a stage; may be NULL. */
    bool (*has_stages)(const void *data, int tid);
    const void *data;
} LookOptions;

typedef struct {
    LookOptions options;
    Tasks tasks;
    Throttling throttling;
    Running *running;
    RunningStatus status;
    GPtrArray *asked;     /* Samples whose native stack the kernel is yet to give */
    Python *python;       /* or NULL */
    char *unknown_python; /* what kind it is, if one is there that cannot be read */
    uint64_t started_at, searched_at, listed_at, looked_at;
    bool is_unreadable, is_behind; /* the latter: some thread's place is not known yet */
    bool is_importing;             /* its first thread, at its latest sample */
    uint64_t taken;
    uint64_t refusals;     /* the rounds in which its memory could not be read */
    uint64_t seen, unseen; /* the times that /proc told what a thread did, and did not */
    uint64_t stackless;    /* samples of computing that got no native stack */
} Look;

Look *look_new(LookOptions options);
void look_free(Look *look);

/* Each appends Samples, for the caller to free. A round stands for the time since the last; until
 * `quiet_until` the process is known to have stayed where it was. */
void look_round(Look *look, uint64_t now, uint64_t quiet_until, GPtrArray *samples);
/* What the kernel has taken meanwhile. With `all`, samples wait no longer for their native stacks. */
void look_collect(Look *look, bool all, GPtrArray *samples);
/* The time that sleepers have stayed where they were. */
void look_settle(Look *look, GPtrArray *samples);

typedef struct {
    uint64_t rate, count, cpu_ns, sampled_ns;
    const char *entries;
} SampleTotals;

/* The start of a `samples` section. The report gets a note on whatever was missed. `look` may be NULL. */
cJSON *look_describe(const Look *look, const SampleTotals *totals, Report *report);
