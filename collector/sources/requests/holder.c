#include "sources/requests/model.h"

enum { LONG_RUN_NS = 5000000, PROMPT_NS = 2000000, BRIEF_PERIOD_NS = 100000 };

typedef struct {
    Phase phase, counted_as;
    Holder holder;
    Lane *lane;
    Lane *admitted_by;
    Reason reason;
} Standing;

/* The part that is furthest along decides. An engine that takes no steps only names the phase. */
static Standing standing_of(const Inquiry *inquiry)
{
    Lane *worker = inquiry->workers ? inquiry->workers->data : NULL;
    Standing standing = {worker ? PHASE_WORK : PHASE_WAIT, .holder = worker ? HELD_BY_THREAD : HELD_BY_WAIT,
                         .lane = worker};
    const Part *leader = NULL;
    FOR_EACH_POINTER (const Part, part, inquiry->parts)
        if (part_phase(part) > standing.phase)
            standing.phase = part_phase(leader = part);
    standing.counted_as = standing.phase;
    if (!leader)
        return standing;
    if (leader->has_run && standing.phase != PHASE_STEP)
        standing.counted_as = leader->tokens ? PHASE_DECODE : PHASE_PREFILL;
    standing.admitted_by = leader->engine;
    if (!leader->engine || leader->engine->has_stepped) {
        standing.holder = leader->engine ? HELD_BY_ENGINE : HELD_BY_QUEUE;
        standing.lane = leader->engine;
    } else if (g_slist_find(inquiry->workers, leader->engine)) {
        standing.lane = leader->engine; /* and not a thread that waits for its tokens */
    }
    if (!leader->engine)
        standing.reason = leader->state == PART_PREEMPTED ? REASON_PREEMPTED
                          : leader->was_turned_away       ? REASON_SLOTS
                                                          : REASON_TURN;
    return standing;
}

static Period *period_at(const GArray *periods, unsigned index)
{
    return &g_array_index(periods, Period, index);
}

/* One that lasted for a moment is left out. When there are too many, the shortest gives its time to the one
 * before it. PHASES ends the last. */
static void add_period(Inquiry *inquiry, Phase phase, const Lane *lane, uint64_t now)
{
    GArray *periods = inquiry->periods = inquiry->periods ?: g_array_new(FALSE, FALSE, sizeof(Period));
    Period period = {now, phase, lane ? lane->member->pid : 0, lane ? lane->tid : 0};
    if (periods->len && now < period_at(periods, periods->len - 1)->start + BRIEF_PERIOD_NS / 10) {
        period.start = period_at(periods, periods->len - 1)->start;
        g_array_set_size(periods, periods->len - 1);
    }
    if (phase == PHASES && periods->len)
        return;
    period.phase = phase == PHASES ? PHASE_WORK : phase;
    const Period *last = periods->len ? period_at(periods, periods->len - 1) : NULL;
    if (last && last->phase == phase && last->tid == period.tid)
        return;
    g_array_append_val(periods, period);
    if (periods->len <= PERIOD_LIMIT)
        return;
    unsigned shortest = 1;
    for (unsigned i = 2; i < PERIOD_LIMIT; i++)
        if (period_at(periods, i + 1)->start - period_at(periods, i)->start <
            period_at(periods, shortest + 1)->start - period_at(periods, shortest)->start)
            shortest = i;
    g_array_remove_index(periods, shortest);
}

/* Once turned away, it may still wait with slots free: for memory, or for room in a step. */
static void add_queued(Account *account, const Inquiry *inquiry, const Lane *engine, double ms, uint64_t now)
{
    double for_reason_ms = ms;
    if (inquiry->reason == REASON_SLOTS && engine && engine == inquiry->tracker->only_engine) {
        Fullness since = inquiry->fullness, until = engine_fullness(engine, now);
        for_reason_ms = fmin(ms, ms_between(since.slots == until.slots ? since.ns : 0, until.ns));
    }
    const Place *place = engine ? engine->step_place : NULL;
    account_add(account, (Entry){place, CAUSE_QUEUE, inquiry->reason, for_reason_ms});
    account_add(account, (Entry){place, CAUSE_QUEUE, REASON_TURN, ms - for_reason_ms});
}

static void end_queue(Inquiry *inquiry, const Lane *engine, uint64_t now)
{
    engine = engine ?: inquiry->tracker->only_engine;
    double ms = ms_between(inquiry->held_since, now);
    double busy_ms = engine ? behind_blame(inquiry, engine, inquiry->held_since, now, false) : ms;
    if (!engine || !engine->has_stepped || inquiry->reason != REASON_TURN)
        busy_ms = ms;
    const Place *place = engine ? engine->step_place : NULL;
    add_queued(&inquiry->account, inquiry, engine, busy_ms, now);
    account_add(&inquiry->account, (Entry){place, CAUSE_QUEUE, REASON_IDLE, fmax(ms - busy_ms, 0)});
}

/* A task that goes on as soon as another has let go of the loop was most likely ready before that. */
static uint64_t blocked_ns(const Inquiry *inquiry, const Lane *loop, uint64_t now)
{
    if (!loop->is_loop || inquiry->wait != CAUSES || loop->tid != inquiry->last_tid)
        return 0;
    for (unsigned i = loop->runs->len; i-- > 0;) {
        const Run *run = &g_array_index(loop->runs, Run, i);
        if (run->end <= inquiry->held_since || run->end + PROMPT_NS < now)
            break;
        if (run->phase == PHASE_WORK && run->end - run->start >= LONG_RUN_NS)
            return now - MIN(run->start, now);
    }
    return 0;
}

static Entry wait_until(const Inquiry *inquiry, uint64_t end, bool leads_to_engine)
{
    Cause cause = inquiry->wait != CAUSES                      ? inquiry->wait
                  : inquiry->is_blind                          ? CAUSE_UNKNOWN
                  : inquiry->follows_engine || leads_to_engine ? CAUSE_PEER
                                                               : CAUSE_IO;
    const Lane *engine = inquiry->tracker->only_engine;
    if (cause == CAUSE_QUEUE && inquiry->awaits_engine)
        return (Entry){engine ? engine->step_place : NULL, cause, REASON_TURN,
                       ms_between(inquiry->held_since, end)};
    return (Entry){inquiry->place, cause, cause == CAUSE_QUEUE ? REASON_POOL : REASON_NONE,
                   ms_between(inquiry->held_since, end)};
}

static void end_wait(Inquiry *inquiry, const Standing *next, uint64_t now, uint64_t ready_ns)
{
    Lane *thread = next->holder == HELD_BY_THREAD ? next->lane : NULL;
    ready_ns = thread ? MIN(ready_ns ?: blocked_ns(inquiry, thread, now), now - inquiry->held_since) : 0;
    uint64_t ready = now - ready_ns;
    Entry wait = wait_until(inquiry, ready, next->holder >= HELD_BY_QUEUE);
    account_add(&inquiry->account, wait);
    inquiry->away_ms += wait.cause == CAUSE_PEER || wait.cause == CAUSE_QUEUE ? wait.ms : -wait.ms;
    if (wait.reason == REASON_TURN && inquiry->tracker->only_engine)
        behind_blame(inquiry, inquiry->tracker->only_engine, inquiry->held_since, ready, false);
    else if (wait.cause == CAUSE_QUEUE && thread)
        behind_blame(inquiry, thread, inquiry->held_since, ready, true);
    inquiry->wait = CAUSES;
    if (!ready_ns)
        return;
    claim_share(claim_new(thread, ready, now, NULL, CAUSE_LOOP), inquiry, ns_to_ms(ready_ns));
    behind_blame(inquiry, thread, ready, now, true);
    if (ready_ns >= BRIEF_PERIOD_NS && inquiry->phase == PHASE_WAIT)
        add_period(inquiry, PHASE_LOOP, thread, ready);
}

static void hand_over(Inquiry *inquiry, const Standing *next, uint64_t now, uint64_t ready_ns)
{
    if (inquiry->holder != HELD_BY_WAIT)
        inquiry->away_ms += ms_between(inquiry->held_since, now);
    if (inquiry->holder == HELD_BY_ENGINE)
        engine_let_go(inquiry->lane, inquiry, now);
    else if (inquiry->holder == HELD_BY_QUEUE)
        end_queue(inquiry, next->admitted_by, now);
    else if (inquiry->holder == HELD_BY_WAIT)
        end_wait(inquiry, next, now, ready_ns);
    else if (now > inquiry->held_since)
        claim_share(claim_new(inquiry->lane, inquiry->held_since, now, inquiry->place, CAUSES), inquiry,
                    ms_between(inquiry->held_since, now));
    inquiry->follows_engine = inquiry->holder == HELD_BY_ENGINE;
    inquiry->left_engine_at = inquiry->follows_engine ? now : inquiry->left_engine_at;
    inquiry->holder = next->holder;
    inquiry->lane = next->lane;
    inquiry->held_since = now;
    inquiry->reason = next->reason;
    if (next->holder == HELD_BY_ENGINE)
        engine_hold(next->lane, inquiry, now);
    else if (next->holder == HELD_BY_QUEUE && inquiry->tracker->only_engine)
        inquiry->fullness = engine_fullness(inquiry->tracker->only_engine, now);
}

Account holder_account(const Inquiry *inquiry, uint64_t now)
{
    Account account = {0};
    now = inquiry->end ? 0 : now;
    const Lane *engine = inquiry->tracker->only_engine;
    if (inquiry->holder == HELD_BY_THREAD)
        account = claims_account(inquiry->lane, inquiry->held_since, now, inquiry->place, CAUSES);
    else if (inquiry->holder == HELD_BY_ENGINE)
        account =
            claims_account(inquiry->lane, MAX(inquiry->held_since, engine_unclaimed_since(inquiry->lane)),
                           now, NULL, CAUSES);
    else if (inquiry->holder == HELD_BY_QUEUE)
        add_queued(&account, inquiry, engine, ms_between(inquiry->held_since, now), now);
    else
        account_add(&account, wait_until(inquiry, now, false));
    account_merge(&account, &inquiry->account, 1);
    return account;
}

void holder_arrive(Inquiry *inquiry, Lane *lane, bool is_loop, uint64_t now)
{
    double ms = ms_between(inquiry->start, now);
    if (is_loop)
        claim_share(claim_new(lane, inquiry->start, now, NULL, CAUSE_LOOP), inquiry, ms);
    else
        account_add(&inquiry->account, (Entry){NULL, CAUSE_QUEUE, REASON_POOL, ms});
    behind_blame(inquiry, lane, inquiry->start, now, true);
    add_period(inquiry, is_loop ? PHASE_LOOP : PHASE_QUEUE, is_loop ? lane : NULL, inquiry->start);
    add_period(inquiry, PHASE_WAIT, NULL, now);
    inquiry->phase_ns[PHASE_QUEUE] = is_loop ? 0 : now - inquiry->start;
    inquiry->has_queued = !is_loop;
    inquiry->held_since = inquiry->phase_since = now;
}

void holder_update(Inquiry *inquiry, uint64_t now, uint64_t ready_ns)
{
    bool is_over = inquiry->end && inquiry->phase == PHASES;
    if (is_over)
        return;
    now = MAX(now, MAX(inquiry->held_since, inquiry->phase_since));
    Standing next = inquiry->end ? (Standing){PHASES, .holder = HELD_BY_WAIT} : standing_of(inquiry);
    bool is_handed_over = inquiry->end || next.holder != inquiry->holder || next.lane != inquiry->lane;
    if (!inquiry->periods && now > inquiry->start)
        add_period(inquiry, PHASE_WAIT, NULL, inquiry->start);
    if (is_handed_over)
        hand_over(inquiry, &next, now, ready_ns);
    inquiry->reason = inquiry->reason == REASON_SLOTS ? REASON_SLOTS : next.reason;
    if (!is_handed_over && next.phase == inquiry->phase && next.counted_as == inquiry->counted_as)
        return;
    inquiry->phase_ns[inquiry->counted_as] += now - inquiry->phase_since;
    inquiry->phase = next.phase;
    inquiry->counted_as = next.counted_as;
    inquiry->phase_since = now;
    add_period(inquiry, next.phase, next.lane, now);
}
