/* A wait tends to end just after the work that it waited for. All processes of a tree share a clock, so this
 * needs no hook on a pipe, a barrier or a spin loop. */
#include "sources/causes/waits.h"

#include <math.h>

enum {
    SPIN_ENDS_WITHIN_NS = 50 * US,
    LONGEST_TURN_NS = 6 * MS, /* for which the scheduler keeps a spinner waiting */
    NEARBY_PIECES = 6,
    CHAIN_LIMIT = 4,
    SLACKS_PER_POLLING = 8,
};

unsigned track_count_until(const Track *track, uint64_t time)
{
    return COUNT_UNTIL(Piece, track->pieces, track->split, time);
}

static Doing doing_in(Piece *piece, bool is_gap)
{
    Doing doing = {piece, .parts = is_gap || piece->end == piece->start
                                       ? (Parts){{[PART_CPU] = 1}}
                                       : place_complete(piece->place, &piece->parts)};
    Parts parts = doing.parts;
    double ms = parts_total(&parts) / MS;
    /* A worker that sleeps has done its share. */
    if (piece->place->is_worker && !piece->call && parts_awake(&parts) > parts.ns[PART_FUTEX] / 20) {
        ms -= parts.ns[PART_FUTEX] / MS;
        parts.ns[PART_FUTEX] = 0;
    }
    parts.ns[PART_UNSEEN] = 0;
    if (!place_follows(piece->place))
        parts.ns[PART_LISTENING] = 0;
    if (place_is_outside(piece->place))
        parts.ns[PART_TIMER] = parts.ns[PART_SOCKET] = parts.ns[PART_PIPE] = 0;
    Causes causes = place_causes(piece->place, &parts);
    causes_add(&doing.work, &causes, ms > 0 ? 1 / ms : 0);
    doing.waiting = doing.work.ms[CAUSE_PEER];
    doing.work.ms[CAUSE_PEER] = 0;
    return doing;
}

Doing doing_at(const Track *track, uint64_t time)
{
    unsigned index = track_count_until(track, time);
    if (index == track->split || (index == 0 && time < piece_at(track, 0)->start))
        return (Doing){0};
    Piece *piece = piece_at(track, index);
    /* Of a run, only the sum of the gaps is known. */
    if (time >= piece->start && (double)(time - piece->start) <= piece_ns(piece))
        return doing_in(piece, false);
    /* Among brief stretches: the next reading shows where. */
    for (unsigned i = index; i < MIN(track->split, index + NEARBY_PIECES); i++)
        if (piece_at(track, i)->end == piece_at(track, i)->start)
            return doing_in(piece_at(track, i), true);
    return doing_in(piece, true);
}

bool doing_is_work(const Doing *doing)
{
    return causes_total(&doing->work) > 0.5;
}

Wait wait_ending_with(const Track *track, unsigned last)
{
    const Piece *piece = piece_at(track, last);
    Wait wait = {track, piece->place, piece->began, .end = piece->end};
    for (unsigned i = last + 1; i-- > 0 && piece_at(track, i)->began == wait.began;)
        for (Part part = 0; part < PARTS; part++)
            wait.parts.ns[part] += piece_at(track, i)->parts.ns[part];
    wait.parts = place_complete(wait.place, &wait.parts);
    double ns = (double)(wait.end - wait.began), known = parts_total(&wait.parts);
    double asleep = share_of(parts_sum(&wait.parts, PART_LISTENING, PART_UNSEEN), known);
    double late = parts_sum(&wait.parts, PART_CORE, PART_THROTTLED);
    wait.is_unread = wait.parts.ns[PART_UNREAD] > 0.9 * known && !(wait.place->seen[PART_CPU] > 0);
    late += wait.is_unread ? ns / 5 : 0;
    wait.is_awake = !wait.is_unread && parts_awake(&wait.parts) + wait.parts.ns[PART_UNREAD] > 0.9 * known;
    wait.waiting_ns = wait.is_awake || wait.is_unread ? ns : ns * asleep;
    wait.slack_ns = (uint64_t)(wait.is_awake ? SPIN_ENDS_WITHIN_NS + fmin(fmin(late, ns / 5), LONGEST_TURN_NS)
                                             : WAKES_WITHIN_NS + late + wait.parts.ns[PART_GIL]);
    return wait;
}

bool track_ends_work(const Track *track, unsigned index)
{
    if (index + 1 >= track->split || piece_at(track, index + 1)->call != piece_at(track, index)->call)
        return true;
    Doing next = doing_in(piece_at(track, index + 1), false);
    return !doing_is_work(&next);
}

Ending wait_ending_near(const Wait *wait, uint64_t moment)
{
    uint64_t from = MAX(moment - MIN(wait->slack_ns, moment), wait->began + 1),
             to = moment + (wait->is_awake ? 0 : WAKER_LATE_NS);
    Ending nearest = {.gap_ns = UINT64_MAX};
    FOR_EACH_POINTER (Track, track, wait->track->watch->model->active) {
        unsigned count = track == wait->track || track->cut_at < from ? 0 : track_count_until(track, to);
        for (unsigned i = count; i-- > 0 && i + NEARBY_PIECES >= count && piece_at(track, i)->end >= from;) {
            Piece *piece = piece_at(track, i);
            bool is_enclosed =
                piece->began > wait->began && 2 * (piece->end - piece->began) < wait->end - wait->began;
            if (!piece->is_last || piece->began > moment || (wait->is_unread && !is_enclosed) ||
                (wait->is_awake && piece->place->node == wait->place->node))
                continue;
            /* The last piece of a stretch may be too short to tell what that was. */
            Piece *most = i && piece[-1].began == piece->began && piece_ns(piece - 1) > piece_ns(piece)
                              ? piece - 1
                              : piece;
            Doing doing = doing_in(most, false);
            if (!doing_is_work(&doing))
                continue;
            uint64_t gap = piece->end > moment ? 2 * (piece->end - moment) : moment - piece->end;
            nearest.is_major |= track_ends_work(track, i);
            if (gap < nearest.gap_ns)
                nearest = (Ending){track, gap, nearest.is_major};
        }
    }
    return nearest;
}

/* Where no stretch ends with the wait: whoever was at work just before, in its own process if possible. */
static Track *likeliest_worker(const Wait *wait)
{
    Track *likeliest = NULL;
    double most = 0;
    uint64_t moment = wait->end - MIN(wait->slack_ns, (wait->end - wait->began) / 2);
    FOR_EACH_POINTER (Track, track, wait->track->watch->model->active) {
        Doing doing = track == wait->track || track->cut_at < moment ? (Doing){0} : doing_at(track, moment);
        double score = doing.work.ms[CAUSE_COMPUTING] + causes_total(&doing.work) +
                       2 * (track->watch == wait->track->watch);
        if (doing_is_work(&doing) && score > most && (track->is_recorded || track->is_worker)) {
            most = score;
            likeliest = track;
        }
    }
    return likeliest;
}

/* Of the stretch that the piece is in. NULL while that is open. */
static Track *waker_of(const Track *track, Piece *piece)
{
    unsigned last = (unsigned)(piece - piece_at(track, 0));
    while (last + 1 < track->split && !piece_at(track, last)->is_last &&
           !piece_at(track, last)->has_sought_waker)
        last++;
    Piece *known = piece_at(track, last);
    if (known->is_last && !known->has_sought_waker) {
        Wait wait = wait_ending_with(track, last);
        Track *waker = wait_ending_near(&wait, wait.end).track;
        known->waker = waker ? waker->id : 0;
        known->has_sought_waker = true;
    }
    return g_hash_table_lookup(track->watch->model->tracks, GUINT_TO_POINTER(known->waker));
}

Unstaged unstaged_at(const Watch *watch, uint64_t time)
{
    for (unsigned i = watch->unstaged->len;
         i-- > 0 && g_array_index(watch->unstaged, Unstaged, i).end > time;)
        if (g_array_index(watch->unstaged, Unstaged, i).start <= time)
            return g_array_index(watch->unstaged, Unstaged, i);
    return (Unstaged){0};
}

static const Node *top_of(const Node *node)
{
    while (node->level > 1)
        node = node->parent;
    return node;
}

void wait_follow(const Wait *wait, const Track *waker, uint64_t moment, double ns)
{
    Tally *tally = &wait->place->tally;
    for (int step = 0; waker && waker != wait->track && step < CHAIN_LIMIT; step++) {
        Doing doing = doing_at(waker, moment);
        if (!doing.piece)
            break;
        Place *target = doing.piece->place;
        double worked = ns * causes_total(&doing.work);
        /* With a lock inside one stage, there is nobody else to blame. */
        if (worked > 0 && (target->node != wait->place->node || target->is_worker || wait->place->is_await)) {
            place_claim(target, wait->place, &doing.work, ns);
            place_vote(wait->place, target, worked);
            tally->answered_ns += worked;
            tally->team_ns += target->is_worker && target->node->parent == wait->place->node ? worked : 0;
            if (!step && target->is_worker && top_of(target->node) == top_of(wait->place->node))
                causes_add(&tally->team_work, &doing.work, ns);
            tally->elsewhere_ns += waker->watch != wait->track->watch ? worked : 0;
        } else {
            tally->contended_ns += worked;
        }
        ns *= doing.waiting;
        waker = doing.waiting > 0.1 ? waker_of(waker, doing.piece) : NULL;
    }
    tally->unstaged_ns += ns * fmin(1.5 * unstaged_at(wait->track->watch, moment).judged_share, 1);
}

uint64_t track_moment_in(const Track *track, uint64_t end, double ns, int index)
{
    uint64_t oldest = track && track->is_shortened ? piece_at(track, 0)->start : 0;
    double reach = oldest < end ? fmin(ns, (double)(end - oldest)) : ns;
    return end - (uint64_t)(reach * (index + g_random_double()) / MOMENTS);
}

void follows_count(Follows *follows, bool is_hit, bool is_by_chance)
{
    follows->ends++;
    follows->hits += is_hit;
    follows->by_chance += is_by_chance;
}

/* As wait_ending_near(), at a moment taken at random. A wait that is too short to hold one is compared with
 * the time before it. */
static Ending ending_by_chance(Wait wait)
{
    double slack = (double)wait.slack_ns;
    wait.began -= wait.end - wait.began < 4 * wait.slack_ns ? MIN(4 * wait.slack_ns, wait.began) : 0;
    double room = (double)(wait.end - wait.began) - 2.5 * slack;
    return wait_ending_near(&wait, wait.began + (uint64_t)(slack + g_random_double() * room));
}

/* Nobody spins for a thread that sleeps; but a stage may wake one just before its own end. */
static bool was_at_work(const Track *waker, const Wait *wait)
{
    uint64_t moment = wait->began + (uint64_t)(g_random_double() * (double)(wait->end - wait->began));
    Doing doing = waker ? doing_at(waker, moment) : (Doing){0};
    return doing_is_work(&doing);
}

/* A loop that polls for a message is slower to end than one at a barrier. But it ends after a whole call. */
static void examine_polling(Wait wait)
{
    wait.slack_ns += WAKES_WITHIN_NS;
    if (wait.end - wait.began < SLACKS_PER_POLLING * wait.slack_ns)
        return;
    Ending ending = wait_ending_near(&wait, wait.end);
    follows_count(&wait.place->tally.polling, ending.is_major && was_at_work(ending.track, &wait),
                  ending_by_chance(wait).is_major);
}

Track *wait_examine(const Wait *wait, double weight)
{
    Tally *tally = &wait->place->tally;
    double ns = (double)(wait->end - wait->began), slack = (double)wait->slack_ns;
    if (wait->is_awake ? ns < 4 * slack : wait->waiting_ns < ns / 10)
        return NULL;
    Ending ending = wait_ending_near(wait, wait->end), by_chance = ending_by_chance(*wait);
    if (wait->is_awake) {
        follows_count(&tally->spin, was_at_work(ending.track, wait), by_chance.track);
        examine_polling(*wait);
    } else {
        follows_count(&tally->any, ending.track, by_chance.track);
        follows_count(&tally->major, ending.is_major, by_chance.is_major);
    }
    bool is_for_peer = parts_sum(&wait->parts, PART_PIPE, PART_UNSEEN) > 0;
    Track *waker = ending.track ?: is_for_peer || place_follows(wait->place) ? likeliest_worker(wait) : NULL;
    if (wait->is_awake && !waker && !wait->place->is_named_spin)
        return NULL;
    tally->examined_ns += wait->waiting_ns * weight;
    uint64_t woken =
        wait->end -
        (wait->is_awake ? 0 : (uint64_t)CLAMP(slack - RESUMES_WITHIN_NS, 0, ns - wait->waiting_ns));
    for (int i = 0; i < MOMENTS; i++)
        wait_follow(wait, waker, track_moment_in(waker, woken, wait->waiting_ns, i),
                    wait->waiting_ns * weight / MOMENTS);
    return waker;
}

void waits_examine(Track *track, unsigned last, double weight)
{
    Wait wait = wait_ending_with(track, last);
    const Track *waker = wait.place->only_cause != CAUSES ? NULL : wait_examine(&wait, weight);
    piece_at(track, last)->waker = waker ? waker->id : 0;
    piece_at(track, last)->has_sought_waker = true;
}
