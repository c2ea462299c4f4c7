/* The kernel counts by thread, not by stretch. Where one window has several stretches, each gets its share of
 * the sleep, and then of the wait for a core, by the odds that samples of its place give. Those
 * describe a usual window: what this one has more of goes first to the stretches that have stalled. */
#include <math.h>
#include <time.h>

#include "sources/causes/state.h"

enum {
    WAKING_NS = 200 * US,      /* about as long as a stretch that sleeps is awake */
    LONGEST_FAULT_NS = 4 * US, /* on average, where they count as the system time's cause */
    SYSTEM_TIME_STEP_NS = 10 * MS,
    MOST_OWED_NS = 20 * MS,
    WINDOWS_REMEMBERED = 16,
    ROUNDS = 12,
    SURE_ODDS = 10,
};

#define RARELY_QUEUED 0.02 /* so few waits for a core are all stalls */

typedef struct {
    double room, odds, given;
} Taker;

static double tick_ns(void)
{
    static struct timespec tick;
    if (!tick.tv_nsec)
        clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (double)tick.tv_nsec;
}

static double give(Taker *takers, unsigned count, double factor, double *slope)
{
    double sum = *slope = 0;
    for (Taker *taker = takers; taker < takers + count; taker++) {
        double share = factor * taker->odds / (1 + factor * taker->odds);
        sum += taker->given = taker->room * share;
        *slope += taker->given * (1 - share);
    }
    return sum;
}

/* Scales all odds alike, until the shares add up to `ns`. */
static void share_out(Taker *takers, unsigned count, double ns)
{
    double room = 0, factor = 1, slope, sum = 0;
    for (unsigned i = 0; i < count; i++) {
        room += takers[i].room;
        takers[i].given = 0;
    }
    if (!(ns >= 1 && room > 0))
        return;
    for (int round = 0; round < ROUNDS && fabs(sum - ns) > room / 1000; round++) {
        sum = give(takers, count, factor, &slope);
        factor *= exp(CLAMP((ns - sum) / fmax(slope, 1), -2, 2));
    }
    for (Taker *taker = takers; taker < takers + count; taker++)
        taker->given = sum >= ns
                           ? taker->given * ns / sum
                           : taker->given + (taker->room - taker->given) * share_of(ns - sum, room - sum);
}

static double odds_of_sleep(const Piece *piece)
{
    const double *seen = piece->place->seen;
    double asleep = 0;
    for (Part part = PART_TIMER; part <= PART_UNSEEN; part++)
        asleep += seen[part];
    double odds = (asleep + 0.1) / (seen[PART_CPU] + 0.1);
    if (piece->is_collecting)
        return 0.01;
    /* What a sample saw of this very stretch counts for more. */
    if (piece->seen == PART_UNREAD)
        return odds;
    return piece->seen == PART_CPU ? odds / 2 : 2 * fmax(odds, piece_ns(piece) / WAKING_NS / 20);
}

static bool surely_slept(const Taker *taker, const Piece *piece)
{
    return taker->room > 0 &&
           (part_is_sleep(piece->seen) || (taker->odds >= SURE_ODDS && taker->room > WAKING_NS));
}

/* Where the stretches that surely slept use up the sleeps that there were, the others had none. Returns how
 * long those are. */
static double rule_out_sleep(Taker *takers, const Piece *pieces, unsigned count, double sleeps)
{
    double awake = 0;
    for (unsigned i = 0; i < count; i++)
        sleeps -= surely_slept(&takers[i], &pieces[i]);
    for (unsigned i = 0; sleeps <= 0 && i < count; i++) {
        if (!surely_slept(&takers[i], &pieces[i])) {
            awake += takers[i].room;
            takers[i].room = 0;
        }
    }
    return awake;
}

/* The counters of a thread that is awake are behind: by up to a tick, and by its present wait for a core. */
static double awake_ns(Track *track, const Window *window, double least, double expected, double stretch_ns)
{
    double ns = (double)(window->end - window->start), counted = window->cpu_ns + window->queued_ns;
    double lag = window->is_exact ? 0 : tick_ns() + stretch_ns, known = counted - track->ahead_ns;
    double awake = window->sleeps > 0 ? CLAMP(expected, known, known + lag) : ns;
    awake = CLAMP(awake, least, ns);
    track->ahead_ns = CLAMP(track->ahead_ns + awake - counted, -tick_ns(), fmax(lag, tick_ns()));
    return awake;
}

static double cpu_ns(Track *track, const Window *window, double least, double awake)
{
    double owed = track->cpu_owed + window->cpu_ns, queued = track->queue_owed + window->queued_ns;
    double cpu = CLAMP(awake - fmax(queued, 0), owed, owed + (window->is_exact ? 0 : tick_ns()));
    cpu = CLAMP(cpu, least, awake);
    track->cpu_owed = CLAMP(owed - cpu, -MOST_OWED_NS, MOST_OWED_NS);
    track->queue_owed = CLAMP(queued - (awake - cpu), -fmax(track->ahead_ns, 0), MOST_OWED_NS);
    return cpu;
}

/* Faults are counted, but not timed: they get the system time, as far as there were enough of them. */
static double share_of_faults(Track *track, const Window *window, double cpu)
{
    double owed = track->system_owed + window->system_ns;
    double ns = fmin(fmin(window->faults * LONGEST_FAULT_NS, cpu), owed + SYSTEM_TIME_STEP_NS / 2.0);
    ns = ns > cpu / 20 ? ns : 0;
    track->system_owed = fmin(owed - ns, SYSTEM_TIME_STEP_NS);
    return share_of(ns, cpu);
}

/* A stretch that was last seen asleep would have been read again, had it woken long before its end. */
static double leave_unread(Piece *pieces, unsigned count)
{
    double cpu = 0;
    for (Piece *piece = pieces; piece < pieces + count; piece++) {
        piece->parts.ns[part_is_sleep(piece->seen) ? piece->seen : PART_UNREAD] = (float)piece_ns(piece);
        Parts likely = place_complete(piece->place, &piece->parts);
        cpu += parts_cpu(&likely) + likely.ns[PART_UNREAD];
    }
    return cpu;
}

typedef struct {
    unsigned index;
    double ns; /* that nothing explains yet */
} Stall;

DEFINE_ORDER(longest_first, Stall, COMPARE(b->ns, a->ns))

static bool mostly_sleeps(const Taker *taker)
{
    return taker->odds > 1;
}

static GArray *find_stalls(const Taker *takers, const Piece *pieces, unsigned count)
{
    GArray *stalls = g_array_new(FALSE, FALSE, sizeof(Stall));
    for (unsigned i = 0; i < count; i++) {
        Stall stall = {i, mostly_sleeps(&takers[i]) ? 0 : piece_stall_ns(&pieces[i])};
        if (stall.ns > 0)
            g_array_append_val(stalls, stall);
    }
    g_array_sort(stalls, longest_first);
    return stalls;
}

/* A wait comes in one lump, so the longest are served first. Returns how much they took. */
static double give_to_stalls(GArray *stalls, Taker *takers, Piece *pieces, Part part, double ns)
{
    double left = fmax(ns, 0);
    FOR_EACH (Stall, stall, stalls) {
        Taker *taker = &takers[stall->index];
        double taken = fmin(fmin(left, stall->ns), part == PART_CORE ? INFINITY : taker->room);
        pieces[stall->index].parts.ns[part] += (float)taken;
        taker->room = fmax(taker->room - taken, 0);
        stall->ns -= taken;
        left -= taken;
    }
    return fmax(ns, 0) - left;
}

static double most_usual_sleep(const Taker *takers, unsigned count)
{
    double ns = 0;
    for (const Taker *taker = takers; taker < takers + count; taker++)
        ns += mostly_sleeps(taker) ? taker->room : taker->given;
    return ns;
}

static double unusual_queueing(Track *track, double queued, double awake)
{
    double usual = track->usually_queued > RARELY_QUEUED ? track->usually_queued * awake : 0;
    track->usually_queued += (share_of(queued, awake) - track->usually_queued) / WINDOWS_REMEMBERED;
    return queued - usual;
}

static double split_counted(Track *track, const Window *window, Piece *pieces, unsigned count, double brief)
{
    g_autofree Taker *takers = g_new(Taker, count);
    for (unsigned i = 0; i < count; i++)
        takers[i] = (Taker){piece_ns(&pieces[i]), .odds = odds_of_sleep(&pieces[i])};
    double least = brief + rule_out_sleep(takers, pieces, count, window->sleeps);
    double ns = (double)(window->end - window->start), slope, expected = ns - give(takers, count, 1, &slope);
    double awake = awake_ns(track, window, least, expected, (double)(window->end - pieces[count - 1].began));
    double cpu = cpu_ns(track, window, brief, awake), faults = share_of_faults(track, window, cpu);

    double queued = awake - cpu, asleep = ns - awake, usually_asleep = most_usual_sleep(takers, count);
    g_autoptr(GArray) stalls = find_stalls(takers, pieces, count);
    queued -= give_to_stalls(stalls, takers, pieces, PART_CORE, unusual_queueing(track, queued, awake));
    asleep -= give_to_stalls(stalls, takers, pieces, PART_UNSEEN, asleep - usually_asleep);

    share_out(takers, count, asleep);
    for (unsigned i = 0; i < count; i++) {
        float *parts = pieces[i].parts.ns;
        double slept = takers[i].given + parts[PART_UNSEEN], whole = piece_ns(&pieces[i]);
        parts[PART_UNSEEN] = 0;
        parts[part_is_sleep(pieces[i].seen) ? pieces[i].seen : PART_UNSEEN] = (float)slept;
        /* A thread that wakes must wait for a core before it can end its stretch. */
        takers[i] =
            (Taker){fmax(whole - slept - parts[PART_CORE], 0), .odds = 1 + 30 * share_of(slept, whole)};
    }
    share_out(takers, count, queued);
    for (unsigned i = 0; i < count; i++) {
        double running = fmax(takers[i].room - takers[i].given, 0);
        float *parts = pieces[i].parts.ns;
        parts[PART_CORE] += (float)takers[i].given;
        parts[pieces[i].is_collecting ? PART_GC : PART_CPU] = (float)running;
    }
    if (faults > 0 || track->fault_windows)
        faults_share_out(track, pieces, count, window->faults * LONGEST_FAULT_NS / fmax(cpu, 1), faults);
    return cpu;
}

double split_window(Track *track, const Window *window)
{
    unsigned count = track->pieces->len - track->split;
    Piece *pieces = count ? piece_at(track, track->split) : NULL;
    double brief = (double)(window->end - window->start);
    for (unsigned i = 0; i < count; i++)
        brief -= piece_ns(&pieces[i]);
    brief = fmax(brief, 0);
    double cpu = window->is_counted && count ? split_counted(track, window, pieces, count, brief)
                                             : brief + leave_unread(pieces, count);
    Watch *watch = track->watch;
    if (track->is_worker) {
        watch->worker_cpu_ns += cpu;
    } else if (track->is_recorded && !watch->process->replay.is_paused) {
        watch->brief_ns += brief;
        track->work_ns += brief;
    }
    track->split = track->pieces->len;
    track->read_at = window->end;
    return cpu;
}
