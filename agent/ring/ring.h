/* Writing events to this thread's ring. Safe in signal handlers; takes no lock, allocates nothing,
 * keeps errno and the vector registers, and makes no system call unless the process has just forked.
 * All of it needs session.recording. */
#pragma once

#include "base/thread.h"

void ring_setup(void);

/* In a child of fork(). */
void ring_note_fork(void);

/* The lane to write to, until lane_release(). NULL if this call is not the program's, or if signal
 * handlers are nested so deep that both lanes are busy, which counts as a drop for `starts_call`. */
Lane *lane_acquire(Thread *thread, bool starts_call);
void lane_release(Thread *thread, Lane *lane);

/* Events that start something are refused first, so that there is room left for the ends. */
bool lane_start(Lane *lane, EventKind kind, uint64_t word);
bool lane_put(Lane *lane, EventKind kind, uint64_t word);
/* The end of a call or a stage. If even that finds no room, the call will count as unfinished. */
void lane_end(Lane *lane, EventKind kind, uint64_t word);
void lane_count_drop(Lane *lane);

static inline bool lane_is_dropping(const Lane *lane)
{
    return lane->dropped_key || lane->dropped_marks;
}

/* A marked stage: EVENT_BEGIN or EVENT_RESUME, paired with EVENT_END or EVENT_SUSPEND on this thread.
 * SITE_NONE, a name that found no room, counts as a drop. */
void ring_open_stage(EventKind kind, uint32_t site, uint64_t key);
void ring_close_stage(EventKind kind, uint32_t site, uint64_t key);

/* An event about the innermost stage; lost with it, if that was dropped. */
void ring_note(EventKind kind, uint64_t word);
