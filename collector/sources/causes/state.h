/* The model that docs/verdict.md describes. Times are nanoseconds of the collector's clock.
 *
 *   track.c   cuts each thread's time into pieces
 *   poll.c    reads what the kernel has counted
 *   split.c   shares what the kernel counted between two readings among the pieces
 *   faults.c  does so for page faults
 *   settle.c  books them a moment later, once the quota and the other threads are known
 *   waits.c   finds who ended a wait; awaits.c does so for tasks, and gil.c for the GIL
 *   places.c  sums pieces by where in the code they were, and weighs the evidence
 *   fill.c    makes a report's figures of that; slow.c explains its slowest calls */
#pragma once

#include "base/cgroup.h"
#include "base/task.h"
#include "process/snapshot.h"

enum { US = 1000, MS = 1000000, LONG_STRETCH_NS = 5 * MS };

/* What is measured. Which cause a sleep has depends on who ends it. */
typedef enum {
    PART_CPU,
    PART_GC,
    PART_FAULTS,
    PART_CORE,
    PART_THROTTLED,
    PART_TIMER, /* the first kind of sleep */
    PART_PAGING,
    PART_GIL,
    PART_LISTENING,
    PART_SOCKET, /* or an await */
    PART_PIPE,
    PART_FUTEX,
    PART_UNSEEN, /* the last: no sample told what for */
    PART_LOOP,
    PART_TASKS,
    PART_UNREAD, /* no reading covers it */
    PARTS
} Part;

static inline bool part_is_sleep(Part part)
{
    return part >= PART_TIMER && part <= PART_UNSEEN;
}

typedef struct {
    float ns[PARTS];
} Parts;

static inline double parts_sum(const Parts *parts, Part first, Part last)
{
    double ns = 0;
    for (Part part = first; part <= last; part++)
        ns += parts->ns[part];
    return ns;
}

#define parts_cpu(parts) parts_sum(parts, PART_CPU, PART_FAULTS)
#define parts_awake(parts) parts_sum(parts, PART_CPU, PART_THROTTLED)
#define parts_asleep(parts) parts_sum(parts, PART_TIMER, PART_UNSEEN)
#define parts_total(parts) parts_sum(parts, PART_CPU, PART_UNREAD)

static inline double share_of(double part, double whole)
{
    return whole > 0 ? CLAMP(part / whole, 0, 1) : 0;
}

/* How often stretches ended just after one of another thread, and how often a moment taken at random did. */
typedef struct {
    double ends, hits, by_chance;
} Follows;

/* Sums alone, so that two can be added. */
typedef struct {
    double ended, ended_ns; /* stretches that have ended */
    double opening_ns;  /* before its call had done anything, on a thread that waits for work nowhere else */
    double minor_ns;    /* on a timer, as far as its thread does less than others */
    Follows any, major; /* asleep; and so, after the end of a call or of a thread's work */
    Follows spin, polling;            /* the same, awake */
    double examined_ns;               /* of its waits. The next four are parts of that. */
    double answered_ns, elsewhere_ns; /* while the waker worked; and of that, in another process */
    double contended_ns;              /* while the waker worked in this same stage */
    double unstaged_ns;               /* while only threads without stages worked */
    double gil_given_ns, loop_given_ns;
    double peer_await_ns; /* for a lock, an event or a queue */
    double handed_ns;     /* awaits for their request's work on another thread, or in an engine */
    double team_ns;       /* answered by the stages of its own OpenMP workers */
    Causes team_work;     /* what any OpenMP worker of its top-level stage did meanwhile, in nanoseconds */
    double mutex_samples; /* of those under PART_FUTEX */
} Tally;

/* Time outside the stages that is judged. */
typedef struct {
    Causes causes;
    double cpu_ms;
} Outside;

typedef struct Watch Watch;

typedef struct {
    double rate;      /* as `counted` of faults_share_out() */
    double certainty; /* 1 less its variance */
    double window_ns; /* the place's CPU time in the window at hand */
} FaultRate;

typedef enum { PLACE_AWAIT = 1, PLACE_WORKER = 2, PLACE_COMPILING = 4 } PlaceKind;

/* The stretches of a stage that begin at one point in it. It is counted, since claims outlive processes. */
typedef struct Place {
    Node *node; /* the root, for outside the stages */
    uint32_t after;
    PlaceKind kind;
    bool is_await, is_worker;
    bool is_named_spin;
    Cause only_cause; /* whatever its thread does; or CAUSES */
    bool is_leading;  /* the tree's first thread comes here */
    bool hosts_loop;  /* an event loop waits here */
    bool is_for_work; /* as of the latest report */
    bool is_awake;    /* at nearly all of its samples, and those are enough */

    double seen[PARTS]; /* samples; those that found it awake are under PART_CPU */
    double booked[PARTS];
    Tally tally;
    FaultRate faults;
    double shortest_ns;      /* of its awaits */
    struct Place *favourite; /* what it mostly waits for, by a running vote; only compared */
    double lead_ns;
    char *waits_for;

    Causes held;        /* others' waits for the GIL or the event loop */
    GHashTable *claims; /* Place -> Causes: its waits for this one, should they prove to be such; or NULL */
} Place;

/* A stretch, or as much of one as lies between two readings; or a run of short ones that track.c joined. */
typedef struct {
    Place *place;
    uint64_t began; /* the stretch */
    uint64_t start, end, call;
    Parts parts;
    uint32_t waker; /* a Track.id, or 0 */
    int tid;
    Part seen;          /* by the latest sample of the stretch; PART_UNREAD without one */
    float ready_ns;     /* of an await that another task ended, the time since; else 0 */
    float gaps_ns;      /* between the stretches of a run */
    uint8_t joined;     /* how many more than one those are */
    bool is_for_peer;   /* an await of a lock, an event or a queue */
    bool is_for_stream; /* and so, while another task streamed its request's response */
    bool is_released_by_stage;
    bool is_last, is_opening, is_collecting, is_judged, has_sought_waker;
} Piece;

typedef struct {
    Watch *watch;
    uint32_t id;
    int tid;
    GArray *pieces;             /* Piece, in order. The gaps between them were computing. */
    unsigned split, settled;    /* how many of them */
    uint64_t read_at, read_due; /* a thread that sleeps on is read less and less often */
    uint64_t cut_at;            /* its open stretch has pieces up to here */
    uint64_t asleep_until;      /* as it was last seen, since the process has not run */
    uint64_t inside_at;         /* when it was last in a stage */
    bool is_gone, is_worker, is_recorded, is_shortened;

    bool has_counters, is_on_mutex;
    Part seen;
    TaskTimes times;
    TaskState state;
    uint64_t sleeps;
    double ahead_ns;                          /* given out as awake, and yet to be counted by the kernel */
    double cpu_owed, queue_owed, system_owed; /* counted, and yet to be given out */
    double usually_queued;                    /* of its time awake */
    unsigned fault_windows;                   /* how many more have something to teach */

    double work_ns, idle_outside_ns;
    uint64_t awaited_since; /* the start of the latest await to have ended */
    Outside trailing;       /* outside the stages, since its last call */
} Track;

/* What a thread did between two readings. */
typedef struct {
    uint64_t start, end;
    bool is_counted, is_exact;
    double cpu_ns, queued_ns, system_ns, faults;
    double sleeps; /* at most; the one that it began in counts */
} Window;

typedef struct {
    uint64_t start, end;
    double cpu_share, judged_share; /* of one core */
} Unstaged;

typedef struct {
    uint64_t start, end;
} Interval;

typedef struct {
    uint64_t start, end;
    uint64_t due;
    unsigned patience;
} GilAddresses;

/* One for the process tree. */
typedef struct {
    GPtrArray *watches;
    GHashTable *tracks; /* by id */
    GPtrArray *active;  /* Track: those that may have ended a wait in this round of settling */
    uint32_t last_id;
    unsigned awake; /* threads, at the latest poll of each process */
    uint64_t settled_until;
} Model;

struct Watch {
    Model *model;
    Process *process;
    GHashTable *tracks; /* by tid */
    GHashTable *places;
    /* What was last found in those two, as every stretch asks for both. */
    Track *latest_track;
    Place *latest_places[64];
    GArray *awaits; /* Piece: those that have ended of late */
    unsigned awaits_settled;
    GHashTable *calls; /* see slow.c */

    uint64_t polled_at, active_at, events_seen;
    unsigned experience, stages_seen, cores, awake;
    double poll_cost_ns, busy_cores, jitter;
    bool is_waiting_to_settle, has_counters, has_states, hides_calls, hides_waits, hides_faults;
    bool has_stalled, is_putting_off; /* since the last poll: a stall has ended; the next was due */
    bool has_let_stall_pass;
    GilAddresses gil;

    CpuQuota quota;
    uint64_t quota_due, throttled_ns;
    GArray *throttlings; /* Interval */

    uint64_t cpu_ns;  /* of the process, as last read */
    GArray *unstaged; /* Unstaged: the threads that have no stages */
    double unstaged_owed;
    double span_cpu_ns, trailing_cpu_ns, unstaged_ns, trailing_unstaged_ns;
    double brief_ns, worker_cpu_ns;
    Outside outside; /* of the threads that have stages */
};

static inline Frames *watch_frames(const Watch *watch)
{
    return &watch->process->replay.frames;
}

static inline Piece *piece_at(const Track *track, unsigned index)
{
    return &g_array_index(track->pieces, Piece, index);
}

static inline double piece_ns(const Piece *piece)
{
    return (double)(piece->end - piece->start) - piece->gaps_ns;
}

static inline bool place_is_outside(const Place *place)
{
    return place->node->index == NODE_ROOT;
}

/* track.c */
void tracks_note_stretch(void *watch, const Thread *thread, uint64_t until);
void tracks_note_await(void *watch, const Thread *thread, const Frame *frame);
Track *track_of(Watch *watch, int tid, uint64_t since);
void track_free(Track *track);
Place *track_present_place(Watch *watch, const Thread *thread);
/* Adds what has passed of the thread's present stretch. */
Piece *track_cut(Track *track, const Thread *thread, uint64_t end);

/* poll.c */
/* Whether a poll now would tell more than a later one, as some stretch is long or has stalled. */
bool tracks_need_poll(Watch *watch, uint64_t now);
/* Whether a thread is awake in a stall that is new since the last poll. */
bool tracks_are_stalling(Watch *watch, uint64_t now);
/* Just after a drain. `all`: also the threads that have not moved. */
void tracks_poll(Watch *watch, uint64_t now, bool all);

/* split.c. Returns the CPU time that it gave out. */
double split_window(Track *track, const Window *window);

/* faults.c. Moves CPU time of a window's pieces to PART_FAULTS. Both figures are shares of its CPU time: the
 * most that so many faults can take, which may be over 1, and what system time bears out. */
void faults_share_out(Track *track, Piece *pieces, unsigned count, double counted, double timed);

/* gil.c */
bool gil_is_at(GilAddresses *gil, int pid, uint64_t address, uint64_t now);
void gil_find_holder(const Track *track, const Piece *piece, const Parts *parts);

/* quota.c */
void quota_poll(Watch *watch, uint64_t now);
/* Moves the piece's wait for a core to PART_THROTTLED, as far as the quota was to blame. */
void quota_explain(const Watch *watch, Piece *piece);

/* settle.c */
void settle(Model *model, uint64_t until);

/* waits.c. `weight`: for how many like it the stretch stands. */
void waits_examine(Track *track, unsigned last, double weight);

/* awaits.c */
void awaits_examine(Track *track, const Piece *await, double weight);
void awaits_note_handing_back(void *watch, int tid, uint64_t time, uint64_t away_until, uint64_t began);
/* False unless another task's await ended it. It is one of watch->awaits. */
bool awaits_find_releaser(const Watch *watch, Piece *await);
void awaits_find_loop_blockers(const Track *track, Piece *await);

/* places.c */
GHashTable *places_new(void);
Place *place_of(Watch *watch, Node *node, uint32_t after, PlaceKind kind);
void places_follow_heirs(void *watch);
void place_add_sample(Place *place, Part seen);
/* How much of a piece is later than its place's stretches usually end, by a good margin. */
double piece_stall_ns(const Piece *piece);
/* Whether samples hardly ever find it awake; or, in a stage, in any but one kind of sleep. */
bool place_always_sleeps(const Place *place);
/* With what was not seen or read made up from the place's other stretches, where there are enough. */
Parts place_complete(const Place *place, const Parts *measured);
Parts place_booked(const Place *place);
Causes place_causes(const Place *place, const Parts *parts); /* complete ones */
bool place_is_spinning(const Place *place);
/* Whether the evidence says that its waits are for the stages that it has claims on. */
bool place_follows(const Place *place);
void place_claim(Place *target, Place *waiter, const Causes *causes, double factor);
void place_vote(Place *waiter, Place *target, double ns);
void place_hold_up(Place *holder, Place *waiter, Cause cause, double ns);

/* slow.c */
GHashTable *slow_calls_new(void);
void slow_calls_begin_round(Watch *watch);
void slow_calls_add(Watch *watch, const Piece *piece);
void slow_calls_follow_heirs(Watch *watch, GHashTable *heirs);
void slow_calls_explain(const Watch *watch, Report *report);

/* fill.c */
void fill_report(const Watch *watch, Report *report, uint64_t now);
