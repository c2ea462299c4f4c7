/* What threads were doing at a moment, and whose work a wait ended with. */
#pragma once

#include "sources/causes/state.h"

enum {
    WAKES_WITHIN_NS = MS,   /* of the waker's event, given a core */
    WAKER_LATE_NS = MS / 2, /* it may end its stretch so long after the sleeper has */
    RESUMES_WITHIN_NS = 2 * MS,
    MOMENTS = 8, /* of a wait, at which its waker is looked at */
};

/* What a thread was doing at one moment. */
typedef struct {
    Piece *piece; /* NULL if that is not known */
    Parts parts;
    Causes work;    /* shares of the moment, as are the next */
    double waiting; /* for a peer */
} Doing;

/* A whole stretch, or an await. */
typedef struct {
    const Track *track;
    Place *place;
    uint64_t began, end;
    Parts parts;
    double waiting_ns;
    uint64_t slack_ns; /* how long before its end the waker's event may be */
    bool is_awake;
    bool is_unread; /* nothing is known of it: it is taken for a wait if it encloses another thread's work */
} Wait;

typedef struct {
    Track *track; /* NULL for none */
    uint64_t gap_ns;
    bool is_major; /* some thread has finished a top-level call, or its work */
} Ending;

/* How many of its pieces end no later than that. */
unsigned track_count_until(const Track *track, uint64_t time);
Doing doing_at(const Track *track, uint64_t time);
bool doing_is_work(const Doing *doing);
Wait wait_ending_with(const Track *track, unsigned last);
bool track_ends_work(const Track *track, unsigned index);

/* The working stretch of another thread that ends nearest to that moment of the wait. A waker may lose its
 * core to the sleeper before it has ended its own. */
Ending wait_ending_near(const Wait *wait, uint64_t moment);
Unstaged unstaged_at(const Watch *watch, uint64_t time);

/* Gives `ns` of the wait to what the waker did at that moment, or to what that in turn waited for. */
void wait_follow(const Wait *wait, const Track *waker, uint64_t moment, double ns);

/* Evenly spread over the last `ns` before `end`, as far back as the thread's pieces go. */
uint64_t track_moment_in(const Track *track, uint64_t end, double ns, int index);
void follows_count(Follows *follows, bool is_hit, bool is_by_chance);

/* Returns the waker. */
Track *wait_examine(const Wait *wait, double weight);
