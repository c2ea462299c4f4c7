#include "sources/causes/waits.h"

enum { OPENING_NS = MS, LONGEST_GAP_NS = 2 * BRIEF_STRETCH_NS };

void track_free(Track *track)
{
    g_hash_table_remove(track->watch->model->tracks, GUINT_TO_POINTER(track->id));
    track->watch->latest_track = NULL;
    g_array_unref(track->pieces);
    g_free(track);
}

Track *track_of(Watch *watch, int tid, uint64_t since)
{
    if (watch->latest_track && watch->latest_track->tid == tid)
        return watch->latest_track;
    Track *track = watch->latest_track = g_hash_table_lookup(watch->tracks, GINT_TO_POINTER(tid));
    if (track)
        return track;
    track = NEW(Track, watch, ++watch->model->last_id, tid, g_array_new(FALSE, FALSE, sizeof(Piece)),
                .read_at = since, .cut_at = since, .seen = PART_UNREAD);
    g_hash_table_insert(watch->tracks, GINT_TO_POINTER(tid), track);
    g_hash_table_insert(watch->model->tracks, GUINT_TO_POINTER(track->id), track);
    return track;
}

static const Frame *own_top(const Thread *thread)
{
    return thread_is_in_region(thread) ? NULL : thread->top;
}

Place *track_present_place(Watch *watch, const Thread *thread)
{
    const Frame *top = own_top(thread);
    bool is_worker = top ? top->is_worker : thread->region != NULL;
    bool is_compiling = thread->chores & CHORE_COMPILE || (top && top->is_compiling);
    PlaceKind kind = (is_worker ? PLACE_WORKER : 0) | (is_compiling ? PLACE_COMPILING : 0);
    return place_of(watch, frames_current_node(watch_frames(watch), thread), thread->after, kind);
}

static uint64_t call_of(const Thread *thread)
{
    return own_top(thread) ? thread->top->call : 0;
}

static bool is_opening(const Thread *thread)
{
    const Frame *top = own_top(thread);
    return top && thread->now < (top->below ?: top)->start + OPENING_NS;
}

static Piece *last_piece(const Track *track)
{
    return track->pieces->len ? piece_at(track, track->pieces->len - 1) : NULL;
}

Piece *track_cut(Track *track, const Thread *thread, uint64_t end)
{
    Watch *watch = track->watch;
    const Piece *before = last_piece(track);
    Piece piece = {
        track_present_place(watch, thread),
        thread->now,
        MAX(thread->now, track->cut_at),
        MAX(end, track->cut_at),
        call_of(thread),
        .tid = thread->tid,
        .seen = before && before->began == thread->now && !before->is_last ? before->seen : PART_UNREAD,
        .is_opening = is_opening(thread),
        .is_collecting = thread->chores & CHORE_GC,
        .is_judged = thread->has_recorded && !watch->process->replay.is_paused,
    };
    track->cut_at = piece.end;
    watch->is_waiting_to_settle = true;
    g_array_append_val(track->pieces, piece);
    return last_piece(track);
}

static bool works_alone(const Track *track)
{
    return track->watch->model->awake <= !part_is_sleep(track->seen);
}

/* Whether the stretch that ends is just like a whole one before it, and follows on it. */
static bool repeats(Watch *watch, const Piece *before, const Thread *thread)
{
    return before->call && before->call == call_of(thread) && before->began == before->start &&
           thread->now - before->end < LONGEST_GAP_NS && !thread->chores && !before->is_collecting &&
           before->is_opening == is_opening(thread) && before->place == track_present_place(watch, thread);
}

/* Most pieces would be a model's operators, one after another. A run of them that only computes is one piece.
 * That hides their ends, by which waits.c finds a waker. So a run is no longer than a waker may be late, and
 * there is none while another thread is awake, which may be spinning. */
static bool join_run(Track *track, const Thread *thread, uint64_t until)
{
    Piece *run = track->split < track->pieces->len ? last_piece(track) : NULL;
    if (!run || !run->place->is_awake || until > run->began + WAKER_LATE_NS || !works_alone(track) ||
        !repeats(track->watch, run, thread) || piece_stall_ns(run) > 0 ||
        piece_stall_ns(&(Piece){run->place, thread->now, thread->now, .end = until}) > 0)
        return false;
    run->gaps_ns += (float)(thread->now - run->end);
    run->joined++;
    track->cut_at = run->end = until;
    return true;
}

void tracks_note_stretch(void *data, const Thread *thread, uint64_t until)
{
    Watch *watch = data;
    Track *track = track_of(watch, thread->tid, thread->now ?: until);
    if (!thread->now || join_run(track, thread, until))
        return;
    Piece *piece = track_cut(track, thread, until);
    piece->is_last = true;
    watch->has_stalled |=
        piece_ns(piece) >= LONG_STRETCH_NS && thread->top && piece_stall_ns(piece) >= LONG_STRETCH_NS;
}

void tracks_note_await(void *data, const Thread *thread, const Frame *frame)
{
    Watch *watch = data;
    if (thread->now < frame->parked_at + BRIEF_STRETCH_NS || !node_is_reported(frame->node))
        return;
    Piece piece = {place_of(watch, frame->node, frame->after, PLACE_AWAIT),
                   frame->parked_at,
                   frame->parked_at,
                   thread->now,
                   frame->call,
                   .tid = thread->tid,
                   .seen = PART_UNREAD,
                   .is_for_peer = frame->await == AWAIT_PEER,
                   .is_last = true};
    piece.parts.ns[frame->await == AWAIT_TASKS ? PART_TASKS : PART_SOCKET] = (float)piece_ns(&piece);
    if (frame->released_at > frame->parked_at && frame->released_at < thread->now) {
        piece.ready_ns = (float)(thread->now - frame->released_at);
        piece.is_released_by_stage = frame->is_released_by_stage;
    }
    g_array_append_val(watch->awaits, piece);
    watch->is_waiting_to_settle = true;
}
