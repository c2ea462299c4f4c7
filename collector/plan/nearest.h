/* The real names that are most like a pattern that matched nothing. */
#pragma once

#include "plan/module_file.h"
#include "plan/selection.h"

typedef struct Nearest Nearest;

Nearest *nearest_new(const Pattern *pattern);
void nearest_free(Nearest *nearest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Nearest, nearest_free)

void nearest_search(Nearest *nearest, const ModuleFile *file);

/* Up to three names, separated by commas; NULL if none is near. The caller frees it. */
char *nearest_names(const Nearest *nearest);
