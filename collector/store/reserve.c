#include "store/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/statvfs.h>

#include "base/lock.h"
#include "base/seccomp.h"
#include "store/clock.h"
#include "store/ticket.h"

/* Reserving takes up to 1 ms a MiB. A short command that makes no calls need not pay for it. */
#define EARLY_NS 50000000U
#define RETRY_NS 5000000000U /* space may have come free */

bool reserve_bytes(const Store *store, off_t offset, off_t size)
{
    return (errno = posix_fallocate(store->files.recording, offset, size)) == 0;
}

bool can_spare(const Store *store, uint64_t size)
{
    struct statvfs space;
    return fstatvfs(store->files.recording, &space) == 0 &&
           (!space.f_blocks || size * SHARE_OF_FREE_SPACE <= space.f_bavail * space.f_frsize);
}

bool reserve_names(Store *store, uint32_t ahead)
{
    uint32_t had = store->names_reserved,
             wanted = MIN(MIN(store->recording->names_used, had) + ahead, SITE_LIMIT);
    if (wanted <= had)
        return true;
    if (!reserve_bytes(store, NAMES_OFFSET + (off_t)had * NAME_UNIT, (off_t)(wanted - had) * NAME_UNIT))
        return false;
    store->recording->names_reserved = store->names_reserved = wanted;
    return true;
}

/* In small steps, so that a short program does not wait for more than it could use. */
bool reserve_more_chunks(Store *store)
{
    HOLD(&store->growing);
    uint32_t had = store->chunks_reserved, wanted = had + STEP_IN_CHUNKS;
    if (had >= store->buffer_chunks + store->chunks_wanted / MIB_IN_CHUNKS * MIB_IN_CHUNKS ||
        wanted > store->preface.chunk_limit ||
        !can_spare(store, (uint64_t)MAX(wanted, MIB_IN_CHUNKS) * CHUNK_SIZE) ||
        !reserve_bytes(store, (off_t)recording_size(had), (off_t)STEP_IN_CHUNKS * CHUNK_SIZE))
        return false;
    store->recording->reserved = store->chunks_reserved = wanted;
    return true;
}

void store_reserve_buffer(Store *store)
{
    while (reserve_more_chunks(store))
        continue;
}

bool store_has_buffer(const Store *store)
{
    return store->chunks_reserved >= store->buffer_chunks;
}

void store_expect_calls(Store *store)
{
    store->expects_calls = true;
    futex_ring(&store->recording->heartbeat);
}

void store_look_ahead(Store *store)
{
    uint64_t demand = (uint64_t)store->recording->names_used << 32 | store->chunks_wanted;
    if (demand != store->demand)
        futex_ring(&store->recording->heartbeat);
    store->demand = demand;
}

/* In a virtual machine, the kernel tends to keep all the collector's threads on one core, though the
 * program's is idle while it waits for them. Setting the affinity often gets a hardened service killed. */
static void move_to_another_core(void)
{
    cpu_set_t allowed;
    int here = sched_getcpu();
    if (here < 0 || seccomp_is_on() || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)here, &others);
    sched_setaffinity(0, sizeof others, &others);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

/* It sleeps on the heartbeat, where a program knocks that has heard nothing from the main thread. */
static void *reserve_ahead(void *data)
{
    Store *store = data;
    move_to_another_core();
    uint64_t early_until = clock_monotonic_ns() + EARLY_NS;
    for (;;) {
        uint32_t beat = ++store->recording->heartbeat;
        if (store->closing)
            return NULL;
        g_mutex_lock(&store->lock);
        reserve_names(store,
                      store->recording->names_used > NAMES_AHEAD / 4 ? 16 * NAMES_AHEAD : 4 * NAMES_AHEAD);
        g_mutex_unlock(&store->lock);
        uint64_t now = clock_monotonic_ns();
        if (now < early_until && !store->expects_calls)
            futex_wait(&store->recording->heartbeat, beat, early_until - now);
        else if (!reserve_more_chunks(store))
            futex_wait(&store->recording->heartbeat, beat, RETRY_NS);
    }
}

bool reserver_start(Store *store)
{
    store->reserver = g_thread_try_new("mip-reserve", reserve_ahead, store, NULL);
    errno = EAGAIN;
    return store->reserver != NULL;
}

void reserver_stop(Store *store)
{
    if (!store->reserver)
        return;
    store->closing = true;
    futex_ring(&store->recording->heartbeat);
    g_thread_join(store->reserver);
}
