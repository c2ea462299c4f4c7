#include "python/cpython.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"

CPython py;

#define FUNCTION(result, field, parameters, symbol, later_symbol, since)                                     \
    {symbol, later_symbol, offsetof(CPython, field), since},
#define OBJECT(field, symbol) {symbol, NULL, offsetof(CPython, field), 0},

static const struct {
    const char *symbol, *later_symbol;
    size_t offset;
    int since;
} symbols[] = {
    /* clang-format off */
    CPYTHON_FUNCTIONS(FUNCTION)
    OBJECT(none, "_Py_NoneStruct")
    OBJECT(yes, "_Py_TrueStruct")
    OBJECT(no, "_Py_FalseStruct")
    OBJECT(text_type, "PyUnicode_Type")
    OBJECT(function_type, "PyFunction_Type")
    OBJECT(coroutine_type, "PyCoro_Type")
    OBJECT(member_type, "PyMemberDescr_Type")
    OBJECT(dict_type, "PyDict_Type")
    OBJECT(recursion_error, "PyExc_RecursionError")
    OBJECT(memory_error, "PyExc_MemoryError")
    OBJECT(generator_exit, "PyExc_GeneratorExit")
    OBJECT(stop_iteration, "PyExc_StopIteration")
    OBJECT(stop_async_iteration, "PyExc_StopAsyncIteration")
    /* clang-format on */
};

const char *cpython_load(void *library)
{
    static char problem[160];
    const char *(*get_version)(void) = dlsym(library, "Py_GetVersion");
    const char *version = get_version();
    py.minor = strncmp(version, "3.", 2) == 0 ? (int)leading_number(version + 2) : 0;
    if (py.minor < OLDEST_PYTHON || py.minor > NEWEST_PYTHON) {
        snprintf(problem, sizeof problem, "this is Python %.*s, and mip knows CPython 3.%d to 3.%d",
                 (int)strcspn(version, " "), version, OLDEST_PYTHON, NEWEST_PYTHON);
        return problem;
    }
    if (strstr(version, "free-threading"))
        return "this is a free-threaded build of Python, and mip relies on the GIL";
    if (py.minor < MONITORING_PYTHON && dlsym(library, "_Py_ForgetReference"))
        return "this Python was built with Py_TRACE_REFS, which changes the layout of its frames";

    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        bool is_renamed = symbols[i].later_symbol && py.minor >= MONITORING_PYTHON;
        const char *symbol = is_renamed ? symbols[i].later_symbol : symbols[i].symbol;
        void *address = dlsym(library, symbol);
        if (!address && py.minor >= symbols[i].since) {
            snprintf(problem, sizeof problem, "this Python does not export %s", symbol);
            return problem;
        }
        memcpy((char *)&py + symbols[i].offset, &address, sizeof address);
    }
    return NULL;
}
