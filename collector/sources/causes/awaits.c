/* What the tasks of an event loop waited for: other tasks, a thread, or the loop itself. */
#include <math.h>

#include "sources/causes/waits.h"

enum {
    SHORTEST_BLOCKING_NS = MS,
    SHORTEST_LULL_NS = 300 * US, /* a loop that waits for less had something ready */
    SHORTEST_BLOCKING_TASK_NS = 5 * MS,
    BLOCKING_PIECES = 128,
    EARLIER_AWAITS = 128,
    TASK_STEPS = 64,
};

/* The tasks that it waits for have their own time. All but the last to run keep others from starting. */
static void examine_tasks(const Track *track, const Piece *await, double weight)
{
    Tally *tally = &await->place->tally;
    double ns = piece_ns(await) * weight / MOMENTS;
    unsigned last = track_count_until(track, await->end);
    while (last > 1 && !piece_at(track, last - 1)->call)
        last--;
    for (int i = 0; i < MOMENTS; i++) {
        Doing doing = doing_at(track, track_moment_in(track, await->end, piece_ns(await), i));
        bool is_in_task = doing_is_work(&doing) && doing.piece->call;
        tally->examined_ns += ns;
        tally->answered_ns += is_in_task || track->awaited_since > await->start ? ns : 0;
        if (!is_in_task || !last || piece_at(track, last - 1)->call == doing.piece->call)
            continue;
        const Piece *end = doing.piece;
        while (!end->is_last && end < piece_at(track, track->split - 1))
            end++;
        if (end->end - end->began >= SHORTEST_BLOCKING_TASK_NS && track->awaited_since <= await->start)
            place_hold_up(doing.piece->place, await->place, CAUSE_LOOP, ns);
    }
}

static Wait wait_of_await(const Track *track, const Piece *await)
{
    Wait wait = {track,      await->place, await->began,
                 await->end, await->parts, .waiting_ns = await->parts.ns[PART_SOCKET]};
    wait.slack_ns = RESUMES_WITHIN_NS + (uint64_t)(piece_ns(await) - fmin(wait.waiting_ns, piece_ns(await)));
    return wait;
}

/* Of another stage on its thread, the last to end between the two times. */
static const Piece *await_ending_in(const Track *track, const Piece *await, uint64_t from, uint64_t to)
{
    const Piece *oldest = await - MIN(await - (Piece *)(void *)track->watch->awaits->data, EARLIER_AWAITS);
    for (const Piece *other = await; other-- > oldest && other->end >= from;)
        if (other->end <= to && other->tid == await->tid && other->place->node != await->place->node)
            return other;
    return NULL;
}

/* What a task that ran at some moment had last waited for: in a stage's await, or else for a thread. */
typedef struct {
    uint64_t start;
    const Piece *await;
    const Track *worker;
    bool is_fresh; /* that, or a call on its own thread, had only just ended */
} Step;

static Step step_before(const Wait *wait, const Piece *await, uint64_t moment)
{
    const Track *track = wait->track;
    uint64_t woken = wait->began, recently = moment - MIN(moment, WAKES_WITHIN_NS);
    Wait lull = {track, wait->place, wait->began, .slack_ns = RESUMES_WITHIN_NS};
    Step step = {.await = await_ending_in(track, await, wait->began, moment)};
    for (unsigned count = track_count_until(track, moment), i = count;
         i-- > 0 && i + BLOCKING_PIECES > count;) {
        const Piece *piece = piece_at(track, i);
        if (piece->end <= (step.await ? step.await->end : wait->began))
            break;
        step.is_fresh |= piece->call && piece->is_last && piece->end >= recently && track_ends_work(track, i);
        Wait stretch = !piece->call && piece->is_last ? wait_ending_with(track, i) : (Wait){0};
        if (parts_asleep(&stretch.parts) > SHORTEST_LULL_NS) {
            step.await = NULL;
            woken = piece->end;
            lull.slack_ns += stretch.slack_ns;
            break;
        }
    }
    if (step.await) {
        step.start = step.await->start;
        step.is_fresh |= step.await->end >= recently;
    } else if ((step.worker = wait_ending_near(&lull, woken).track)) {
        unsigned i = track_count_until(step.worker, woken + WAKER_LATE_NS) - 1;
        while (i && !piece_at(step.worker, i)->call)
            i--;
        while (i && piece_at(step.worker, i - 1)->call == piece_at(step.worker, i)->call)
            i--;
        step.start = MIN(piece_at(step.worker, i)->began, woken - 1);
        step.is_fresh |= woken >= recently;
    }
    return step;
}

static void answer(const Wait *wait, Place *target, const Causes *shares, double ns)
{
    double answered = ns * causes_total(shares);
    if (!(answered > 0))
        return;
    place_claim(target, wait->place, shares, ns);
    place_vote(wait->place, target, answered);
    wait->place->tally.answered_ns += answered;
}

/* As wait_follow(), for a task. */
static void follow_task(const Wait *wait, const Step *step, uint64_t moment, double ns)
{
    Doing doing = doing_at(wait->track, moment);
    if (step->await && moment < step->await->end) {
        Causes causes = place_causes(step->await->place, &step->await->parts), shares = {0};
        causes_add(&shares, &causes, 1 / causes_total(&causes));
        Wait its = wait_of_await(wait->track, step->await);
        if (shares.ms[CAUSE_PEER] > 0)
            wait_follow(wait, wait_ending_near(&its, its.end).track, moment, ns * shares.ms[CAUSE_PEER]);
        shares.ms[CAUSE_PEER] = 0;
        answer(wait, step->await->place, &shares, ns);
    } else if (doing.piece && doing.piece->call) {
        answer(wait, doing.piece->place, &doing.work, ns);
    } else if (step->worker) {
        wait_follow(wait, step->worker, moment, ns);
    }
}

/* Goes back over the steps of the task that resolved its future. Events do not name tasks, and one without
 * stages may read a socket for it. So a release outside the stages must follow one more often than by chance.
 */
static void examine_release(const Track *track, const Piece *await, double weight)
{
    Wait wait = wait_of_await(track, await);
    double ns = fmax(piece_ns(await) - await->ready_ns, 0);
    /* A float has rounded it. */
    uint64_t released = await->start + (uint64_t)(ns + await->ready_ns / 1e6) + 1;
    uint64_t decoy = await->start + (uint64_t)(g_random_double() * fmax(ns - RESUMES_WITHIN_NS, 0));
    Step step = step_before(&wait, await, released);
    follows_count(&await->place->tally.any, await->is_released_by_stage || step.is_fresh,
                  !await->is_released_by_stage && step_before(&wait, await, decoy).is_fresh);
    await->place->tally.examined_ns += wait.waiting_ns * weight;
    for (int i = 0, steps = 0; i < MOMENTS; i++) {
        uint64_t moment = track_moment_in(track, released, ns, i);
        while (moment < step.start)
            step = steps++ < TASK_STEPS ? step_before(&wait, await, step.start) : (Step){0};
        follow_task(&wait, &step, moment, wait.waiting_ns * weight / MOMENTS);
    }
}

void awaits_examine(Track *track, const Piece *await, double weight)
{
    Wait wait = wait_of_await(track, await);
    if (await->parts.ns[PART_TASKS] > 0)
        examine_tasks(track, await, weight);
    else if (await->ready_ns > 0)
        examine_release(track, await, weight);
    else if (track->watch->model->active->len > 1)
        wait_examine(&wait, weight);
}

/* A task turns to its request just before its stages are resumed. But where another task has streamed the
 * response, the route's own has awaited an event until just after the end. */
void awaits_note_handing_back(void *watch, int tid, uint64_t time, uint64_t away_until, uint64_t began)
{
    const GArray *awaits = ((Watch *)watch)->awaits;
    uint64_t slack = (time - began) / 4;
    unsigned low = COUNT_UNTIL(Piece, awaits, awaits->len, time - 1);
    for (unsigned i = low; i < MIN(awaits->len, low + EARLIER_AWAITS); i++) {
        Piece *await = &g_array_index(awaits, Piece, i);
        bool fits = began ? await->is_for_peer && await->start >= began && await->start < began + slack &&
                                await->end < time + slack
                          : i == low && await->end < time + SHORTEST_LULL_NS;
        if (fits && await->tid == tid && (await->start + await->end) / 2 < away_until &&
            !(await->parts.ns[PART_TASKS] > 0)) {
            await->is_for_stream = began;
            await->place->tally.handed_ns += piece_ns(await);
            return;
        }
    }
}

/* A task that holds a lock across an await lets go of it when that ends. */
bool awaits_find_releaser(const Watch *watch, Piece *await)
{
    const Piece *oldest = await - MIN(await - (Piece *)(void *)watch->awaits->data, EARLIER_AWAITS),
                *releaser = NULL;
    uint64_t ready = await->start + (uint64_t)await->parts.ns[PART_SOCKET];
    for (const Piece *other = await;
         await->is_for_peer && !releaser && other-- > oldest && other->end + RESUMES_WITHIN_NS > ready;)
        releaser =
            other->tid == await->tid && !other->is_for_peer && other->end > await->start ? other : NULL;
    if (!releaser)
        return false;
    double ns = await->parts.ns[PART_FUTEX] = await->parts.ns[PART_SOCKET], held = 0;
    await->parts.ns[PART_SOCKET] = 0;
    uint64_t from = MAX(await->start, await - oldest == EARLIER_AWAITS ? oldest->end : 0),
             reached = await->end;
    for (const Piece *other = releaser; other >= oldest && reached > from; other--) {
        if (other->place == releaser->place && other->start < reached && other->end > from) {
            held += (double)(MIN(other->end, reached) - MAX(other->start, from));
            reached = other->start;
        }
    }
    held = ns * share_of(held, (double)(await->end - from));
    Tally *tally = &await->place->tally;
    tally->examined_ns += ns;
    if (releaser->place->node != await->place->node) {
        Causes causes = place_causes(releaser->place, &releaser->parts);
        place_claim(releaser->place, await->place, &causes, held / causes_total(&causes));
        place_vote(await->place, releaser->place, held);
        tally->answered_ns += held;
    }
    return true;
}

/* Back from the await's end to when the loop last waited for events. What it ran since may have been in the
 * way: for as long as the await took more than it can, and if that is not known, for half of the time. */
void awaits_find_loop_blockers(const Track *track, Piece *await)
{
    Place *place = await->place;
    float *parts = await->parts.ns;
    if (!(parts[PART_SOCKET] > 0) || await->is_for_stream)
        return;
    unsigned count = track_count_until(track, await->end), first = count;
    double busy = 0, late = 0;
    for (; first > 0 && first + BLOCKING_PIECES > count && piece_at(track, first - 1)->end > await->start;
         first--) {
        const Piece *piece = piece_at(track, first - 1);
        Parts its = place_complete(piece->place, &piece->parts);
        double idle = its.ns[PART_LISTENING] +
                      (place_is_outside(piece->place) ? its.ns[PART_UNSEEN] + its.ns[PART_SOCKET] : 0);
        double waking = idle > 0 || (place_is_outside(piece->place) && piece_ns(piece) > 10 * parts_cpu(&its))
                            ? parts_sum(&its, PART_CORE, PART_THROTTLED)
                            : 0;
        late += waking;
        busy += piece_ns(piece) - idle - waking;
        if (idle > fmax(piece_ns(piece) / 10, SHORTEST_LULL_NS))
            break;
    }
    double ns = piece_ns(await), longer = place->shortest_ns > 0 ? ns - place->shortest_ns : 0;
    place->shortest_ns = place->shortest_ns > 0 ? fmin(place->shortest_ns, ns) : ns;
    busy = fmin(busy, ns);
    double blocked = busy < SHORTEST_BLOCKING_NS ? 0 : CLAMP(longer, busy / 2, busy);
    if (await->ready_ns > 0) {
        blocked = await->ready_ns < SHORTEST_BLOCKING_NS ? 0 : fmin(busy, await->ready_ns);
        late = fmin(late, await->ready_ns - blocked);
    }
    parts[PART_LOOP] = (float)blocked;
    parts[PART_CORE] = (float)fmin(late, ns - blocked);
    parts[PART_SOCKET] = (float)fmax(ns - blocked - parts[PART_CORE], 0);
    for (unsigned i = count; i-- > first && blocked > 0;) {
        const Piece *piece = piece_at(track, i);
        double share = fmin(piece_ns(piece), blocked);
        blocked -= share;
        if (!node_is_reported(piece->place->node))
            continue;
        place_hold_up(piece->place, place, CAUSE_LOOP, share);
        place->tally.loop_given_ns += share;
    }
}
