/* Starts the adapter, assets/adapter.py, and calls it so that nothing it does reaches the program. */
#pragma once

#include "python/stages.h"

/* What the adapter has handed over with set_hook(); assets/core.pyi describes each. NULL until then. */
typedef struct {
    PyObject *discover, *stepped_aside, *follow_greenlets;
    PyObject *module_sites, *name_module, *before_pass;
    PyObject *set_compiler, *change, *running_task;
} Adapter;

extern Adapter adapter;

/* On the interpreter's main thread. */
bool adapter_setup(void);
/* On any; once is enough. */
void adapter_start(void);

/* Starts it if need be, and gives it the list at that offset in the plans. False if it could not take it now.
 */
bool adapter_change(PythonThread *thread, uint32_t patterns);

/* Begins or ends the watch on all code that the adapter's `discover` needs. */
bool adapter_watch_frames(bool is_on);

/* Takes over `arguments`, a tuple or NULL. Returns a new reference or NULL, and leaves no exception. */
PyObject *adapter_call(PythonThread *thread, PyObject *function, PyObject *arguments);

/* Those of core_probes.c, up to one with no name. */
extern PyMethodDef probe_functions[], web_functions[];

/* The functions that the adapter calls, in a dict; NULL on failure. They trust its arguments. */
PyObject *core_new(void);
