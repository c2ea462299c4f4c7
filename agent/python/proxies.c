#include "python/proxies.h"

#include <string.h>

#include "python/calls.h"

typedef enum { UNSTARTED, PAUSED, RUNNING, ENDED } State;

typedef struct {
    void *head[2];
    PyObject *target;
    PyObject *helper; /* a callable's `before`; a body's iterator */
    PyObject *weak_references;
    const void *owner; /* of its stage */
    Advice advice;     /* until it starts */
    State state;
} Proxy;

enum { SENT_RETURN = 0, SENT_ERROR = -1, SENT_YIELD = 1 }; /* PySendResult */

/* ---- Calls ---- */

PyObject *proxy_end(PythonThread *thread, const void *owner, PyObject *result)
{
    PendingError error = py_take_error();
    call_end(thread, owner, result, error.type);
    py_restore_error(error);
    return result;
}

/* NULL if this step is none of the call's: the target then raises what it should. */
static PythonThread *resume(Proxy *proxy)
{
    PythonThread *thread = proxy->state == UNSTARTED || proxy->state == PAUSED ? python_thread() : NULL;
    if (!thread)
        return NULL;
    State state = proxy->state;
    proxy->state = RUNNING;
    if (state == UNSTARTED)
        call_open(thread, proxy->owner, proxy->advice.site, proxy->advice.call);
    else
        call_resume(thread, proxy->owner, (PyObject *)proxy, true);
    proxy->advice.call = NULL;
    return thread;
}

static void pause_at(PythonThread *thread, Proxy *proxy, PyObject *value)
{
    OpenStage *stage = stage_find(thread, proxy->owner);
    if (stage)
        call_yield(thread, stage, (PyObject *)proxy, value);
    proxy->state = PAUSED;
}

static void after_step(PythonThread *thread, Proxy *proxy, bool has_yielded, PyObject *value)
{
    if (thread && has_yielded) {
        pause_at(thread, proxy, value);
    } else if (thread) {
        proxy->state = ENDED;
        proxy_end(thread, proxy->owner, value);
    }
}

static void end_by_closing(PythonThread *thread, Proxy *proxy, PyObject *exception)
{
    if (!thread)
        return;
    PendingError error = py_take_error();
    proxy->state = ENDED;
    call_end(thread, proxy->owner, py.none, error.type ? error.type : exception);
    py_restore_error(error);
}

static PyObject *call_method(PyObject *object, const char *name, PyObject *const *arguments, ssize_t count)
{
    OWNED method = py.attribute(object, name);
    OWNED tuple = method ? py.tuple_new(count) : NULL;
    for (ssize_t i = 0; tuple && i < count; i++)
        py.tuple_set(tuple, i, py_new_reference(arguments[i]));
    return tuple ? py.call(method, tuple) : NULL;
}

/* ---- Coroutines and generators ---- */

static int steps_send(Proxy *proxy, PyObject *value, PyObject **result)
{
    PythonThread *thread = resume(proxy);
    int outcome = py.send(proxy->target, value, result);
    after_step(thread, proxy, outcome == SENT_YIELD, outcome == SENT_ERROR ? NULL : *result);
    return outcome;
}

static PyObject *send_or_stop(Proxy *proxy, PyObject *value)
{
    PyObject *result = NULL;
    if (steps_send(proxy, value, &result) != SENT_RETURN)
        return result;
    OWNED returned = result;
    OWNED stop = py.call_with(*py.stop_iteration, returned == py.none ? NULL : returned, NULL);
    if (stop)
        py.error_set(*py.stop_iteration, stop);
    return NULL;
}

static PyObject *steps_next(Proxy *proxy)
{
    return send_or_stop(proxy, py.none);
}

FAST_FUNCTION(steps_send_method)
{
    Proxy *proxy = (Proxy *)self;
    return count == 1 ? send_or_stop(proxy, arguments[0])
                      : call_method(proxy->target, "send", arguments, count);
}

FAST_FUNCTION(steps_throw)
{
    Proxy *proxy = (Proxy *)self;
    PythonThread *thread = resume(proxy);
    PyObject *value = call_method(proxy->target, "throw", arguments, count);
    after_step(thread, proxy, value, value);
    return value;
}

FAST_FUNCTION(steps_close)
{
    Proxy *proxy = (Proxy *)self;
    PythonThread *thread = resume(proxy);
    PyObject *result = call_method(proxy->target, "close", arguments, count);
    end_by_closing(thread, proxy, *py.generator_exit);
    return result;
}

/* ---- A WSGI response ---- */

static PyObject *body_iterator(Proxy *proxy)
{
    proxy->helper = proxy->helper ? proxy->helper : py.iterator(proxy->target);
    return proxy->helper ? py_new_reference((PyObject *)proxy) : NULL;
}

static PyObject *body_next(Proxy *proxy)
{
    PythonThread *thread = resume(proxy);
    OWNED self = body_iterator(proxy);
    PyObject *chunk = self ? py.next(proxy->helper) : NULL;
    after_step(thread, proxy, chunk, chunk);
    return chunk;
}

/* A server that sends it as a file never iterates it; one that stops half-way has lost its client. */
FAST_FUNCTION(body_close)
{
    Proxy *proxy = (Proxy *)self;
    PythonThread *thread = resume(proxy);
    OWNED method = py.attribute(proxy->target, "close");
    py.error_clear();
    PyObject *result = method ? py.call_bare(method) : py_new_reference(py.none);
    end_by_closing(thread, proxy, proxy->helper ? *py.generator_exit : NULL);
    return result;
}

/* ---- A callable ---- */

static PyObject *callable_call(Proxy *proxy, PyObject *arguments, PyObject *keywords)
{
    PythonThread *thread = python_thread();
    Advice advice = thread ? probe_ask_with(thread, proxy->helper, py_new_reference(arguments)) : (Advice){0};
    if (!advice.call)
        return py.call_fully(proxy->target, arguments, keywords);
    call_open(thread, proxy, advice.site, advice.call);
    return proxy_end(thread, proxy, py.call_fully(proxy->target, arguments, keywords));
}

/* ---- What they have in common ---- */

static PyObject *get_attribute(Proxy *proxy, PyObject *name)
{
    static const char *const own[] = {"send",     "throw",    "close",   "__await__",
                                      "__iter__", "__next__", "__call__"};
    const char *text = py.text_get(name);
    py.error_clear();
    for (size_t i = 0; text && i < sizeof own / sizeof *own; i++)
        if (strcmp(own[i], text) == 0 && py.type_lookup(py_type((PyObject *)proxy), name))
            return py.plain_attribute((PyObject *)proxy, name, NULL, false);
    return py.attribute_of(proxy->target, name);
}

static int set_attribute(Proxy *proxy, PyObject *name, PyObject *value)
{
    return py.attribute_set(proxy->target, name, value);
}

static PyObject *represent(Proxy *proxy)
{
    return py.repr(proxy->target);
}

static int traverse(Proxy *proxy, int (*visit)(PyObject *, void *), void *data)
{
    int stop = proxy->target ? visit(proxy->target, data) : 0;
    return stop || !proxy->helper ? stop : visit(proxy->helper, data);
}

/* A call that is paused ends as the weak references are cleared. */
static void release(Proxy *proxy)
{
    OWNED type = py_type((PyObject *)proxy);
    py.untrack(proxy);
    py.weakrefs_clear((PyObject *)proxy);
    call_free(proxy->advice.call);
    py.decref(proxy->helper);
    py.decref(proxy->target);
    py.deallocate(proxy);
}

/* As in typeslots.h. */
enum {
    SLOT_CALL = 50,
    SLOT_RELEASE = 52,
    SLOT_GET = 58,
    SLOT_ITER = 62,
    SLOT_NEXT,
    SLOT_METHODS,
    SLOT_REPR = 66,
    SLOT_SET = 69,
    SLOT_TRAVERSE = 71,
    SLOT_MEMBERS,
    SLOT_AWAIT = 77,
    SLOT_SEND = 81,
};

typedef struct {
    int number;
    void *value;
} Slot;

static struct {
    const char *name;
    int type;
    ssize_t offset;
    int flags;
    const char *doc;
} members[] = {{"__weaklistoffset__", 19 /* T_PYSSIZET */, offsetof(Proxy, weak_references), 1, NULL}, {0}};

static PyMethodDef steps_methods[] = {NAMED_METHOD("send", steps_send_method),
                                      NAMED_METHOD("throw", steps_throw),
                                      NAMED_METHOD("close", steps_close),
                                      {0}};
static PyMethodDef body_methods[] = {NAMED_METHOD("close", body_close), {0}};

/* clang-format off */
#define COMMON_SLOTS {SLOT_GET, get_attribute}, {SLOT_SET, set_attribute}, {SLOT_REPR, represent}, \
    {SLOT_TRAVERSE, traverse}, {SLOT_RELEASE, release}, {SLOT_MEMBERS, members}
#define STEP_SLOTS {SLOT_SEND, steps_send}, {SLOT_ITER, py_new_reference}, {SLOT_NEXT, steps_next}, \
    {SLOT_METHODS, steps_methods}

static struct {
    const char *name;
    Slot slots[12];
    PyObject *type;
} kinds[] = {
    [SHAPE_PLAIN] = {"mip.callable", {COMMON_SLOTS, {SLOT_CALL, callable_call}}, NULL},
    [SHAPE_COROUTINE] = {"mip.coroutine", {COMMON_SLOTS, STEP_SLOTS, {SLOT_AWAIT, py_new_reference}}, NULL},
    [SHAPE_GENERATOR] = {"mip.generator", {COMMON_SLOTS, STEP_SLOTS}, NULL},
    [SHAPE_BODY] = {"mip.response", {COMMON_SLOTS, {SLOT_ITER, body_iterator}, {SLOT_NEXT, body_next},
                                     {SLOT_METHODS, body_methods}}, NULL},
};
/* clang-format on */

/* It has a reference of its own to the target. NULL, with an exception, on failure. */
static Proxy *proxy_new(Shape shape, PyObject *target)
{
    enum { NO_CONSTRUCTOR = 1 << 7, HAS_GC = 1 << 14 };
    struct {
        const char *name;
        int size, item_size;
        unsigned flags;
        Slot *slots;
    } specification = {kinds[shape].name, sizeof(Proxy), 0, NO_CONSTRUCTOR | HAS_GC, kinds[shape].slots};
    kinds[shape].type = kinds[shape].type ? kinds[shape].type : py.type_new(&specification);
    Proxy *proxy = kinds[shape].type ? (Proxy *)py.allocate(kinds[shape].type, 0) : NULL;
    if (proxy) {
        proxy->target = py_new_reference(target);
        proxy->owner = proxy;
    }
    return proxy;
}

PyObject *proxy_for_steps(PyObject *result, Shape shape, Advice advice)
{
    Proxy *proxy = result && kinds[shape].name ? proxy_new(shape, result) : NULL;
    if (!proxy) {
        if (result)
            py.error_clear();
        call_free(advice.call);
        return result;
    }
    proxy->advice = advice;
    py.decref(result);
    return (PyObject *)proxy;
}

/* Servers ask a response for its length, or take it for a file. */
static bool is_streamed(PyObject *body)
{
    PyObject *length = PY_TEXT("__len__"), *descriptor = PY_TEXT("fileno");
    return length && descriptor && !py.type_lookup(py_type(body), length) &&
           !py.type_lookup(py_type(body), descriptor);
}

PyObject *proxy_for_body(PythonThread *thread, const void *owner, PyObject *result)
{
    Proxy *proxy = result && is_streamed(result) ? proxy_new(SHAPE_BODY, result) : NULL;
    if (!proxy) {
        if (result)
            py.error_clear();
        return proxy_end(thread, owner, result);
    }
    proxy->owner = owner;
    pause_at(thread, proxy, result);
    py.decref(result);
    return (PyObject *)proxy;
}

PyObject *proxy_for_callable(PyObject *callable, PyObject *before)
{
    Proxy *proxy = proxy_new(SHAPE_PLAIN, callable);
    if (proxy)
        proxy->helper = py_new_reference(before);
    return (PyObject *)proxy;
}
