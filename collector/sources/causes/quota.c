/* To a thread, being throttled is a wait for a core like any other. The cgroup says when it was. */
#include <math.h>

#include "sources/causes/state.h"

enum { THROTTLINGS_KEPT = 32 };
#define LOOKS_AGAIN_NS 5000000000U /* a process may be moved, and a quota changed */

static void find_quota(Watch *watch, uint64_t now)
{
    g_autofree char *groups = proc_read(watch->process->pid, "cgroup", NULL);
    watch->quota_due = now + LOOKS_AGAIN_NS;
    if (!groups)
        return;
    g_autofree char *before = watch->quota.folder;
    watch->quota = cgroup_cpu_quota(CGROUP_ROOT, groups);
    if (watch->quota.folder && g_strcmp0(before, watch->quota.folder) != 0)
        cgroup_throttled_ns(&watch->quota, &watch->throttled_ns);
}

void quota_poll(Watch *watch, uint64_t now)
{
    uint64_t ns;
    if (now >= watch->quota_due)
        find_quota(watch, now);
    if (!watch->quota.folder || !cgroup_throttled_ns(&watch->quota, &ns) || ns == watch->throttled_ns)
        return;
    now = clock_monotonic_ns(); /* the collector may have been held itself, since this poll began */
    /* It ended since the last poll, and began no earlier than all cores could have used the quota up. */
    const CpuQuota *quota = &watch->quota;
    uint64_t longest = quota->period_ns - MIN(quota->quota_ns / watch->cores, quota->period_ns);
    uint64_t length = MIN(ns - watch->throttled_ns, longest ?: quota->period_ns);
    Interval throttling = {MIN(watch->polled_at, now - length), now};
    /* From a group of its own, the collector has gone on polling meanwhile. */
    if (now - watch->polled_at < length)
        throttling.start -= (now - watch->polled_at) / 2;
    if (watch->throttlings->len >= 2 * THROTTLINGS_KEPT)
        g_array_remove_range(watch->throttlings, 0, THROTTLINGS_KEPT);
    g_array_append_val(watch->throttlings, throttling);
    watch->throttled_ns = ns;
}

void quota_explain(const Watch *watch, Piece *piece)
{
    if (!watch->throttlings->len)
        return;
    double ns = 0;
    FOR_EACH (const Interval, throttling, watch->throttlings)
        ns +=
            fmax((double)MIN(throttling->end, piece->end) - (double)MAX(throttling->start, piece->start), 0);
    piece->parts.ns[PART_THROTTLED] = (float)fmin(ns, piece->parts.ns[PART_CORE]);
    piece->parts.ns[PART_CORE] -= piece->parts.ns[PART_THROTTLED];
}
