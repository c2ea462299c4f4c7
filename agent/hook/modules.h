/* Keeps up with the modules that the program loads, and has each new one planned and patched. */
#pragma once

#include <stdbool.h>

/* `may_be_running`: the new modules' constructors may have run. Cheap, and false, when none is new. */
bool modules_update(bool may_be_running);

/* Whether a handle from dlopen is that of a module that has been seen. Takes no lock. */
bool modules_know(const void *handle);
