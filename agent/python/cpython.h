/* The part of CPython's C API that mip uses, looked up at run time so that one library serves every version.
 * Objects are opaque, but for the start of a type; only eval_frame.c and monitoring.c know a frame. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/types.h>

#include "base/sys.h"

enum { OLDEST_PYTHON = 10, MONITORING_PYTHON = 12, NEWEST_PYTHON = 15 }; /* minor versions */
enum { METH_FASTCALL = 0x80, PY_FILE_INPUT = 257 };

typedef struct PyObject PyObject;
typedef PyObject *FastFunction(PyObject *self, PyObject *const *arguments, ssize_t count);
typedef PyObject *Vectorcall(PyObject *callable, PyObject *const *arguments, size_t flags, PyObject *names);
typedef PyObject *FrameEvaluator(void *thread_state, void *frame, int is_thrown_into);
typedef int AuditHook(const char *event, PyObject *arguments, void *data);

typedef struct {
    const char *name;
    FastFunction *function;
    int flags;
    const char *doc;
} PyMethodDef;

/* clang-format off */
#define NAMED_METHOD(name, function) {name, function, METH_FASTCALL, NULL}
/* clang-format on */
#define METHOD(function) NAMED_METHOD(#function, function)
#define FAST_FUNCTION(name)                                                                                  \
    static PyObject *name(UNUSED PyObject *self, UNUSED PyObject *const *arguments, UNUSED ssize_t count)

/* X(result, field, parameters, symbol, its name from 3.12 on or NULL, the first minor version to need it) */
#define CPYTHON_FUNCTIONS(X)                                                                                 \
    X(int, is_initialized, (void), "Py_IsInitialized", NULL, 0)                                              \
    X(int, add_audit_hook, (AuditHook *, void *), "PySys_AddAuditHook", NULL, 0)                             \
    X(int, add_pending_call, (int (*)(void *), void *), "Py_AddPendingCall", NULL, 0)                        \
    X(int, raise_in_thread, (unsigned long, PyObject *), "PyThreadState_SetAsyncExc", NULL, 0)               \
    X(void, incref, (PyObject *), "Py_IncRef", NULL, 0)                                                      \
    X(void, decref, (PyObject *), "Py_DecRef", NULL, 0)                                                      \
    X(PyObject *, build, (const char *, ...), "Py_BuildValue", NULL, 0)                                      \
    X(PyObject *, compile, (const char *, const char *, int, int *, int), "Py_CompileStringExFlags", NULL,   \
      0)                                                                                                     \
    X(PyObject *, run, (PyObject *, PyObject *, PyObject *), "PyEval_EvalCode", NULL, 0)                     \
    X(PyObject *, builtins, (void), "PyEval_GetBuiltins", NULL, 0)                                           \
    X(PyObject *, globals, (void), "PyEval_GetGlobals", NULL, 0)                                             \
    X(void *, frame, (void), "PyEval_GetFrame", NULL, 0)                                                     \
    X(void *, thread_state, (void), "PyThreadState_Get", NULL, 0)                                            \
    X(void, enter_tracing, (void *), "PyThreadState_EnterTracing", NULL, 11)                                 \
    X(void, leave_tracing, (void *), "PyThreadState_LeaveTracing", NULL, 11)                                 \
    X(PyObject *, sys_get, (const char *), "PySys_GetObject", NULL, 12)                                      \
    X(PyObject *, attribute, (PyObject *, const char *), "PyObject_GetAttrString", NULL, 0)                  \
    X(PyObject *, dict_copy, (PyObject *), "PyDict_Copy", NULL, 12)                                          \
    X(PyObject *, call_built, (PyObject *, const char *, ...), "PyObject_CallFunction", NULL, 12)            \
    X(PyObject *, call_array, (PyObject *, PyObject *const *, size_t, PyObject *), "PyObject_Vectorcall",    \
      NULL, 12)                                                                                              \
    X(PyObject *, frame_generator, (void *), "PyFrame_GetGenerator", NULL, 12)                               \
    X(PyObject *, frame_variable, (void *, PyObject *), "PyFrame_GetVar", NULL, 12)                          \
    X(PyObject *, call, (PyObject *, PyObject *), "PyObject_CallObject", NULL, 0)                            \
    X(PyObject *, call_with, (PyObject *, ...), "PyObject_CallFunctionObjArgs", NULL, 0)                     \
    X(PyObject *, call_bare, (PyObject *), "PyObject_CallNoArgs", NULL, 0)                                   \
    X(int, is_true, (PyObject *), "PyObject_IsTrue", NULL, 0)                                                \
    X(PyObject *, function_new, (PyMethodDef *, PyObject *, PyObject *), "PyCFunction_NewEx", NULL, 0)       \
    X(PyObject *, weakref_new, (PyObject *, PyObject *), "PyWeakref_NewRef", NULL, 0)                        \
    X(PyObject *, dict_new, (void), "PyDict_New", NULL, 0)                                                   \
    X(PyObject *, dict_get, (PyObject *, PyObject *), "PyDict_GetItem", NULL, 0)                             \
    X(PyObject *, dict_get_named, (PyObject *, const char *), "PyDict_GetItemString", NULL, 0)               \
    X(int, dict_set, (PyObject *, PyObject *, PyObject *), "PyDict_SetItem", NULL, 0)                        \
    X(int, dict_set_named, (PyObject *, const char *, PyObject *), "PyDict_SetItemString", NULL, 0)          \
    X(int, dict_delete, (PyObject *, PyObject *), "PyDict_DelItem", NULL, 0)                                 \
    X(PyObject *, tuple_new, (ssize_t), "PyTuple_New", NULL, 0)                                              \
    X(ssize_t, tuple_size, (PyObject *), "PyTuple_Size", NULL, 0)                                            \
    X(PyObject *, tuple_get, (PyObject *, ssize_t), "PyTuple_GetItem", NULL, 0)                              \
    X(int, tuple_set, (PyObject *, ssize_t, PyObject *), "PyTuple_SetItem", NULL, 0)                         \
    X(PyObject *, bytes_new, (const char *, ssize_t), "PyBytes_FromStringAndSize", NULL, 0)                  \
    X(int, bytes_get, (PyObject *, char **, ssize_t *), "PyBytes_AsStringAndSize", NULL, 0)                  \
    X(const char *, text_get, (PyObject *), "PyUnicode_AsUTF8", NULL, 0)                                     \
    X(PyObject *, intern, (const char *), "PyUnicode_InternFromString", NULL, 0)                             \
    X(PyObject *, id_of, (const void *), "PyLong_FromVoidPtr", NULL, 0)                                      \
    X(long, long_get, (PyObject *), "PyLong_AsLong", NULL, 0)                                                \
    X(PyObject *, attribute_of, (PyObject *, PyObject *), "PyObject_GetAttr", NULL, 0)                       \
    X(int, attribute_set, (PyObject *, PyObject *, PyObject *), "PyObject_SetAttr", NULL, 0)                 \
    X(PyObject *, plain_attribute, (PyObject *, PyObject *, PyObject *, int is_optional),                    \
      "_PyObject_GenericGetAttrWithDict", NULL, 0)                                                           \
    X(PyObject *, type_lookup, (PyObject *, PyObject *), "_PyType_Lookup", NULL, 0)                          \
    X(PyObject *, type_new, (void *), "PyType_FromSpec", NULL, 0)                                            \
    X(int, type_ready, (void *), "PyType_Ready", NULL, 0)                                                    \
    X(PyObject *, allocate, (PyObject *, ssize_t), "PyType_GenericAlloc", NULL, 0)                           \
    X(void, untrack, (void *), "PyObject_GC_UnTrack", NULL, 0)                                               \
    X(void, deallocate, (void *), "PyObject_GC_Del", NULL, 0)                                                \
    X(void, weakrefs_clear, (PyObject *), "PyObject_ClearWeakRefs", NULL, 0)                                 \
    X(PyObject *, repr, (PyObject *), "PyObject_Repr", NULL, 0)                                              \
    X(PyObject *, iterator, (PyObject *), "PyObject_GetIter", NULL, 0)                                       \
    X(PyObject *, next, (PyObject *), "PyIter_Next", NULL, 0)                                                \
    X(int, send, (PyObject *, PyObject *, PyObject **), "PyIter_Send", NULL, 0)                              \
    X(PyObject *, call_fully, (PyObject *, PyObject *, PyObject *), "PyObject_Call", NULL, 0)                \
    X(void, vectorcall_set, (PyObject *, Vectorcall *), "PyFunction_SetVectorcall", NULL, 12)                \
    X(PyObject *, variable_new, (const char *, PyObject *), "PyContextVar_New", NULL, 0)                     \
    X(int, variable_get, (PyObject *, PyObject *, PyObject **), "PyContextVar_Get", NULL, 0)                 \
    X(PyObject *, variable_set, (PyObject *, PyObject *), "PyContextVar_Set", NULL, 0)                       \
    X(int, variable_reset, (PyObject *, PyObject *), "PyContextVar_Reset", NULL, 0)                          \
    X(ssize_t, dict_size, (PyObject *), "PyDict_Size", NULL, 0)                                              \
    X(int, dict_delete_named, (PyObject *, const char *), "PyDict_DelItemString", NULL, 0)                   \
    X(ssize_t, list_size, (PyObject *), "PyList_Size", NULL, 0)                                              \
    X(int, list_append, (PyObject *, PyObject *), "PyList_Append", NULL, 0)                                  \
    X(PyObject *, list_get, (PyObject *, ssize_t), "PyList_GetItem", NULL, 0)                                \
    X(const char *, text_and_size, (PyObject *, ssize_t *), "PyUnicode_AsUTF8AndSize", NULL, 0)              \
    X(int, text_compare, (PyObject *, PyObject *), "PyUnicode_Compare", NULL, 0)                             \
    X(unsigned long, long_bits, (PyObject *), "PyLong_AsUnsignedLongMask", NULL, 0)                          \
    X(void, error_set, (PyObject *, PyObject *), "PyErr_SetObject", NULL, 0)                                 \
    X(PyObject *, error_occurred, (void), "PyErr_Occurred", NULL, 0)                                         \
    X(void, error_clear, (void), "PyErr_Clear", NULL, 0)                                                     \
    X(void, error_fetch, (PyObject **, PyObject **, PyObject **), "PyErr_Fetch", NULL, 0)                    \
    X(void, error_restore, (PyObject *, PyObject *, PyObject *), "PyErr_Restore", NULL, 0)                   \
    X(int, error_matches, (PyObject *, PyObject *), "PyErr_GivenExceptionMatches", NULL, 0)                  \
    X(ssize_t, extra_new, (void (*)(void *)), "_PyEval_RequestCodeExtraIndex",                               \
      "PyUnstable_Eval_RequestCodeExtraIndex", 0)                                                            \
    X(int, extra_get, (PyObject *, ssize_t, void **), "_PyCode_GetExtra", "PyUnstable_Code_GetExtra", 0)     \
    X(int, extra_set, (PyObject *, ssize_t, void *), "_PyCode_SetExtra", "PyUnstable_Code_SetExtra", 0)      \
    X(void *, interpreter, (void), "PyInterpreterState_Get", NULL, 0)                                        \
    X(FrameEvaluator *, evaluator_get, (void *), "_PyInterpreterState_GetEvalFrameFunc", NULL, 0)            \
    X(void, evaluator_set, (void *, FrameEvaluator *), "_PyInterpreterState_SetEvalFrameFunc", NULL, 0)      \
    X(PyObject *, evaluate, (void *, void *, int), "_PyEval_EvalFrameDefault", NULL, 0)

typedef struct {
    int minor;
    PyObject *none, *yes, *no, *text_type, *function_type, *coroutine_type, *member_type, *dict_type;
    PyObject **recursion_error, **memory_error, **generator_exit, **stop_iteration, **stop_async_iteration;
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FIELD(result, field, parameters, ...) result(*field) parameters;
    CPYTHON_FUNCTIONS(FIELD)
#undef FIELD
} CPython;

extern CPython py;

/* A field of one of the interpreter's private structs. */
#define AT(type, object, offset) (*(type *)((char *)(object) + (offset))) /* NOLINT(*-macro-parentheses) */

/* The fields of a PyTypeObject that mip uses. They have had these places since Python 3.8. */
enum {
    TYPE_NAME = 24,
    TYPE_VECTORCALL_OFFSET = 56,
    TYPE_ASYNC = 80,
    TYPE_FLAGS = 168,
    TYPE_METHODS = 232,
    TYPE_BASE = 256,
    TYPE_DICT = 264,
    TYPE_DESCRIPTOR_GET = 272,
};

/* Bits of TYPE_FLAGS, which subclasses have too. */
typedef enum { IS_INT = 24, IS_LIST, IS_TUPLE, IS_BYTES, IS_TEXT, IS_DICT, IS_TYPE = 31 } TypeFlag;

static inline PyObject *py_type(const PyObject *object)
{
    return AT(PyObject *, object, sizeof(ssize_t));
}

static inline bool py_is(const PyObject *object, TypeFlag flag)
{
    return AT(unsigned long, py_type(object), TYPE_FLAGS) >> flag & 1;
}

static inline bool py_is_named(const PyObject *object, const char *type)
{
    return strcmp(AT(const char *, py_type(object), TYPE_NAME), type) == 0;
}

/* Fills in `py` from a library that has Py_GetVersion. Returns why that interpreter is unusable, or NULL. */
const char *cpython_load(void *library);

static inline PyObject *py_new_reference(PyObject *object)
{
    py.incref(object);
    return object;
}

static inline void py_release(PyObject **object)
{
    py.decref(*object);
}

/* A str that is made once, and never freed. */
#define PY_TEXT(text)                                                                                        \
    ({                                                                                                       \
        static PyObject *made;                                                                               \
        made ?: (made = py.intern(text));                                                                    \
    })

/* For a variable that owns its reference, or is NULL. */
#define OWNED __attribute__((cleanup(py_release), unused)) PyObject *

/* The exception that is being raised, set aside so that other code can run. */
typedef struct {
    PyObject *type, *value, *traceback;
} PendingError;

static inline PendingError py_take_error(void)
{
    PendingError error;
    py.error_fetch(&error.type, &error.value, &error.traceback);
    return error;
}

static inline void py_restore_error(PendingError error)
{
    py.error_restore(error.type, error.value, error.traceback);
}
