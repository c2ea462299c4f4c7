/* What happens when watched code starts, yields, resumes and ends. The interpreter's own way of telling is in
 * monitoring.c from 3.12 on, and in eval_frame.c before. No exception may be pending in any of these. */
#pragma once

#include "python/stages.h"

enum { ARGUMENT_LIMIT = 3 };

/* Hangs on a code object, and is freed with it. */
typedef struct {
    uint32_t site;          /* of its stage, or SITE_NONE */
    bool is_module_call;    /* its arguments are a PyTorch module, and that call's args and kwargs */
    bool is_followed;       /* a generator whose ranges are suspended with it */
    PyObject *observer;     /* gets the arguments at each start; or NULL */
    ssize_t argument_count; /* of those that these two kinds read */
    struct {
        long position;
        PyObject *name;
    } arguments[ARGUMENT_LIMIT];
} Watch;

/* The watch of all code that the adapter has seen and does not want. */
extern Watch unwatched;
extern ssize_t watch_index;

/* Changes whenever an entry of adapter.module_sites lapses. */
extern uint32_t modules_freed;

bool calls_setup(void);

/* NULL for code that the adapter has yet to see. */
static inline Watch *watch_of(PyObject *code)
{
    void *watch = NULL;
    py.extra_get(code, watch_index, &watch);
    return watch;
}

/* The code's own watch, made if need be. NULL if there is no memory. */
Watch *watch_add(PyObject *code);

/* Shows the adapter code that is about to run for the first time. NULL if it could not look just now. */
Watch *calls_discover(PythonThread *thread, PyObject *code, PyObject *globals);

/* A new reference to an argument of the starting call, or NULL. */
typedef PyObject *ArgumentReader(void *frame, long position, PyObject *name);

void call_start(PythonThread *thread, PyObject *code, const Watch *watch, ArgumentReader *read, void *frame);
void call_yield(PythonThread *thread, OpenStage *stage, PyObject *generator);
void call_resume(PythonThread *thread, PyObject *code, PyObject *generator, bool is_thrown_into);

/* `exception` is its instance or class; NULL, with a result, for a return. */
void call_end(PythonThread *thread, const PyObject *code, PyObject *result, PyObject *exception);

bool monitoring_add_callbacks(PyObject *core);
void eval_frame_install(void);

/* Whether another tool, such as torch.compile, is evaluating frames just now. For every version. */
bool eval_frame_is_foreign(void);
