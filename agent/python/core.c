/* The functions that the adapter calls. assets/core.pyi describes them. */
#include <fnmatch.h>
#include <stddef.h>
#include <string.h>

#include "python/adapter.h"
#include "python/calls.h"
#include "python/message.h"
#include "python/summon.h"
#include "python/tool.h"
#include "python/work.h"
#include "ring/names.h"
#include "ring/ring.h"
#include "session/session.h"

/* python_assets.h is made by the build: PYTHON_ASSETS(X) has an X(name) for each file in assets/. */
#include "python_assets.h"
#define DECLARE_ASSET(name) extern const char asset_##name##_py[];
#define ASSET_ROW(name) {#name, asset_##name##_py},
PYTHON_ASSETS(DECLARE_ASSET)

static const struct {
    const char *name, *source;
} assets[] = {PYTHON_ASSETS(ASSET_ROW)};

/* clang-format off */
#define HOOK_ROW(name) {#name, &adapter.name}
/* clang-format on */
static const struct {
    const char *name;
    PyObject **hook;
} hooks[] = {HOOK_ROW(discover),     HOOK_ROW(stepped_aside), HOOK_ROW(follow_greenlets),
             HOOK_ROW(module_sites), HOOK_ROW(name_module),   HOOK_ROW(before_pass),
             HOOK_ROW(set_compiler), HOOK_ROW(change),        HOOK_ROW(running_task)};

static PyObject *nothing(void)
{
    return py.error_occurred() ? NULL : py_new_reference(py.none);
}

FAST_FUNCTION(source)
{
    const char *name = py.text_get(arguments[0]);
    for (size_t i = 0; name && i < sizeof assets / sizeof *assets; i++)
        if (strcmp(assets[i].name, name) == 0)
            return py.build("y", assets[i].source);
    return nothing();
}

/* A hook is never freed, since another thread may be inside it. */
FAST_FUNCTION(set_hook)
{
    const char *name = py.text_get(arguments[0]);
    for (size_t i = 0; name && i < sizeof hooks / sizeof *hooks; i++)
        if (strcmp(hooks[i].name, name) == 0)
            *hooks[i].hook = arguments[1] == py.none ? NULL : py_new_reference(arguments[1]);
    return nothing();
}

FAST_FUNCTION(send_message)
{
    char *bytes;
    ssize_t size;
    return py.bytes_get(arguments[0], &bytes, &size) == 0 ? py.build("i", message_send(bytes, (size_t)size))
                                                          : NULL;
}

FAST_FUNCTION(matches)
{
    const char *glob = py.text_get(arguments[0]), *text = glob ? py.text_get(arguments[1]) : NULL;
    py.error_clear();
    return py.build("i", text && fnmatch(glob, text, FNM_NOESCAPE) == 0);
}

FAST_FUNCTION(site)
{
    NameKind kind = (NameKind)py.long_get(arguments[0]);
    char *label;
    ssize_t size;
    if (py.bytes_get(arguments[1], &label, &size) != 0)
        return NULL;
    return py.build(
        "I", (kind == NAME_RANGE ? names_label : names_intern)(session.recording, kind, label, (size_t)size));
}

FAST_FUNCTION(ignore)
{
    if (!watch_of(arguments[0]))
        py.extra_set(arguments[0], watch_index, &unwatched);
    return nothing();
}

FAST_FUNCTION(time_calls)
{
    Watch *watch = watch_add(arguments[0]);
    if (watch) {
        watch->site = (uint32_t)py.long_get(arguments[1]);
        tool_watch(watch);
    }
    return nothing();
}

FAST_FUNCTION(observe)
{
    Watch *watch = watch_add(arguments[0]);
    if (watch) {
        ssize_t wanted = py.tuple_size(arguments[1]);
        watch->argument_count = wanted < ARGUMENT_LIMIT ? wanted : ARGUMENT_LIMIT;
        for (ssize_t i = 0; i < watch->argument_count; i++) {
            PyObject *pair = py.tuple_get(arguments[1], i);
            watch->arguments[i].position = py.long_get(py.tuple_get(pair, 0));
            watch->arguments[i].name = py_new_reference(py.tuple_get(pair, 1));
        }
        watch->is_module_call = arguments[2] == py.none;
        watch->observer = watch->is_module_call ? NULL : py_new_reference(arguments[2]);
        if (watch->is_module_call)
            tool_watch(watch);
    }
    return nothing();
}

FAST_FUNCTION(follow)
{
    PythonThread *thread = python_thread();
    Watch *watch = watch_add(arguments[0]);
    if (thread && watch && !stage_find(thread, arguments[0]))
        stage_open(thread, arguments[0], SITE_NONE);
    if (watch && !watch->is_followed) {
        watch->is_followed = true;
        tool_watch(watch);
    }
    return nothing();
}

FAST_FUNCTION(begin_range)
{
    PythonThread *thread = python_thread();
    uint32_t range_site = (uint32_t)py.long_get(arguments[1]);
    if (range_site == SITE_NONE)
        session_count_loss(LOSS_NAMES);
    if (thread)
        stage_open(thread, arguments[0], range_site);
    return nothing();
}

FAST_FUNCTION(end_range)
{
    PythonThread *thread = python_thread();
    if (thread)
        call_end(thread, arguments[0], NULL, arguments[1]);
    return nothing();
}

FAST_FUNCTION(on_module_freed)
{
    modules_freed++;
    return nothing();
}

FAST_FUNCTION(leave_out)
{
    PythonThread *thread = python_thread();
    if (thread && !thread->is_leaving_out && !thread->open_modules) {
        thread->is_leaving_out = true;
        ring_open_stage(EVENT_LEAVE_OUT, SITE_FIRST, 0);
    }
    return nothing();
}

/* A tracer for greenlet.settrace(): gets an event's name, and a pair of the greenlets left and entered. */
FAST_FUNCTION(on_greenlet_switch)
{
    PythonThread *thread = python_thread();
    if (thread && thread->depth)
        stages_park(thread, thread->stages, py.tuple_get(arguments[1], 0), EVENT_AWAIT);
    if (thread)
        stages_resume(thread, py.tuple_get(arguments[1], 1));
    if (thread)
        work_switch(thread, work_current());
    return nothing();
}

static PyObject *note_chores(const PythonThread *thread, Chores others)
{
    ring_note(EVENT_CHORE, others | (thread && thread->open_compiles ? CHORE_COMPILE : 0));
    return nothing();
}

FAST_FUNCTION(will_await_peer)
{
    PythonThread *thread = python_thread();
    for (unsigned i = thread ? thread->depth : 0; i-- > 0;) {
        thread->stages[i].awaits_peer = thread->stages[i].site != SITE_NONE;
        if (thread->stages[i].awaits_peer)
            break;
    }
    return nothing();
}

FAST_FUNCTION(count_compiles)
{
    PythonThread *thread = python_thread();
    if (thread)
        thread->open_compiles += (unsigned)py.long_get(arguments[0]);
    return note_chores(thread, 0);
}

/* For gc.callbacks, where the program can see its name. Gets "start" or "stop". */
FAST_FUNCTION(mip_times_collections)
{
    const char *phase = count ? py.text_get(arguments[0]) : "";
    return phase ? note_chores(python_thread(), strcmp(phase, "start") == 0 ? CHORE_GC : 0) : NULL;
}

static PyObject *call_unseen(PyObject *function, PyObject *const *arguments, ssize_t count)
{
    PythonThread *thread = python_thread();
    PyObject *tuple = thread ? py.tuple_new(count) : NULL;
    for (ssize_t i = 0; tuple && i < count; i++)
        py.tuple_set(tuple, i, py_new_reference(arguments[i]));
    py.decref(adapter_call(thread, function, tuple));
    return nothing();
}

FAST_FUNCTION(unseen)
{
    static PyMethodDef caller = METHOD(call_unseen);
    return py.function_new(&caller, arguments[0], NULL);
}

static bool add_functions(PyObject *core, PyMethodDef *functions)
{
    for (; functions->name; functions++) {
        OWNED function = py.function_new(functions, NULL, NULL);
        if (!function || py.dict_set_named(core, functions->name, function) != 0)
            return false;
    }
    return true;
}

PyObject *core_new(void)
{
    static PyMethodDef functions[] = {
        METHOD(source),
        METHOD(set_hook),
        METHOD(send_message),
        METHOD(matches),
        METHOD(site),
        METHOD(ignore),
        METHOD(time_calls),
        METHOD(observe),
        METHOD(follow),
        METHOD(begin_range),
        METHOD(end_range),
        METHOD(on_module_freed),
        METHOD(leave_out),
        METHOD(on_greenlet_switch),
        METHOD(unseen),
        METHOD(will_await_peer),
        METHOD(count_compiles),
        METHOD(mip_times_collections),
        {0},
    };
    OWNED core = py.dict_new();
    bool is_whole = core && add_functions(core, functions) && add_functions(core, probe_functions) &&
                    add_functions(core, web_functions) && add_functions(core, change_functions);
    return is_whole ? py_new_reference(core) : NULL;
}
