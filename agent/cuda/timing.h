/* Times launches with a pair of the driver's events. The pairs are read during later calls of the program's,
 * once they are done: nothing here ever waits for the GPU. */
#pragma once

#include "cuda/call.h"

typedef struct Pair Pair;

/* These two go around every call that puts work into a stream. The first gives NULL for one that is not
 * timed, which the others accept. */
Pair *timing_begin(const Call *call, bool may_time);
void timing_end(const Call *call, Pair *pair, bool has_succeeded);

/* Once the call's own record is written, so that its sample cannot come first. */
void timing_publish(Pair *pair);

/* Writes a sample for each pair that is done. */
void timing_collect(void);

/* Makes a call that may end a context, and with it the events in it. */
int timing_end_context(const Call *call);
