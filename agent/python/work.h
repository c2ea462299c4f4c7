/* Which request Python code works for. A context variable holds it, so that asyncio hands it on to tasks;
 * the collector is told whenever a thread turns from one to another. It is a Work of assets/probes.py. */
#pragma once

#include "mip_request_contract.h"
#include "python/stages.h"

/* The slots of a Work, which Python lays out by name. Those of a subclass follow. */
enum { WORK_ID = 16, WORK_JOBS = 24, WORK_READY_AT = 32, WORK_SIZE = 40 };

/* Sends a fact about it. */
void work_tell(const PyObject *work, Role role, uint8_t flags, int64_t number);

/* Borrowed from the context. NULL if there is none, or it has ended. */
PyObject *work_current(void);

/* In these two, `work` may be NULL. */
bool work_is_open(const PyObject *work);
void work_switch(PythonThread *thread, PyObject *work);

/* What work_leave() puts back. All zeros if there is nothing to leave. */
typedef struct {
    PyObject *token, *outer;
    bool is_entered;
} WorkScope;

WorkScope work_enter(PythonThread *thread, PyObject *work);
void work_leave(PythonThread *thread, WorkScope *scope);

/* The key of an id, as core.pyi's fact() takes them; 0 for None. It adds `local` to the flags if need be. */
uint64_t work_key(PyObject *id, uint8_t *flags, uint8_t local);
