/* The thread that walks stacks and reads symbols, so that the collector's main thread never waits for them.
 * A Profile that is given to it is its alone. Jobs run in the order given. */
#pragma once

#include "base/worker.h"
#include "process/snapshot.h"
#include "sources/samples/profile.h"

enum { SERVICE_MS = 10000 }; /* what runs for longer is no mere command */
enum { WORTH_A_REPORT_UNASKED_MS = 1000 };

typedef struct {
    Worker *thread;
    GHashTable *modules;      /* for profile_new() */
    GHashTable *routines;     /* for look_new() */
    _Atomic uint64_t walk_ns; /* the CPU time that a sample has lately taken here */
    _Atomic unsigned backlog; /* of samples */
    unsigned processes;       /* that share it */
} SampleWorker;

/* A report's section on samples, on its way. */
typedef struct {
    cJSON *object;
    uint64_t calls_begun;
    bool is_asked_for, is_brief;
    GAsyncQueue *done; /* gets what profile_describe() returns */
    uint64_t script_waits;
} SampleSection;

typedef struct {
    enum { JOB_ADD, JOB_RESET, JOB_DESCRIBE, JOB_CLOSE } kind;
    Profile *profile;
    GPtrArray *samples;
    SampleSection *section;
} SampleJob;

/* A Feature's open() and close(). */
void *sample_worker_new(Planner *planner);
void sample_worker_free(void *shared);

void sample_worker_submit(SampleWorker *worker, SampleJob job);

typedef struct {
    uint64_t count, cpu_ns;
} Sampled;

/* Takes the samples, and adds them to `total`; but for those that are dropped, as the thread is too far
 * behind. They go as one job, since each waking of that thread may take the core from the caller. */
void sample_worker_add(SampleWorker *worker, Profile *profile, const GPtrArray *samples, Sampled *total);

/* A Feature's finish(): waits for the SampleSection, moves it into the report and frees it. */
void sample_section_finish(void *pending, Snapshot *snapshot);
