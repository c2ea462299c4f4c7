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

typedef enum { MISSES_UNKNOWN, MISSES_SO_FAR, MISSES_FINAL } Certainty;

/* A line for each pattern with a refusal; and, unless that is unknown, for each that matched nothing or
 * was never called. */
void misses_say(const Misses *misses, Certainty certainty, GString *lines);
