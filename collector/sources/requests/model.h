/* What the files of this folder share. Facts from all processes of the tree are taken in the order of their
 * times, on the main thread. At each moment a request's time is held by one thing: an engine, a queue, a
 * thread, or a wait. Times are nanoseconds of CLOCK_MONOTONIC. */
#pragma once

#include "mip_request_contract.h"
#include "process/process.h"
#include "sources/requests/book.h"

typedef struct Tracker Tracker;
typedef struct Lane Lane;

typedef enum {
    PHASE_WAIT,
    PHASE_LOOP,
    PHASE_WORK,
    PHASE_QUEUE,
    PHASE_PREEMPTED,
    PHASE_STEP, /* in an engine that counts no tokens */
    PHASE_PREFILL,
    PHASE_DECODE,
    PHASES
} Phase;

extern const char *const phase_names[PHASES];

typedef enum { HELD_BY_WAIT, HELD_BY_THREAD, HELD_BY_QUEUE, HELD_BY_ENGINE } Holder;
typedef enum { PART_NEW, PART_QUEUED, PART_PREEMPTED, PART_RUNNING, PART_DONE } PartState;

enum { NAME_LIMIT = 6, BEHIND_LIMIT = 8, PERIOD_LIMIT = 32 };

/* What one request did for a while; or how long another was behind that. It holds a reference to `id`. */
typedef struct {
    char *id;
    uint64_t serial;
    Phase phase;
    uint64_t tokens; /* that it had to prefill */
    uint64_t start, end;
    double ms;
} Run;

/* A bar of a request's waterfall. */
typedef struct {
    uint64_t start;
    Phase phase;
    int pid, tid; /* 0 for none */
} Period;

/* A time in which a GPU ran a thread's work, perhaps with brief gaps. */
typedef struct {
    uint64_t start, end, busy_ns;
} Spell;

/* For how long an engine has run as many parts as it ever has. */
typedef struct {
    unsigned slots;
    uint64_t ns;
} Fullness;

/* A GRcBox. */
typedef struct {
    Inquiry *inquiry; /* NULL once that is gone, or the part has ended */
    uint64_t names[NAME_LIMIT];
    unsigned name_count;
    PartState state;
    Lane *engine; /* while it runs */
    GList in_engine;
    const void *step; /* the engine whose open step serves it, or NULL */
    uint64_t queued_at, running_since, last_token;
    double share_ms; /* of the steps since then */
    uint64_t prompt, cached, computed, tokens;
    bool is_nested; /* it could be a request by itself, and its failure may be caught */
    bool has_prompt, has_cached, has_run, was_turned_away, needs_prefill;
} Part;

/* A request to the program. (A Request is one of the library's.) A GRcBox. */
struct Inquiry {
    Tracker *tracker;
    const struct Member *member; /* while it is open */
    Book *book;
    uint64_t serial;
    char *id; /* a GRefString */
    char *route;

    uint64_t start, end;
    int status;
    bool has_failed, is_cancelled, is_blind, is_left_out, is_booked;
    GList in_open;
    GPtrArray *parts; /* Part: its own, then the others that have not ended */
    GSList *workers;  /* Lane, the latest first */
    unsigned owed;    /* holds and claims that will add to its account */

    Phase phase;      /* PHASES once it has ended */
    Phase counted_as; /* a preemption is within the prefill or the decode */
    Holder holder;
    Lane *lane; /* that holds it */
    uint64_t phase_since, held_since, phase_ns[PHASES];
    const Place *place; /* where its thread started to work for it, or where it awaits */
    Cause wait;         /* as it was told; else CAUSES */
    Reason reason;      /* of the queue that it is in */
    Fullness fullness;  /* of the only engine, when it joined that queue */
    int last_tid;
    uint64_t left_engine_at;
    double
        away_ms; /* since it left its event loop: its time with other threads and engines, less that in I/O */
    bool follows_engine, awaits_engine;

    uint64_t prompt, cached, tokens, preemptions, first_token, batch_size, slots;
    uint64_t gap, gap_start, gap_after;
    double stalled_ms[2]; /* in others' steps: before its first token, and after */
    bool has_queued;
    Account account, gpu;
    GArray *behind, *periods; /* Run and Period; NULL while empty */
};

/* It outlives the lane. All zeros for none. */
typedef struct {
    uint32_t member; /* its serial */
    int tid;
} LaneName;

/* One thread of one process: what it works for, and the engine that it may be. */
struct Lane {
    struct Member *member;
    int tid;
    uint64_t latest; /* its newest fact, taken or not */

    /* As the rings are drained. */
    char text[FACT_TEXT_LIMIT];
    unsigned text_length;
    uint64_t worked_at;

    int64_t waited_ns; /* as ROLE_ARRIVE has told */

    /* For claims.c. */
    GArray *stretches;
    GQueue claims;

    GArray *spells; /* for device.c; NULL until a GPU has run its work */

    /* For work.c. */
    GPtrArray *works; /* Inquiry, the innermost last; NULL for an unknown one */
    uint64_t work_since;
    bool is_loop; /* its latest work was a step of a task */
    GArray *runs; /* Run, by their ends */
    uint64_t runs_since;

    /* For help.c. */
    LaneName helped, helper;
    GArray *shifts; /* of its open step */

    /* For engine.c. */
    GQueue running; /* Part */
    unsigned most_running;
    uint64_t full_ns, counted_until;
    GArray *holds, *served;
    uint64_t step_start, step_tokens;
    const Place *step_place;
    double decode_ms; /* of a usual step of late */
    bool has_stepped;
};

/* One process. It outlives that until its last facts are taken. */
typedef struct Member {
    Tracker *tracker;
    Process *process; /* NULL once it is gone */
    int pid;
    uint32_t serial;
    uint64_t round;
    Book *book;         /* NULL until it has sent a fact, as are the tables */
    GHashTable *lanes;  /* by tid */
    GHashTable *places; /* Node -> Place */
    Lane *latest_lane;  /* to be looked up; or NULL */
} Member;

/* A fact, with what was known of its thread then. */
typedef struct {
    Fact fact;
    uint64_t time;
    Lane *lane;
    const Place *place;
    const Pattern *probe; /* or NULL */
    char *text;           /* or NULL */
    bool is_paused;
} Sighting;

struct Tracker {
    Planner *planner; /* or NULL */
    GPtrArray *members;
    GArray *pending;    /* Sighting */
    GHashTable *names;  /* key -> Part */
    GHashTable *places; /* path -> Place */
    GHashTable *trials; /* a probe's Pattern -> how its facts have fitted */
    GHashTable *off;    /* a preset -> the note that says why */
    uint64_t now, last_serial, round, round_start, sweep_due;
    bool has_gaps; /* facts or requests were lost, so an unknown id proves nothing */
    Lane *only_engine;
    unsigned engine_count;
};

/* ---- facts.c: what each role does. ---- */
void facts_take(Tracker *tracker, const Sighting *sighting);

/* ---- fit.c: whether the probes make sense. ---- */
bool fit_is_off(const Tracker *tracker, const Pattern *probe);
/* `fault` is NULL for a fact that fits. */
void fit_count(Tracker *tracker, const Pattern *probe, const char *fault);
void fit_turn_off(Tracker *tracker, const Pattern *probe, const char *reason);
void fit_add_notes(const Tracker *tracker, Report *report);

/* ---- inquiry.c: a request's life, its parts and their names. ---- */
Part *inquiry_begin(Member *member, uint64_t now);
Part *inquiry_add_part(Inquiry *inquiry);
void inquiry_end(Inquiry *inquiry, uint64_t now);
/* Gives up an open one, which stays open in its route's figures if it `counts`. */
void inquiry_abandon(Inquiry *inquiry, uint64_t now, bool counts);
void inquiry_owe(Inquiry *inquiry); /* takes a reference */
void inquiry_pay(Inquiry *inquiry); /* gives it back */
void part_name(Part *part, uint64_t key);
void part_finish(Part *part, uint64_t now);
Phase part_phase(const Part *part);
uint64_t part_prompt(const Part *part);

/* ---- holder.c: who has a request's time. ---- */
/* After any change to its parts or workers. `ready_ns`: for so long its task could have run. */
void holder_update(Inquiry *inquiry, uint64_t now, uint64_t ready_ns);

/* A copy of its account, with the time that its holder has yet to add. */
Account holder_account(const Inquiry *inquiry, uint64_t now);

/* It had waited since its start for this thread, which has only now begun it. */
void holder_arrive(Inquiry *inquiry, Lane *lane, bool is_loop, uint64_t now);

/* ---- work.c: threads that work for requests. ---- */
void work_begin(Lane *lane, Inquiry *inquiry, const Sighting *sighting);
/* See Observer.handed_back. */
void work_hand_back(const Lane *lane, uint64_t now, uint64_t away_until, uint64_t began);
/* Without `inquiry`, the innermost. */
void work_end(Lane *lane, const Inquiry *inquiry, uint64_t now, const Place *awaits);

/* ---- engine.c: admissions and steps. ---- */
void engine_admit(Lane *lane, Part *part, uint64_t now);
void engine_release(Part *part, PartState state, uint64_t now);
Fullness engine_fullness(const Lane *lane, uint64_t now);
/* Call it before a running part's phase changes. */
void engine_note_run(Part *part, uint64_t now);
void engine_begin_step(Lane *lane, const Sighting *sighting);
void engine_serve(Lane *lane, Part *part, uint64_t tokens);
void engine_end_step(Lane *lane, uint64_t now);
void engine_hold(Lane *lane, Inquiry *inquiry, uint64_t now);
void engine_let_go(Lane *lane, const Inquiry *inquiry, uint64_t now);
/* The start of the oldest time that it has yet to claim; or UINT64_MAX. */
uint64_t engine_unclaimed_since(const Lane *lane);
void engine_clear(Lane *lane, uint64_t now);

/* ---- help.c: threads that do a part of an engine's steps, while it waits for them. ---- */
/* Without `engine`, that of its process with that `tid`; without both, the one that it last helped. */
void help_begin(Lane *lane, Lane *engine, int tid, uint64_t now);
void help_end(Lane *lane, uint64_t now);
void help_begin_step(Lane *engine, uint64_t now);
typedef struct {
    Lane *lane;
    uint64_t start, end;
} Turn;
enum { TURN_LIMIT = 64 };
/* Who did its open step, until now. Returns their number. */
unsigned help_turns(Lane *engine, uint64_t now, Turn turns[TURN_LIMIT]);

/* ---- behind.c: who was in a request's way. ---- */
Run run_of(const Inquiry *inquiry, Phase phase, uint64_t start, uint64_t end); /* holds no reference */
Run run_of_part(const Part *part, uint64_t now);
void run_clear(void *run);
void behind_log(Lane *lane, Run run);
void behind_add(Inquiry *inquiry, Run run);
/* Blames what the lane ran between two times. Returns the milliseconds in which it ran anything. */
double behind_blame(Inquiry *inquiry, const Lane *lane, uint64_t start, uint64_t end, bool with_work);

/* ---- claims.c: a thread's time is shared out once its causes are known. ---- */
typedef struct Claim Claim;
/* What no stretch explains was computing in `place`. Unless `cause` is CAUSES, it replaces the stretches'. */
Claim *claim_new(Lane *lane, uint64_t start, uint64_t end, const Place *place, Cause cause);
void claim_share(Claim *claim, Inquiry *inquiry, double ms);
/* It is a step of that class. `slow` may be NULL. */
void claim_explain(Claim *claim, StepClass *class, SlowStep *slow);
/* What a claim would come to by now. */
Account claims_account(const Lane *lane, uint64_t start, uint64_t end, const Place *place, Cause cause);
GArray *claims_new_log(void);
void claims_add_stretch(Lane *lane, const Place *place, const ExplainedStretch *stretch);
/* Settles those that end by that time. */
void claims_settle(Lane *lane, uint64_t until);
void claims_forget(Lane *lane, uint64_t before);

/* ---- device.c: a GPU's use is an Account, in which all but CAUSE_GPU is idle time, by host stage. ---- */
void device_add_work(Lane *lane, uint64_t start, uint64_t end);
Account device_use(const Lane *lane, uint64_t start, uint64_t end, const Place *place);
void device_forget(Lane *lane, uint64_t before);
void device_describe(const Account *use, unsigned gap_limit, cJSON *object);

/* ---- journey.c ---- */
void journey_tell(const Inquiry *inquiry, const char *outcome, uint64_t end);

/* ---- describe.c ---- */
const char *inquiry_outcome(const Inquiry *inquiry);
/* The section; or NULL if there is no request. `origin` is when the run began. It has the slowest and
 * the latest, up to `most` of each kind; or, if that is 0, only those that were the longest from some moment
 * until now. */
cJSON *book_describe(Book *book, uint64_t origin, uint64_t now, unsigned most);

static inline double ms_between(uint64_t start, uint64_t end)
{
    return end > start ? ns_to_ms(end - start) : 0;
}
