#include "report/causes.h"

#include <math.h>

const CauseName cause_names[CAUSES] = {
    [CAUSE_COMPUTING] = {"computing", "Computing", "computing"},
    [CAUSE_CORE] = {"core", "Core", "waiting for a core"},
    [CAUSE_THROTTLED] = {"throttled", "Throttled", "throttled by the CPU quota"},
    [CAUSE_GIL] = {"gil", "GIL", "waiting for the GIL"},
    [CAUSE_GC] = {"gc", "GC", "in garbage collection"},
    [CAUSE_COMPILE] = {"compile", "Compile", "compiling"},
    [CAUSE_FAULTS] = {"faults", "Faults", "in page faults"},
    [CAUSE_IO] = {"io", "I/O", "waiting for I/O or a timer"},
    [CAUSE_PEER] = {"peer", "Peer", "waiting for another thread or process"},
    [CAUSE_LOOP] = {"loop", "Loop", "waiting for a blocked event loop"},
    [CAUSE_QUEUE] = {"queue", "Queue", "waiting in a queue"},
    [CAUSE_GPU] = {"gpu", "GPU", "waiting for the GPU"},
    [CAUSE_UNKNOWN] = {"unknown", "Unknown", "of unknown cause"},
};

Cause cause_named(const char *key)
{
    Cause cause = 0;
    while (cause < CAUSE_UNKNOWN && g_strcmp0(cause_names[cause].key, key) != 0)
        cause++;
    return cause;
}

double causes_total(const Causes *causes)
{
    double ms = 0;
    for (Cause cause = 0; cause < CAUSES; cause++)
        ms += causes->ms[cause];
    return ms;
}

double causes_without_core(const Causes *causes)
{
    return causes->ms[CAUSE_CORE] + causes->ms[CAUSE_THROTTLED];
}

Cause causes_largest(const Causes *causes)
{
    Cause largest = CAUSE_UNKNOWN;
    for (Cause cause = 0; cause < CAUSES; cause++)
        if (causes->ms[cause] > causes->ms[largest])
            largest = cause;
    return largest;
}

void causes_add(Causes *into, const Causes *from, double factor)
{
    for (Cause cause = 0; cause < CAUSES; cause++)
        into->ms[cause] += from->ms[cause] * factor;
}

void causes_relabel(Causes *causes, Cause cause, double ms)
{
    double others = causes_total(causes) - causes->ms[cause], moved = fmin(ms, others);
    if (!(moved > 0))
        return;
    for (Cause other = 0; other < CAUSES; other++)
        causes->ms[other] += other == cause ? moved : -causes->ms[other] * (moved / others);
}

cJSON *causes_to_json(const Causes *causes)
{
    cJSON *object = cJSON_CreateObject();
    for (Cause cause = 0; cause < CAUSES; cause++)
        if (rint(causes->ms[cause] * 1e6) > 0)
            add_number(object, cause_names[cause].key, rint(causes->ms[cause] * 1e6) / 1e6);
    return object;
}

bool causes_from_json(const cJSON *object, Causes *causes)
{
    *causes = (Causes){0};
    if (!cJSON_IsObject(object))
        return false;
    for (const cJSON *item = object->child; item; item = item->next) {
        double ms = cJSON_GetNumberValue(item);
        if (!(ms >= 0 && ms < 1e18))
            return false;
        causes->ms[cause_named(item->string)] += ms;
    }
    return true;
}
