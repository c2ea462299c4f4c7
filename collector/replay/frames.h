/* The open calls of one process: a stack for each thread, and the calls that are parked off any.
 *
 * A call is parked when its thread is seen to be elsewhere: it was left by longjmp, or its fibre or
 * coroutine is suspended. Which it was shows only later, when the call either ends or never does. */
#pragma once

#include "replay/journey.h"
#include "replay/slowest.h"
#include "replay/span.h"

enum { PARKED_LIMIT = 65536, OPEN_LIMIT = 1 << 20 };

/* Why a frame is parked, if it waits. An await is the own time of the innermost stage alone. */
typedef enum { AWAIT_NONE, AWAIT_INNER, AWAIT_OWN, AWAIT_TASKS, AWAIT_PEER } Await;

typedef struct Frame {
    struct Frame *below, *above; /* when parked, the frames that were parked along with it */
    struct Frame *distinct;      /* the nearest below that is not recursive */
    Node *node;
    uint64_t word;  /* of the event that opened it */
    uint64_t bound; /* calls beneath it have keys below this */
    uint64_t start, self, suspended;
    uint64_t metering;      /* of `suspended`: passes that were left out */
    uint64_t running_since; /* its start, or when it was last resumed */
    uint64_t call;          /* the Breakdown.id of the top-level call that it is in; or 0 */
    bool is_marked;         /* by EVENT_BEGIN */
    bool is_recursive;      /* its node is open further down */
    bool has_folded;        /* it, or a frame below, went back to an ancestor's node */
    bool is_compiling;      /* it, or a frame below, is a compile */
    bool is_described;      /* it has ended, and a record will say more */
    bool is_worker, has_failed;
    Breakdown breakdown; /* at the top level */

    uint64_t parked_at;
    uint64_t released_at; /* when another task resolved what it awaits; or 0 */
    bool is_released_by_stage;
    Await await;
    uint32_t after;              /* its thread's, when it began to await */
    struct Frame *older, *newer; /* parked with the same word */
    GList by_age;
} Frame;

typedef struct {
    int tid;
    Frame *top;
    uint64_t now; /* of its latest event */
    bool has_recorded;
    unsigned rings;
    /* An OpenMP worker's calls go under `region` while `region_base` is on top. */
    Node *region;
    const Frame *region_base;
    /* The record that is on its way, and the call that it describes. */
    uint64_t words[RECORD_WORDS], word_count; /* the latest, in a circle */
    Node *described;
    uint64_t described_start, described_end;
    /* Where it is within the call on top: 0 at the start, else 1 + the ordinal of the child that it left. */
    uint32_t after;
    uint64_t left_at;     /* when a call last ended on it */
    const Frame *awaiter; /* the frame below the one that has just begun to await */
    Chores chores;
} Thread;

/* Time between two events of a thread, or an await. One under BRIEF_STRETCH_NS goes untold: it was computing.
 * A long one may come in pieces. */
enum { BRIEF_STRETCH_NS = 50000 };
typedef struct {
    int tid;
    Node *node; /* whose own time it is; NULL outside the stages */
    uint64_t start, end;
    bool is_resumed; /* it began as a call inside its stage returned */
    bool is_await;   /* the call was off its thread, which ran other things */
    Causes causes;   /* they add up to end - start, less any brief stretches amid a run of such */
} ExplainedStretch;

/* How those above learn what is replayed. Any of the functions may be NULL. */
typedef struct {
    void *data;
    /* A call has ended, or is being parked, at thread->now. Some that are shorter than this go untold. */
    uint64_t shortest_ns;
    void (*left)(void *data, const Thread *thread, const Frame *frame, bool has_ended);
    /* An EVENT_RECORD. Returns whether it was this observer's, and sound. */
    bool (*record)(void *data, Thread *thread, unsigned type, const uint64_t *words, unsigned count);
    /* What another observer has found; see frames_tell(). */
    void (*span)(void *data, const Span *span);
    /* The thread has been as it is from thread->now, which is 0 before its first event, for at least
     * BRIEF_STRETCH_NS. */
    void (*stayed)(void *data, const Thread *thread, uint64_t until);
    /* A frame's own await, from frame->parked_at, is over at thread->now. */
    void (*awaited)(void *data, const Thread *thread, const Frame *frame);
    /* The causes of a stretch of time, some time after it; see Frames.explained_until. */
    void (*stretch)(void *data, const ExplainedStretch *stretch);
    /* A task of that thread has turned to a request at `time`, which was with another thread or an engine
     * until `away_until`. Or, with `began`, a request that began then has ended, after most of its time on
     * threads or in an engine. */
    void (*handed_back)(void *data, int tid, uint64_t time, uint64_t away_until, uint64_t began);
    /* When a GPU is reckoned to have run a thread's launch, up to a third of a second after it; see
     * Frames.wants_gpu_work. */
    void (*gpu_work)(void *data, int tid, uint64_t start, uint64_t end);
    /* A request that arrived at this process has ended, or is open at the end of a timeline. */
    void (*journey)(void *data, const Journey *journey);
    /* Nodes are about to be freed: each that it holds must become its node_successor(). */
    void (*prune)(void *data);
} Observer;

typedef struct {
    Tree tree;
    GHashTable *threads; /* tid -> Thread */
    GHashTable *parked;  /* word -> the newest Frame */
    GQueue parked_by_age;
    Frame *spare;
    uint64_t now; /* of the latest event on any thread */
    uint64_t open_count, threads_recorded;
    uint64_t first_call_at;   /* since the reset; or 0 */
    uint64_t explained_until; /* observers have been told of the stretches before this, if they ever will */
    uint64_t forgotten;       /* parked calls that were given up to make room */
    GArray *observers;
    uint64_t shortest_observed;
    bool wants_gpu_work; /* telling it has a cost, so an observer asks for it */
} Frames;

void frames_init(Frames *frames, const Store *store);
void frames_clear(Frames *frames);

/* Runs the statement for each observer that has that function. */
#define EACH_OBSERVER(frames, observer, function)                                                            \
    FOR_EACH (const Observer, observer, (frames)->observers)                                                 \
        if ((observer)->function)

void frames_observe(Frames *frames, Observer observer);
void frames_unobserve(Frames *frames, const void *data);
void frames_tell(const Frames *frames, const Span *span);

/* Whether it works in an OpenMP region, outside any stage of its own. */
static inline bool thread_is_in_region(const Thread *thread)
{
    return thread->region && thread->top == thread->region_base;
}

/* The node beneath which its next call would be. */
static inline Node *frames_current_node(const Frames *frames, const Thread *thread)
{
    if (thread_is_in_region(thread))
        return thread->region;
    return thread->top ? thread->top->node : tree_node(&frames->tree, NODE_ROOT);
}

Thread *frames_thread(Frames *frames, int tid);
/* What is open on the thread becomes parked. */
void frames_end_thread(Frames *frames, Thread *thread);

/* Opens a call on top of the thread's stack, at thread->now. `folds`: `node` is an ancestor's. */
Frame *frames_open(Frames *frames, Thread *thread, Node *node, uint64_t word, bool is_marked, bool is_worker,
                   bool folds);

/* Ends a call, wherever in the thread's stack it is. */
void frames_close(Frames *frames, Thread *thread, Frame *frame);

/* Opens and ends a call in one step. It is no worker's and not recursive, it starts no earlier than
 * frames->now, and at the top level its stage is brief. */
void frames_pass_leaf(Frames *frames, Thread *thread, Node *node, uint64_t start, uint64_t end);

/* Parks one frame; or the frames from the top down to it, as a group. */
void frames_park_one(Frames *frames, Thread *thread, Frame *frame);
void frames_park_down_to(Frames *frames, Thread *thread, Frame *frame);

/* Parks a frame that waits: AWAIT_OWN, or a later one. */
void frames_await(Frames *frames, Thread *thread, Frame *frame, Await await);

Frame *frames_find_parked(const Frames *frames, uint64_t word);

/* Puts a parked frame on top of the thread's stack, with the rest of its group below it. */
void frames_resume(Frames *frames, Thread *thread, Frame *frame);

/* Gives up a parked frame: it counts as unfinished. */
void frames_abandon(Frames *frames, Frame *frame);

/* The same for the frame on top of a thread's stack. */
void frames_give_up(Frames *frames, Thread *thread);

/* Starts the figures afresh; open calls count from now. */
void frames_reset(Frames *frames);

/* Adds the stages to a report, with the calls that are open or parked as unfinished. */
void frames_fill_report(Frames *frames, Report *report, uint64_t now);
