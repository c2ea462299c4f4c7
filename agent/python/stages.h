/* The Python stages that are open on each thread, and those that a generator or greenlet took with it when it
 * gave up its thread. Keeping them here pairs every end with its beginning, whatever was watched when. */
#pragma once

#include <stdint.h>

#include "base/thread.h"
#include "python/cpython.h"

typedef struct {
    const void *owner; /* its code object, or the object of its range; only compared */
    uint64_t key;
    uint32_t site; /* SITE_NONE: it holds a place, and writes no events */
    uint32_t epoch;
    bool is_module;
    bool cannot_park; /* its generator may be in its finalizer, past the clearing of weak references */
} OpenStage;

typedef struct PythonThread {
    OpenStage *stages;
    unsigned depth, capacity;
    unsigned open_modules;
    bool is_in_adapter, follows_greenlets;
    PyObject *finish_pass;               /* to call when the outermost module returns */
    bool is_leaving_out;                 /* that module's call */
    uintptr_t stack_start, stack_middle; /* for eval_frame.c */
} PythonThread;

bool stages_setup(void);

PythonThread *python_thread_new(void);

/* NULL if there is no memory for it. */
static inline PythonThread *python_thread(void)
{
    PythonThread *thread = thread_self()->python;
    return __builtin_expect(thread != NULL, 1) ? thread : python_thread_new();
}

/* Valid until the next change to the thread's stages. NULL if there is no memory. */
OpenStage *stage_open(PythonThread *thread, const void *owner, uint32_t site);

/* The innermost stage of that owner, or NULL. */
static inline OpenStage *stage_find(const PythonThread *thread, const void *owner)
{
    for (unsigned i = thread->depth; i-- > 0;)
        if (thread->stages[i].owner == owner)
            return &thread->stages[i];
    return NULL;
}

void stage_close(PythonThread *thread, OpenStage *stage, bool has_failed);

/* Suspends `lowest` and all above it until `holder` is resumed. They end if `holder` is freed first. */
void stages_park(PythonThread *thread, OpenStage *lowest, PyObject *holder);

/* False if `holder` has none. */
bool stages_resume(PythonThread *thread, PyObject *holder);
