#include "python/work.h"

#include "ring/facts.h"

enum { ASYNC_SEND = 24 }; /* in PyAsyncMethods */

typedef int Send(PyObject *coroutine, PyObject *value, PyObject **result);

static PyObject *variable;
static Send *send_to_coroutine;
static void *interpreter; /* that `variable` is of; all of them share the slot */

uint64_t work_key(PyObject *id, uint8_t *flags, uint8_t local)
{
    if (id == py.none)
        return 0;
    if (py_is(id, IS_TEXT)) {
        ssize_t size;
        const char *text = py.text_and_size(id, &size);
        py.error_clear();
        return text ? key_of_text(text, (uint64_t)size) : 0;
    }
    uint64_t space = 0;
    if (py_is(id, IS_TUPLE)) {
        ssize_t size = 0;
        const char *word = py.text_and_size(py.tuple_get(id, 0), &size);
        space = key_of_text(word, (uint64_t)size);
        id = py.tuple_get(id, 1);
    }
    *flags |= local;
    return key_of_number(space, py.long_bits(id));
}

bool work_is_open(const PyObject *work)
{
    return work && AT(PyObject *, work, WORK_ID) != py.none;
}

PyObject *work_current(void)
{
    PyObject *work = NULL;
    if (variable)
        py.variable_get(variable, NULL, &work);
    py.decref(work);
    return work_is_open(work) ? work : NULL;
}

void work_tell(const PyObject *work, Role role, uint8_t flags, int64_t number)
{
    Fact fact = {.role = (uint8_t)role, .flags = FACT_IF_KNOWN | flags, .number = number};
    fact.id = work_key(AT(PyObject *, work, WORK_ID), &fact.flags, FACT_LOCAL_ID);
    fact_send(fact, NULL);
}

/* For how long its task has been ready to run, if that is known. */
static int64_t take_delay(PyObject *work)
{
    PyObject *ready_at = AT(PyObject *, work, WORK_READY_AT);
    if (ready_at == py.none)
        return 0;
    int64_t delay = (int64_t)(session_monotonic_ns() - py.long_bits(ready_at));
    AT(PyObject *, work, WORK_READY_AT) = py_new_reference(py.none);
    py.decref(ready_at);
    return delay > 0 ? delay : 0;
}

void work_switch(PythonThread *thread, PyObject *work)
{
    work = work_is_open(work) ? work : NULL;
    if (work == thread->work)
        return;
    OWNED before = thread->work;
    thread->work = py_new_reference(work);
    if (before)
        fact_send((Fact){.role = ROLE_REST}, NULL);
    if (work_is_open(before) && py.long_bits(AT(PyObject *, before, WORK_JOBS)))
        work_tell(before, ROLE_WAIT, 0, WAIT_QUEUE);
    if (work && thread->is_in_task)
        work_tell(work, ROLE_WORK, FACT_IN_LOOP, take_delay(work));
    else if (work)
        work_tell(work, ROLE_WORK, 0, 0);
}

/* asyncio's tasks, uvloop's too, take each step through this slot, inside their context. */
static int step_task(PyObject *coroutine, PyObject *value, PyObject **result)
{
    PythonThread *thread = python_thread();
    if (!thread || thread->is_in_task || py.interpreter() != interpreter)
        return send_to_coroutine(coroutine, value, result);
    OWNED outer = py_new_reference(thread->work);
    thread->is_in_task = true;
    work_switch(thread, work_current());
    int outcome = send_to_coroutine(coroutine, value, result);
    thread->is_in_task = false;
    if (thread->work != outer) {
        PendingError error = py_take_error();
        work_switch(thread, outer);
        py_restore_error(error);
    }
    return outcome;
}

/* At the first request, so that other programs pay nothing. */
static bool start_following(void)
{
    Send **slot = &AT(Send *, AT(void *, py.coroutine_type, TYPE_ASYNC), ASYNC_SEND);
    if (!send_to_coroutine) {
        interpreter = py.interpreter();
        send_to_coroutine = *slot;
        *slot = step_task;
    }
    variable = py.variable_new("mip_request", NULL);
    return variable;
}

WorkScope work_enter(PythonThread *thread, PyObject *work)
{
    WorkScope scope = {.outer = py_new_reference(thread->work), .is_entered = true};
    if ((variable || start_following()) && work != work_current())
        scope.token = py.variable_set(variable, work);
    py.error_clear();
    work_switch(thread, work);
    return scope;
}

void work_leave(PythonThread *thread, WorkScope *scope)
{
    if (!scope->is_entered)
        return;
    OWNED token = scope->token;
    OWNED outer = scope->outer;
    *scope = (WorkScope){0};
    /* A greenlet that is dropped ends in another's context, which has nothing to put back. */
    if (token && py.variable_reset(variable, token) != 0)
        py.error_clear();
    else
        work_switch(thread, outer);
}
