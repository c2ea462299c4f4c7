/* The shared libraries that a program or library starts with, as the system's loader finds them. */
#pragma once

#include "base/error.h"

/* Their paths. None of the program's code runs. On failure, those found so far and a reason. */
GPtrArray *libraries_of(const char *path, GError **error);
