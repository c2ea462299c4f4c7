/* The functions that the adapter calls for probes and presets. assets/core.pyi describes them. */
#include "python/calls.h"
#include "python/divert.h"
#include "python/peek.h"
#include "python/proxies.h"
#include "python/tool.h"
#include "python/work.h"
#include "ring/facts.h"

static PyObject *or_none(PyObject *borrowed)
{
    return py_new_reference(borrowed ? borrowed : py.none);
}

FAST_FUNCTION(divert_function)
{
    Probe *probe = probe_new(arguments[1]);
    bool is_diverted = probe && divert(arguments[0], probe);
    py.error_clear();
    return py.build("i", is_diverted);
}

FAST_FUNCTION(probe_code)
{
    Watch *watch = watch_add(arguments[0]);
    if (watch && !watch->probe) {
        watch->probe = probe_new(arguments[1]);
        tool_watch(watch);
    }
    py.error_clear();
    return or_none(NULL);
}

FAST_FUNCTION(is_timed)
{
    const Watch *watch = watch_of(arguments[0]);
    return py.build("i", watch && watch->site != SITE_NONE);
}

FAST_FUNCTION(stand_in)
{
    return proxy_for_callable(arguments[0], arguments[1]);
}

FAST_FUNCTION(name_stage)
{
    PythonThread *thread = python_thread();
    if (thread)
        stage_name_late(thread, (uint32_t)py.long_get(arguments[0]));
    return or_none(NULL);
}

FAST_FUNCTION(work)
{
    return or_none(work_current());
}

FAST_FUNCTION(now)
{
    return py.id_of((const void *)session_monotonic_ns());
}

FAST_FUNCTION(peek)
{
    PyObject *object = py_new_reference(arguments[0]);
    for (ssize_t i = 1; object && i < count; i++) {
        OWNED outer = object;
        object = peek_at(outer, arguments[i]);
    }
    return object ? object : or_none(NULL);
}

FAST_FUNCTION(roles)
{
    /* clang-format off */
#define ROW(name) #name, ROLE_##name
    return py.build("{sisisisisisisisisisisisisisisisisisisisisisisisisi}",
        ROW(BEGIN), ROW(PART), ROW(NAME), ROW(ROUTE), ROW(SHOW), ROW(STATUS), ROW(FAIL), ROW(CANCEL),
        ROW(END), ROW(PROMPT), ROW(CACHED), ROW(QUEUE), ROW(FULL), ROW(ADMIT), ROW(TOKEN), ROW(PREEMPT),
        ROW(FINISH), ROW(STEP), ROW(SERVE), ROW(STEP_END), ROW(WAIT), ROW(MISFIT), ROW(UNREAD),
        ROW(HELP), ROW(HELP_END));
    /* clang-format on */
}

FAST_FUNCTION(fact)
{
    enum { ROLE, PROBE, ID, NUMBER, OTHER, TEXT };
    long role = py.long_get(arguments[ROLE]);
    Fact fact = {.role = (uint8_t)role,
                 .flags = (uint8_t)(role >> 8),
                 .probe = (uint32_t)py.long_get(arguments[PROBE]),
                 .number = count > NUMBER ? (int64_t)py.long_bits(arguments[NUMBER]) : 0};
    fact.id = work_key(arguments[ID], &fact.flags, FACT_LOCAL_ID);
    fact.other = count > OTHER ? work_key(arguments[OTHER], &fact.flags, FACT_LOCAL_OTHER) : 0;
    char *text = NULL;
    ssize_t size = 0;
    if (count > TEXT && arguments[TEXT] != py.none)
        py.bytes_get(arguments[TEXT], &text, &size);
    fact.text_length = (uint16_t)(size < FACT_TEXT_LIMIT ? size : FACT_TEXT_LIMIT);
    if (py.error_occurred())
        return NULL;
    fact_send(fact, text);
    return or_none(NULL);
}

FAST_FUNCTION(fact_for_thread)
{
    Fact about = {.role = (uint8_t)py.long_get(arguments[0]),
                  .flags = FACT_IF_KNOWN,
                  .other = py.long_bits(arguments[2])};
    about.id = work_key(arguments[1], &about.flags, FACT_LOCAL_ID);
    fact_send(about, NULL);
    return or_none(NULL);
}

PyMethodDef probe_functions[] = {
    NAMED_METHOD("divert", divert_function),
    METHOD(probe_code),
    METHOD(is_timed),
    METHOD(stand_in),
    METHOD(name_stage),
    METHOD(work),
    METHOD(now),
    METHOD(peek),
    METHOD(roles),
    METHOD(fact),
    METHOD(fact_for_thread),
    {0},
};
