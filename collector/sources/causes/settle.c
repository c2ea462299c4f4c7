#include <math.h>
#include <stdlib.h>

#include "sources/causes/state.h"

enum {
    PIECES_KEPT = 512, /* of each thread, for the waits of others to look back on */
    AWAITS_KEPT = 128,
    GONE_KEPT_NS = 500 * MS,
    SEARCHES_PER_ROUND = 1000, /* of a thread's pieces, for who ended a wait */
    FEWEST_EXAMINED = 8,
    MOST_EXAMINED = 100,
};

typedef struct {
    uint64_t until;
    double most_work_ns;       /* of any thread */
    double surely_examined_ns; /* a shorter stretch stands for others like it, and is examined by lot */
} Round;

static bool is_due(const Track *track, unsigned index, uint64_t until)
{
    return index < track->split && piece_at(track, index)->end <= until;
}

static Round begin_round(Model *model, uint64_t until)
{
    Round round = {.until = until};
    double ns = 0, ends = 0;
    g_ptr_array_set_size(model->active, 0);
    FOR_EACH_VALUE (Track, track, model->tracks) {
        round.most_work_ns = fmax(round.most_work_ns, track->work_ns);
        if (track->pieces->len && track->cut_at + GONE_KEPT_NS > model->settled_until)
            g_ptr_array_add(model->active, track);
        for (unsigned i = track->settled; is_due(track, i, until); i++) {
            Piece *piece = piece_at(track, i);
            quota_explain(track->watch, piece);
            ns += piece_ns(piece);
            ends += piece->is_last;
        }
    }
    FOR_EACH_POINTER (const Watch, watch, model->watches) {
        for (unsigned i = watch->awaits_settled; i < watch->awaits->len; i++)
            ns += piece_ns(&g_array_index(watch->awaits, Piece, i));
        ends += watch->awaits->len - watch->awaits_settled;
    }
    double most =
        CLAMP((double)SEARCHES_PER_ROUND / MAX(model->active->len, 1), FEWEST_EXAMINED, MOST_EXAMINED);
    round.surely_examined_ns = ends > most ? ns / most : 0;
    return round;
}

/* 0 for a stretch that is not to be examined. */
static double draw_weight(const Round *round, const Piece *last)
{
    double ns = (double)MAX(last->end - last->began, 1), sure_ns = round->surely_examined_ns;
    return ns >= sure_ns ? 1 : drand48() * sure_ns < ns ? sure_ns / ns : 0;
}

/* To whoever the thread works for, its OpenMP workers are part of it: a wait for them has their causes. */
static Causes causes_with_team(const Place *place, const Parts *complete)
{
    Causes causes = place_causes(place, complete);
    const Tally *tally = &place->tally;
    double known_ns = causes.ms[CAUSE_PEER] > 0 ? causes_total(&tally->team_work) : 0;
    if (known_ns > 0) {
        double ms = causes.ms[CAUSE_PEER] * share_of(known_ns, tally->examined_ns);
        causes.ms[CAUSE_PEER] -= ms;
        causes_add(&causes, &tally->team_work, ms / known_ns);
    }
    return causes;
}

static void book(Watch *watch, const Piece *piece, const Parts *complete)
{
    for (Part part = 0; part < PARTS; part++)
        piece->place->booked[part] += piece->parts.ns[part];
    piece->place->tally.ended += piece->is_last + piece->joined;
    piece->place->tally.ended_ns += piece->is_last ? (double)(piece->end - piece->began) - piece->gaps_ns : 0;
    if (piece->call)
        slow_calls_add(watch, piece);
    EACH_OBSERVER (watch_frames(watch), observer, stretch) {
        Node *node = piece->place->node;
        observer->stretch(observer->data,
                          &(ExplainedStretch){piece->tid, node_is_reported(node) ? node : NULL, piece->start,
                                              piece->end, piece->place->after, piece->place->is_await,
                                              causes_with_team(piece->place, complete)});
    }
}

/* It is judged once the thread has called another stage. A wait there is for work, unless it is for a timer.
 */
static void set_aside(Track *track, const Place *place, Parts parts, double weight)
{
    if (place->only_cause == CAUSES) {
        track->idle_outside_ns += parts_sum(&parts, PART_LISTENING, PART_UNSEEN);
        parts.ns[PART_TIMER] *= (float)weight;
        for (Part part = PART_LISTENING; part < PARTS; part++)
            parts.ns[part] = 0;
    }
    Causes causes = place_causes(place, &parts);
    causes_add(&track->trailing.causes, &causes, 1);
    track->trailing.cpu_ms += parts_cpu(&parts) / MS;
}

/* Whether anyone else can have ended its waits. */
static bool has_company(const Watch *watch)
{
    return watch->model->active->len > 1 || watch->unstaged->len;
}

static void settle_piece(Track *track, unsigned index, const Round *round)
{
    Watch *watch = track->watch;
    const Piece *piece = piece_at(track, index);
    Place *place = piece->place;
    Parts parts = place_complete(place, &piece->parts);
    bool is_staged = node_is_reported(place->node) && !place->is_worker;
    double weight = round->most_work_ns > 0 ? share_of(track->work_ns, round->most_work_ns) : 1;
    if (is_staged) {
        bool leads = track->tid == watch->process->pid && watch->process->is_root;
        bool serves = !leads && track->idle_outside_ns < (double)(piece->end - piece->began) / 4;
        place->tally.opening_ns += piece->is_opening && serves ? piece_ns(piece) : 0;
        place->tally.minor_ns += parts.ns[PART_TIMER] * (1 - weight);
        track->work_ns += parts_cpu(&parts);
        place->hosts_loop |= track->awaited_since > 0;
        place->is_leading |= leads;
        if (parts.ns[PART_GIL] > 0)
            gil_find_holder(track, piece, &parts);
        double stands_for =
            piece->is_last && !piece->joined && has_company(watch) ? draw_weight(round, piece) : 0;
        if (stands_for > 0)
            waits_examine(track, index, stands_for);
    } else if (place_is_outside(place) && piece->is_judged) {
        set_aside(track, place, parts, weight);
    }
    if (piece->end > piece->start)
        book(watch, piece, &parts);
    if (piece->end <= track->inside_at) {
        causes_add(&watch->outside.causes, &track->trailing.causes, 1);
        watch->outside.cpu_ms += track->trailing.cpu_ms;
        track->trailing = (Outside){0};
    }
}

static void settle_awaits(Watch *watch, const Round *round)
{
    for (; watch->awaits_settled < watch->awaits->len; watch->awaits_settled++) {
        Piece *await = &g_array_index(watch->awaits, Piece, watch->awaits_settled);
        Track *track = g_hash_table_lookup(watch->tracks, GINT_TO_POINTER(await->tid));
        if (await->end > round->until || (track && !track->is_gone && await->end > track->read_at))
            break;
        double stands_for = draw_weight(round, await);
        if (track) {
            awaits_find_loop_blockers(track, await);
            if (!awaits_find_releaser(watch, await) && stands_for > 0)
                awaits_examine(track, await, stands_for);
            track->awaited_since = MAX(track->awaited_since, await->start);
        }
        await->place->tally.peer_await_ns += await->is_for_peer ? piece_ns(await) : 0;
        book(watch, await, &await->parts);
    }
    unsigned old = watch->awaits_settled - MIN(watch->awaits_settled, AWAITS_KEPT);
    g_array_remove_range(watch->awaits, 0, old);
    watch->awaits_settled -= old;
}

/* Returns whether the track is of no more use. */
static gboolean forget_old(G_GNUC_UNUSED void *tid, void *data, void *until)
{
    Track *track = data;
    if (track->settled > 2 * PIECES_KEPT) {
        unsigned count = track->settled - PIECES_KEPT;
        g_array_remove_range(track->pieces, 0, count);
        track->settled -= count;
        track->split -= count;
        track->is_shortened = true;
    }
    bool is_settled = track->settled == track->pieces->len;
    bool is_done = track->is_gone && is_settled && track->cut_at + GONE_KEPT_NS < *(uint64_t *)until;
    track->watch->is_waiting_to_settle |= !is_settled || (track->is_gone && !is_done);
    return is_done;
}

static void settle_watch(Watch *watch, const Round *round)
{
    slow_calls_begin_round(watch);
    settle_awaits(watch, round);
    FOR_EACH_VALUE (Track, track, watch->tracks)
        for (; is_due(track, track->settled, round->until); track->settled++)
            settle_piece(track, track->settled, round);
}

void settle(Model *model, uint64_t until)
{
    bool has_work = false;
    FOR_EACH_POINTER (const Watch, watch, model->watches)
        has_work |= watch->is_waiting_to_settle;
    Round round = has_work ? begin_round(model, until) : (Round){.until = until};
    FOR_EACH_POINTER (Watch, watch, model->watches)
        if (watch->is_waiting_to_settle)
            settle_watch(watch, &round);
    FOR_EACH_POINTER (Watch, watch, model->watches) {
        Frames *frames = watch_frames(watch);
        frames->explained_until = MAX(frames->explained_until, MIN(until, watch->polled_at));
        if (!watch->is_waiting_to_settle)
            continue;
        watch->is_waiting_to_settle = watch->awaits->len > watch->awaits_settled;
        g_hash_table_foreach_remove(watch->tracks, forget_old, &until);
    }
    model->settled_until = MAX(model->settled_until, until);
}
