/* What a source may spend on looking at a process that nobody has asked about. */
#pragma once

#include <math.h>
#include <stdint.h>

/* The time between two looks of that cost, so that they take 0.1% of the process's CPU time. One that does
 * little is allowed that much of its share of a core, among the processes of its tree. */
static inline uint64_t budget_interval_ns(double cost_ns, double busy_cores, unsigned processes)
{
    const double waking_ns = 100e3; /* which no clock around the look shows: the caches are cold by then */
    return (uint64_t)((cost_ns + waking_ns) / 0.001 / fmax(busy_cores, 1 / fmin(processes, 4)));
}
