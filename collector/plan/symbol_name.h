/* From a symbol to the name that people write: no parameters, template arguments or compiler suffixes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The length of a symbol without its version and suffixes such as .isra.0 or .cold. */
size_t symbol_stem_length(const char *symbol);

/* Whether it is a piece that the compiler split off a function, or a thunk to one. */
bool symbol_is_piece(const char *symbol);

bool symbol_is_mangled(const char *symbol);

/* The caller frees these. */
char *symbol_plain_name(const char *symbol);
char *name_simplify(const char *written);
