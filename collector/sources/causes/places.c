#include <math.h>
#include <string.h>

#include "sources/causes/state.h"

enum { POINTS_PER_STAGE = 64, CLAIM_LIMIT = 256, MOST_MADE_UP = 20 /* times what was measured */ };
enum { ENOUGH_TO_KNOW = 20 }; /* stretches, or samples */
#define NEARLY_ALL 0.95

static guint hash_place(const void *data)
{
    const Place *place = data;
    return (guint)((uintptr_t)place->node >> 4) * 31 + place->after;
}

static gboolean same_place(const void *left, const void *right)
{
    const Place *a = left, *b = right;
    return a->node == b->node && a->after == b->after && a->kind == b->kind;
}

static void release(void *place)
{
    g_rc_box_release(place);
}

/* What others still hold of it is its evidence. */
static void retire(void *data)
{
    Place *place = data;
    g_clear_pointer(&place->claims, g_hash_table_unref);
    g_clear_pointer(&place->waits_for, g_free);
    place->node = NULL;
    release(place);
}

GHashTable *places_new(void)
{
    return g_hash_table_new_full(hash_place, same_place, retire, NULL);
}

Place *place_of(Watch *watch, Node *node, uint32_t after, PlaceKind kind)
{
    static Place key; /* too large to be cleared for each stretch */
    key.node = node;
    key.after = after ? 1 + (after - 1) % POINTS_PER_STAGE : 0;
    key.kind = kind;
    Place **latest = &watch->latest_places[hash_place(&key) % G_N_ELEMENTS(watch->latest_places)];
    if (*latest && same_place(*latest, &key))
        return *latest;
    key.is_await = kind & PLACE_AWAIT;
    key.is_worker = kind & PLACE_WORKER;
    key.only_cause = kind & PLACE_COMPILING         ? CAUSE_COMPILE
                     : node->kind == NAME_CUDA_SYNC ? CAUSE_GPU
                                                    : CAUSES;
    Place *place = g_hash_table_lookup(watch->places, &key);
    if (!place) {
        g_hash_table_add(watch->places, place = g_rc_box_dup(sizeof key, &key));
        place->is_named_spin = node_is_reported(node) && g_str_has_prefix(node->label, SPIN_PREFIX);
    }
    return *latest = place;
}

void place_claim(Place *target, Place *waiter, const Causes *causes, double factor)
{
    if (!target->claims)
        target->claims = g_hash_table_new_full(NULL, NULL, release, g_free);
    Causes *claim = g_hash_table_lookup(target->claims, waiter);
    if (!claim && g_hash_table_size(target->claims) < CLAIM_LIMIT)
        g_hash_table_insert(target->claims, g_rc_box_acquire(waiter), claim = g_new0(Causes, 1));
    if (claim)
        causes_add(claim, causes, factor);
}

void place_vote(Place *waiter, Place *target, double ns)
{
    waiter->lead_ns += waiter->favourite == target ? ns : -ns;
    if (waiter->lead_ns >= 0)
        return;
    waiter->lead_ns = -waiter->lead_ns;
    waiter->favourite = target;
    g_free(waiter->waits_for);
    waiter->waits_for = place_is_outside(target) ? NULL : node_path(target->node);
}

void place_hold_up(Place *holder, Place *waiter, Cause cause, double ns)
{
    holder->held.ms[cause] += ns / MS;
    place_vote(waiter, holder, ns);
}

static void bequeath(Place *heir, const Place *place)
{
    for (Part part = 0; part < PARTS; part++) {
        heir->seen[part] += place->seen[part];
        heir->booked[part] += place->booked[part];
    }
    for (unsigned i = 0; i < sizeof place->tally / sizeof(double); i++)
        ((double *)&heir->tally)[i] += ((const double *)&place->tally)[i];
    causes_add(&heir->held, &place->held, 1);
    if (!place->claims)
        return;
    FOR_EACH_KEY (Place, waiter, place->claims)
        place_claim(heir, waiter, g_hash_table_lookup(place->claims, waiter), 1);
}

static void repoint(GArray *pieces, GHashTable *heirs)
{
    FOR_EACH (Piece, piece, pieces)
        if (piece->place->node->is_leaving)
            piece->place = g_hash_table_lookup(heirs, piece->place);
}

void places_follow_heirs(void *data)
{
    Watch *watch = data;
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) leaving = g_ptr_array_new();
    FOR_EACH_KEY (Place, place, watch->places)
        if (place->node->is_leaving)
            g_ptr_array_add(leaving, place);
    FOR_EACH_POINTER (Place, place, leaving) {
        Node *node = node_successor(place->node) ?: tree_node(&watch_frames(watch)->tree, NODE_IGNORED);
        Place *heir = place_of(watch, node, place->after, place->kind);
        bequeath(heir, place);
        g_hash_table_insert(heirs, place, heir);
    }
    FOR_EACH_VALUE (Track, track, watch->tracks)
        repoint(track->pieces, heirs);
    repoint(watch->awaits, heirs);
    slow_calls_follow_heirs(watch, heirs);
    FOR_EACH_POINTER (Place, place, leaving)
        g_hash_table_remove(watch->places, place);
    memset(watch->latest_places, 0, sizeof watch->latest_places);
}

static double sum(const double *values, Part first, Part last)
{
    double total = 0;
    for (Part part = first; part <= last; part++)
        total += values[part];
    return total;
}

void place_add_sample(Place *place, Part seen)
{
    place->seen[seen]++;
    double all = sum(place->seen, PART_CPU, PART_UNSEEN);
    place->is_awake = all >= ENOUGH_TO_KNOW && place->seen[PART_CPU] > NEARLY_ALL * all;
}

/* Where few stretches have been told, most were brief: then the stage's calls are counted. */
double piece_stall_ns(const Piece *piece)
{
    if (piece->joined)
        return 0;
    const Place *place = piece->place;
    double count =
        place->tally.ended >= ENOUGH_TO_KNOW ? place->tally.ended : (double)place->node->figures.calls;
    double late_ns = (double)(piece->end - piece->began) * count - 2 * place->tally.ended_ns;
    return late_ns > 0 && count >= ENOUGH_TO_KNOW && !piece->is_collecting
               ? fmin(late_ns / count, piece_ns(piece))
               : 0;
}

bool place_always_sleeps(const Place *place)
{
    double all = sum(place->seen, PART_CPU, PART_UNSEEN), most = 0;
    for (Part part = PART_TIMER; part < PART_UNSEEN; part++)
        most = place_is_outside(place) ? most + place->seen[part] : fmax(most, place->seen[part]);
    return all >= ENOUGH_TO_KNOW && most > NEARLY_ALL * all;
}

static void spread(Parts *parts, Part from, const double *like, Part first, Part last)
{
    double ns = parts->ns[from], whole = sum(like, first, last);
    if (!(ns > 0 && whole > 0))
        return;
    parts->ns[from] = 0;
    for (Part part = first; part <= last; part++)
        parts->ns[part] += (float)(ns * like[part] / whole);
}

Parts place_complete(const Place *place, const Parts *measured)
{
    Parts parts = *measured;
    if (parts.ns[PART_UNREAD] > 0) {
        if (sum(place->booked, PART_CPU, PART_UNSEEN) * MOST_MADE_UP > place->booked[PART_UNREAD]) {
            spread(&parts, PART_UNREAD, place->booked, PART_CPU, PART_UNSEEN);
        } else {
            /* Samples tell sleep, but not a thread that runs from one that waits for a core. */
            spread(&parts, PART_UNREAD, place->seen, PART_CPU, PART_UNSEEN);
            parts.ns[PART_UNREAD] += parts.ns[PART_CPU] - measured->ns[PART_CPU];
            parts.ns[PART_CPU] = measured->ns[PART_CPU];
        }
    }
    if (parts.ns[PART_UNSEEN] > 0)
        spread(&parts, PART_UNSEEN, place->seen, PART_TIMER, PART_UNSEEN);
    return parts;
}

Parts place_booked(const Place *place)
{
    Parts parts;
    for (Part part = 0; part < PARTS; part++)
        parts.ns[part] = (float)place->booked[part];
    return place_complete(place, &parts);
}

/* By three standard deviations, and by half of what there is room for. */
static bool beats_chance(const Follows *follows)
{
    if (follows->hits <= follows->ends / 2)
        return false;
    double chance = (follows->by_chance + 0.5) / (follows->ends + 1),
           excess = follows->hits - follows->ends * chance;
    return excess > 3 * sqrt(2 * follows->ends * chance * (1 - chance)) &&
           excess > follows->ends * (1 - chance) / 2;
}

static bool is_proven(const Place *place)
{
    return beats_chance(&place->tally.any) || beats_chance(&place->tally.major);
}

/* At an OpenMP barrier, a thread spins before it sleeps. It is there once its own share's stage has ended. */
bool place_is_spinning(const Place *place)
{
    return place->is_named_spin || beats_chance(&place->tally.spin) || beats_chance(&place->tally.polling) ||
           (place->after && place->tally.team_ns > place->tally.examined_ns / 2 && is_proven(place));
}

bool place_follows(const Place *place)
{
    const Follows *any = &place->tally.any;
    bool is_for_peer =
        sum(place->seen, PART_LISTENING, PART_SOCKET) <= sum(place->seen, PART_PIPE, PART_UNSEEN);
    return is_proven(place) || place_is_spinning(place) ||
           place->tally.handed_ns > place->tally.ended_ns / 2 ||
           (is_for_peer && !place->is_await && any->hits > 0 && any->hits >= any->ends / 2);
}

Causes place_causes(const Place *place, const Parts *parts)
{
    static const Cause own[PARTS] = {
        [PART_CPU] = CAUSE_COMPUTING,
        [PART_GC] = CAUSE_GC,
        [PART_FAULTS] = CAUSE_FAULTS,
        [PART_CORE] = CAUSE_CORE,
        [PART_THROTTLED] = CAUSE_THROTTLED,
        [PART_TIMER] = CAUSE_IO,
        [PART_PAGING] = CAUSE_FAULTS,
        [PART_GIL] = CAUSE_GIL,
        [PART_LISTENING] = CAUSE_IO,
        [PART_SOCKET] = CAUSE_IO,
        [PART_PIPE] = CAUSE_IO,
        [PART_FUTEX] = CAUSE_PEER,
        [PART_UNSEEN] = CAUSE_UNKNOWN,
        [PART_LOOP] = CAUSE_LOOP,
        [PART_TASKS] = CAUSE_PEER,
        [PART_UNREAD] = CAUSE_UNKNOWN,
    };
    Causes causes = {0};
    if (place->only_cause != CAUSES) {
        causes.ms[place->only_cause] = parts_total(parts) / MS;
    } else {
        bool spins = place_is_spinning(place);
        bool follows = parts_sum(parts, PART_LISTENING, PART_UNSEEN) != 0 && place_follows(place);
        for (Part part = 0; part < PARTS; part++) {
            if (parts->ns[part] == 0)
                continue;
            bool is_for_peer = (follows && part >= PART_LISTENING && part <= PART_UNSEEN) ||
                               (spins && part <= PART_THROTTLED && part != PART_GC);
            causes.ms[is_for_peer ? CAUSE_PEER : own[part]] += parts->ns[part] / MS;
        }
    }
    return causes;
}
