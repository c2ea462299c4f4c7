/* Reads the program's objects without running any of its code. */
#pragma once

#include "python/cpython.h"

/* A new reference to an attribute, a key's value or an index's item. NULL, with no exception, if there is
 * none or `object` is NULL. */
PyObject *peek_at(PyObject *object, PyObject *name);
