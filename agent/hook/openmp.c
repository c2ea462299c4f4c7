/* Carries the open stage from a thread that starts a parallel region to its workers.
 *
 * The runtime is handed a stub in place of the region's function. Each pair of a function and a starting
 * thread has its own, for good, so the stub alone tells a worker whose region it is in. */
#include "hook/stubs.h"
#include "ring/ring.h"
#include "session/session.h"

enum { PROBE_LIMIT = 64 };

static struct {
    const char *_Atomic thread;
    _Atomic uintptr_t body;
} regions[REGION_COUNT];

uintptr_t openmp_fork(uintptr_t body)
{
    /* One entry point of a runtime may call another. */
    if (body - (uintptr_t)region_stubs < (uintptr_t)REGION_COUNT * REGION_STUB_SIZE)
        return body;
    const char *thread = thread_pointer();
    uint64_t hash = (body ^ (uintptr_t)thread) * 0x9e3779b97f4a7c15ULL >> 32;
    for (unsigned probe = 0; probe < PROBE_LIMIT; probe++) {
        uint64_t index = (hash + probe) % REGION_COUNT;
        const char *owner = regions[index].thread;
        if (!owner && atomic_compare_exchange_strong(&regions[index].thread, &owner, thread))
            regions[index].body = body;
        else if (owner != thread || regions[index].body != body)
            continue;
        ring_note(EVENT_FORK, index);
        return (uintptr_t)region_stubs + index * REGION_STUB_SIZE;
    }
    session_count_loss(LOSS_REGIONS);
    return body;
}

uintptr_t openmp_join(const char *inside_stub)
{
    uint64_t index = (uint64_t)(inside_stub - region_stubs) / REGION_STUB_SIZE;
    if (regions[index].thread != thread_pointer())
        ring_note(EVENT_JOIN, index);
    return regions[index].body;
}
