/* What every web request goes through. In Python, it would add half a percent to a handler of 2 ms. `web` is
 * the Adapter of assets/web.py, which does what is seldom needed; only its methods can raise. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "python/adapter.h"
#include "python/peek.h"
#include "python/proxies.h"
#include "python/work.h"
#include "session/session.h"

/* The slots of its Request. */
enum {
    CONNECTION = WORK_SIZE,
    HAS_ROUTE = CONNECTION + 8,
    HTTP_METHOD = HAS_ROUTE + 8,
    PREFIX = HTTP_METHOD + 8
};

static void set_slot(PyObject *request, int slot, PyObject *value)
{
    OWNED before = AT(PyObject *, request, slot);
    AT(PyObject *, request, slot) = py_new_reference(value ?: py.none);
}

static bool is_set(PyObject *object, PyObject *name)
{
    OWNED value = peek_at(object, name);
    return value == py.yes;
}

/* "" unless it is exactly a str. */
static const char *text_at(PyObject *dict, PyObject *key)
{
    OWNED value = py_is(dict, IS_DICT) ? peek_at(dict, key) : NULL;
    const char *text = value && py_type(value) == py.text_type ? py.text_get(value) : "";
    if (!text)
        py.error_clear();
    return text ?: "";
}

static PyObject *attribute(PyObject *object, PyObject *name)
{
    return name ? py.attribute_of(object, name) : NULL;
}

static PyObject *ask(PyObject *web, PyObject *name, PyObject *first, PyObject *second)
{
    OWNED method = attribute(web, name);
    return method ? py.call_with(method, first, second, NULL) : NULL;
}

/* The ns that have at least passed since it last received data. The kernel counts in ticks. */
static int64_t time_in_socket(long descriptor)
{
    static struct timespec tick;
    if (!tick.tv_nsec)
        sys(clock_getres, CLOCK_MONOTONIC_COARSE, &tick);
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    sys(getsockopt, descriptor, IPPROTO_TCP, TCP_INFO, &info, &size);
    int64_t ns = (int64_t)info.tcpi_last_data_recv * 1000000 - tick.tv_nsec;
    return ns > 0 ? ns : 0;
}

/* With a blocked loop or busy workers, most of its wait comes before the application sees it. */
static PyObject *begin(PyObject *web, PyObject *method, PyObject *descriptor, uint8_t flags)
{
    OWNED class = attribute(web, PY_TEXT("Request"));
    OWNED methods = class ? attribute(web, PY_TEXT("methods")) : NULL;
    OWNED id = methods ? ask(web, PY_TEXT("new_id"), NULL, NULL) : NULL;
    OWNED jobs = id ? py.id_of(NULL) : NULL;
    PyObject *request = jobs ? py.allocate(class, 0) : NULL;
    if (!request)
        return NULL;
    bool is_known = method && py_type(method) == py.text_type && py.dict_get(methods, method);
    set_slot(request, WORK_ID, id);
    set_slot(request, WORK_JOBS, jobs);
    set_slot(request, WORK_READY_AT, py.none);
    set_slot(request, CONNECTION, py.none);
    set_slot(request, HAS_ROUTE, py.no);
    set_slot(request, HTTP_METHOD, is_known ? method : PY_TEXT("OTHER"));
    set_slot(request, PREFIX, PY_TEXT(""));
    bool has_socket = descriptor && py_is(descriptor, IS_INT);
    work_tell(request, ROLE_BEGIN, flags, has_socket ? time_in_socket((long)py.long_bits(descriptor)) : 0);
    return request;
}

/* `mark` is a role, or 0. Returns None, or NULL with an exception. */
static PyObject *end(PyObject *request, Role mark)
{
    OWNED named = AT(PyObject *, request, HAS_ROUTE) == py.yes
                      ? py_new_reference(py.none)
                      : ask(request, PY_TEXT("name_without_route"), NULL, NULL);
    if (!named)
        return NULL;
    /* uvicorn lets a handler go on, and drops what it sends. */
    mark = is_set(AT(PyObject *, request, CONNECTION), PY_TEXT("disconnected")) ? ROLE_CANCEL : mark;
    if (mark)
        work_tell(request, mark, 0, 0);
    work_tell(request, ROLE_END, 0, 0);
    set_slot(request, WORK_ID, py.none);
    set_slot(request, CONNECTION, py.none);
    return py_new_reference(py.none);
}

FAST_FUNCTION(begin_request)
{
    return begin(arguments[0], arguments[1], arguments[2], 0);
}

FAST_FUNCTION(end_request)
{
    return end(arguments[0], (Role)py.long_get(arguments[1]));
}

/* ---- ASGI ---- */

static bool is_last_message(PyObject *message, const char *kind)
{
    return (strcmp(kind, "http.response.body") == 0 || strcmp(kind, "http.response.zerocopysend") == 0 ||
            strcmp(kind, "http.response.pathsend") == 0) &&
           !is_set(message, PY_TEXT("more_body"));
}

/* `self` is the Request. */
FAST_FUNCTION(before_send)
{
    const char *kind = count && work_is_open(self) ? text_at(arguments[0], PY_TEXT("type")) : "";
    if (strcmp(kind, "http.response.start") == 0) {
        OWNED status = peek_at(arguments[0], PY_TEXT("status"));
        work_tell(self, ROLE_STATUS, 0, status && py_is(status, IS_INT) ? (int64_t)py.long_bits(status) : 0);
    } else if (*kind && is_last_message(arguments[0], kind)) {
        return end(self, 0);
    }
    return py_new_reference(py.none);
}

static bool is_request_id(PyObject *header)
{
    static const char wanted[] = "x-request-id";
    char *name;
    ssize_t size;
    return py_is(header, IS_TUPLE) && py.tuple_size(header) == 2 &&
           py_is(py.tuple_get(header, 0), IS_BYTES) &&
           py.bytes_get(py.tuple_get(header, 0), &name, &size) == 0 && size == sizeof wanted - 1 &&
           strcmp(name, wanted) == 0;
}

static PyObject *find_request_id(PyObject *scope)
{
    OWNED headers = peek_at(scope, PY_TEXT("headers"));
    for (ssize_t i = headers && py_is(headers, IS_LIST) ? py.list_size(headers) : 0; i-- > 0;)
        if (is_request_id(py.list_get(headers, i)))
            return py_new_reference(py.tuple_get(py.list_get(headers, i), 1));
    return NULL;
}

static PyObject *find_descriptor(PyObject *web, PyObject *scope, PyObject *connection)
{
    OWNED client = peek_at(scope, PY_TEXT("client"));
    OWNED transport = peek_at(connection, PY_TEXT("transport"));
    OWNED descriptors = peek_at(web, PY_TEXT("descriptors"));
    OWNED address = py.id_of(transport);
    if (!address)
        return NULL;
    PyObject *known = descriptors ? py.dict_get(descriptors, address) : NULL;
    return known && py.tuple_get(known, 0) == client
               ? py_new_reference(py.tuple_get(known, 1))
               : ask(web, PY_TEXT("meet"), client ?: py.none, transport ?: py.none);
}

/* A probe's `before`, whose `self` is the Adapter. It gets the scope and send(). */
FAST_FUNCTION(before_asgi)
{
    static PyMethodDef watch_send = METHOD(before_send);
    PyObject *scope = arguments[0], *send = arguments[1];
    if (py_type(scope) != py.dict_type || strcmp(text_at(scope, PY_TEXT("type")), "http") != 0)
        return py_new_reference(py.none);
    OWNED connection = peek_at(send, PY_TEXT("__self__"));
    OWNED descriptor = find_descriptor(self, scope, connection);
    if (!descriptor)
        return NULL;
    OWNED feature = peek_at(self, PY_TEXT("feature"));
    if (!is_set(feature, PY_TEXT("is_on")))
        return py_new_reference(py.none);
    OWNED method = peek_at(scope, PY_TEXT("method"));
    OWNED request = begin(self, method, descriptor, FACT_IN_LOOP);
    if (!request)
        return NULL;
    set_slot(request, CONNECTION, connection);
    OWNED shown = find_request_id(scope);
    OWNED site = shown || !is_set(self, PY_TEXT("has_router"))
                     ? ask(self, PY_TEXT("greet"), request, shown ?: py.none)
                     : py_new_reference(py.none);
    OWNED watcher = site ? py.function_new(&watch_send, request, NULL) : NULL;
    OWNED stand_in = watcher ? proxy_for_callable(send, watcher) : NULL;
    OWNED leave = stand_in ? attribute(request, PY_TEXT("leave")) : NULL;
    return leave ? py.build("(lOOO)", site == py.none ? 0 : py.long_get(site), leave, request, stand_in)
                 : NULL;
}

FAST_FUNCTION(asgi_probe)
{
    static PyMethodDef before = METHOD(before_asgi);
    return py.function_new(&before, arguments[0], NULL);
}

PyMethodDef web_functions[] = {METHOD(begin_request), METHOD(end_request), METHOD(asgi_probe), {0}};
