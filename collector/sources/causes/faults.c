/* The kernel counts page faults by thread. Windows hold their places in ever different proportions, so each
 * place's own rate can be learned: by a Kalman filter that leaves out the covariances. */
#include <math.h>

#include "sources/causes/state.h"

enum { WINDOWS_AFTER_FAULTS = 16 };
#define DRIFT 1e-4      /* what a rate's variance grows by in a window */
#define BURSTINESS 0.2  /* a window's deviation, as a share of its faults */
#define LEAST_RATE 1e-3 /* so that faults that nobody expected have a place */

static double running_ns(const Piece *piece)
{
    return piece->parts.ns[PART_CPU];
}

static void learn(const Piece *pieces, unsigned count, double share)
{
    double ns = 0, expected = 0, variance = 0;
    for (const Piece *piece = pieces; piece < pieces + count; piece++)
        piece->place->faults.window_ns += running_ns(piece);
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        const FaultRate *its = &piece->place->faults;
        ns += running_ns(piece);
        expected += its->rate * running_ns(piece);
        variance += (1 - its->certainty) * its->window_ns * running_ns(piece);
    }
    variance += pow(BURSTINESS * fmax(expected, share * ns) + BRIEF_STRETCH_NS, 2);
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        FaultRate *its = &piece->place->faults;
        double doubt = 1 - its->certainty, gain = doubt * its->window_ns / variance;
        its->rate += gain * (share * ns - expected);
        its->certainty = fmax(1 - doubt * (1 - gain * its->window_ns) - DRIFT, 0);
        its->window_ns = 0;
    }
}

/* A rate counts only as far as it stands out from its error. */
static double appetite(const Piece *piece)
{
    const FaultRate *its = &piece->place->faults;
    return running_ns(piece) * fmax(its->rate - sqrt(1 - its->certainty), fmax(its->rate / 10, LEAST_RATE));
}

static double stalled_ns(const Piece *piece)
{
    return fmax(running_ns(piece) - (piece_ns(piece) - piece_stall_ns(piece)), 0);
}

static void move_to_faults(Piece *piece, double ns)
{
    float moved = fminf((float)ns, piece->parts.ns[PART_CPU]);
    piece->parts.ns[PART_FAULTS] += moved;
    piece->parts.ns[PART_CPU] -= moved;
}

/* What the rates do not lead to expect goes first to the stretches that have stalled. What a piece has no
 * room for is dropped: those faults were cheaper than they were taken to be. */
void faults_share_out(Track *track, Piece *pieces, unsigned count, double counted, double timed)
{
    track->fault_windows = timed > 0 ? WINDOWS_AFTER_FAULTS : track->fault_windows - 1;
    double ns = 0, expected = 0, stalls = 0, all = 0;
    for (const Piece *piece = pieces; timed > 0 && piece < pieces + count; piece++) {
        ns += timed * running_ns(piece);
        expected +=
            fmax(piece->place->faults.rate, 0) * timed / counted * (running_ns(piece) - stalled_ns(piece));
        stalls += stalled_ns(piece);
    }
    learn(pieces, count, counted);
    double surplus = CLAMP(ns - expected, 0, stalls);
    for (Piece *piece = pieces; ns > 0 && piece < pieces + count; piece++) {
        move_to_faults(piece, surplus * share_of(stalled_ns(piece), stalls));
        all += appetite(piece);
    }
    for (Piece *piece = pieces; ns > 0 && piece < pieces + count; piece++)
        move_to_faults(piece, (ns - surplus) * share_of(appetite(piece), all));
}
