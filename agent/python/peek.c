#include "python/peek.h"

static PyObject *item_at(PyObject *sequence, long index)
{
    bool is_list = py_is(sequence, IS_LIST);
    if (!is_list && !py_is(sequence, IS_TUPLE))
        return NULL;
    if (index < 0)
        index += (is_list ? py.list_size : py.tuple_size)(sequence);
    return (is_list ? py.list_get : py.tuple_get)(sequence, index);
}

static bool is_plain(PyObject *in_class)
{
    const PyObject *type = in_class ? py_type(in_class) : NULL;
    return !type || !AT(void *, type, TYPE_DESCRIPTOR_GET) || type == py.member_type ||
           strstr(AT(char *, type, TYPE_NAME), "collections._tuplegetter");
}

/* A new reference or NULL, perhaps with an exception. */
static PyObject *peek_once(PyObject *object, PyObject *name)
{
    if (py_is(name, IS_INT))
        return py_new_reference(item_at(object, py.long_get(name)));
    PyObject *item = py_is(object, IS_DICT) ? py.dict_get(object, name) : NULL;
    if (item || py_type(object) == py.dict_type)
        return py_new_reference(item);
    if (py_is(object, IS_TYPE))
        return py_new_reference(py.type_lookup(object, name));
    return is_plain(py.type_lookup(py_type(object), name)) ? py.plain_attribute(object, name, NULL, true)
                                                           : NULL;
}

PyObject *peek_at(PyObject *object, PyObject *name)
{
    PyObject *value = object && name ? peek_once(object, name) : NULL;
    if (!value)
        py.error_clear();
    return value;
}
