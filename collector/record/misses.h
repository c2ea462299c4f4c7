/* What the user's patterns came to over a whole process tree, for the lines on stderr at its end. */
#pragma once

#include "report/report.h"

typedef struct {
    GHashTable *by_pattern;
    GPtrArray *in_order;
} Misses;

void misses_init(Misses *misses);
void misses_clear(Misses *misses);

/* Takes in a report's hook rows. The same process may come again. */
void misses_add(Misses *misses, const Report *report);

/* A line for each pattern with a refusal; and, once `tree_has_ended`, for each that matched nothing or
 * was never called. */
void misses_say(const Misses *misses, bool tree_has_ended, GString *lines);
