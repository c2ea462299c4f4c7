/* What time is spent on. docs/verdict.md says how each cause is told. */
#pragma once

#include "base/json.h"

typedef enum {
    CAUSE_COMPUTING,
    CAUSE_CORE,
    CAUSE_THROTTLED,
    CAUSE_GIL,
    CAUSE_GC,
    CAUSE_COMPILE,
    CAUSE_FAULTS,
    CAUSE_IO,
    CAUSE_PEER,
    CAUSE_LOOP,
    CAUSE_QUEUE,
    CAUSE_GPU,
    CAUSE_UNKNOWN,
    CAUSES
} Cause;

/* All time in a stage whose label begins so, and beneath it, is CAUSE_COMPILE. */
#define COMPILE_PREFIX "compile."
/* A stage whose label begins so does nothing but wait, also while it is awake. */
#define SPIN_PREFIX "spin."

typedef struct {
    const char *key;   /* in a report: "gc" */
    const char *title; /* of a column: "GC" */
    const char *words; /* after an amount of time: "in garbage collection" */
} CauseName;

extern const CauseName cause_names[CAUSES];

/* CAUSE_UNKNOWN for NULL, and for a key that only a later release knows. */
Cause cause_named(const char *key);

typedef struct {
    double ms[CAUSES];
} Causes;

double causes_total(const Causes *causes);
double causes_without_core(const Causes *causes); /* ready to run: CAUSE_CORE and CAUSE_THROTTLED */
/* CAUSE_UNKNOWN if there is no time. */
Cause causes_largest(const Causes *causes);
void causes_add(Causes *into, const Causes *from, double factor);
/* Gives `cause` so much more of the time, as far as there is any; the other causes give it up evenly. */
void causes_relabel(Causes *causes, Cause cause, double ms);

/* An object with a key for each cause that has time. */
cJSON *causes_to_json(const Causes *causes);
/* False if it is not an object of times. */
bool causes_from_json(const cJSON *object, Causes *causes);
