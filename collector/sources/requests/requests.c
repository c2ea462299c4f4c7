/* Requests: gathers the facts of all processes as their rings are drained, and takes them in order. */
#include <string.h>

#include "process/snapshot.h"
#include "sources/requests/model.h"

enum {
    PLACE_LIMIT = 10000,
    EXPLAINED_NS = 500000000, /* by then, the GPU's work has been told */
    SWEEP_NS = 1000000000,
    LOOK_BACK_SWEEPS = 10, /* a task may turn out to have waited so long for its loop */
    SUSPENDING_NS = 1000000,
    PERIODIC_REQUESTS = 20, /* of each kind; all would take 0.8% of a core to write every five seconds */
};

static const Place *place_of(Member *member, const Node *node)
{
    if (!node || !node_is_reported(node))
        return NULL;
    const Place *known = g_hash_table_lookup(member->places, node);
    if (known)
        return known;
    GHashTable *places = member->tracker->places;
    g_autofree char *path = node_path(node);
    const Place *parent = place_of(member, node->parent);
    if (!(known = g_hash_table_lookup(places, path)) && g_hash_table_size(places) < PLACE_LIMIT) {
        Place *place = g_malloc(sizeof *place + strlen(path) + 1);
        place->top = parent ? parent->top : place;
        g_hash_table_insert(places, memcpy(place->path, path, strlen(path) + 1), place);
        known = place;
    }
    g_hash_table_insert(member->places, (void *)node, (void *)(known ?: parent));
    return known ?: parent;
}

static void forget_nodes(void *member)
{
    if (((Member *)member)->places)
        g_hash_table_remove_all(((Member *)member)->places);
}

static void free_lane(void *data)
{
    Lane *lane = data;
    uint64_t now = lane->member->tracker->now;
    while (lane->works->len)
        work_end(lane, NULL, now, NULL);
    engine_clear(lane, now);
    claims_settle(lane, UINT64_MAX);
    g_ptr_array_unref(lane->works);
    g_array_unref(lane->runs);
    g_array_unref(lane->stretches);
    g_clear_pointer(&lane->spells, g_array_unref);
    lane->member->latest_lane = NULL;
    g_free(lane);
}

static Lane *find_lane(Member *member, int tid)
{
    if (member->lanes && !(member->latest_lane && member->latest_lane->tid == tid))
        member->latest_lane = g_hash_table_lookup(member->lanes, GINT_TO_POINTER(tid));
    return member->latest_lane;
}

static Lane *lane_of(Member *member, int tid)
{
    if (!member->book) {
        member->book = book_new(member->pid, member->process->replay.warmup);
        member->lanes = g_hash_table_new_full(NULL, NULL, NULL, free_lane);
        member->places = g_hash_table_new(NULL, NULL);
        member->process->replay.frames.wants_gpu_work = true;
    }
    Lane *lane = find_lane(member, tid);
    if (!lane) {
        lane = NEW(Lane, member, tid, .stretches = claims_new_log(), .works = g_ptr_array_new(),
                   .runs = array_owning(sizeof(Run), run_clear));
        g_hash_table_insert(member->lanes, GINT_TO_POINTER(tid), lane);
    }
    return lane;
}

/* A task's stages are suspended from the inside out, just before it rests. */
static const Node *awaiting_node(const Frames *frames, const Thread *thread, uint64_t worked_at)
{
    const Node *node = NULL;
    for (const GList *item = frames->parked_by_age.tail; item; item = item->prev) {
        const Frame *frame = item->data;
        if (frame->parked_at < MAX(worked_at, thread->now - MIN(SUSPENDING_NS, thread->now)) ||
            (node && frame->node->parent != node))
            break;
        node = frame->node;
    }
    return node;
}

static void add_sighting(Member *member, const Thread *thread, Lane *lane, Fact fact)
{
    const Process *process = member->process;
    const Selection *selection = process->setup->selection;
    bool has_probe = selection && fact.probe && fact.probe <= selection->probes->len;
    Sighting sighting = {fact, thread->now, lane,
                         .probe = has_probe ? selection->probes->pdata[fact.probe - 1] : NULL,
                         .is_paused = process->replay.is_paused};
    if (fact.text_length && fact.text_length <= lane->text_length)
        sighting.text =
            g_strndup(lane->text + lane->text_length - (fact.text_length + 7UL) / 8 * 8, fact.text_length);
    lane->text_length = 0;
    if (fact.role == ROLE_WORK || fact.role == ROLE_STEP ||
        (fact.role == ROLE_SERVE && !fact.other && !lane->step_place))
        sighting.place = place_of(member, thread->top ? thread->top->node : NULL);
    else if (fact.role == ROLE_REST)
        sighting.place = place_of(member, awaiting_node(&process->replay.frames, thread, lane->worked_at));
    lane->worked_at = fact.role == ROLE_WORK ? thread->now : lane->worked_at;
    if ((fact.role == ROLE_SERVE || fact.role == ROLE_STEP_END) && fact.other &&
        !(fact.flags & FACT_LOCAL_OTHER))
        sighting.lane = find_lane(member, (int)fact.other) ?: lane;
    sighting.lane->latest = MAX(sighting.lane->latest, thread->now);
    g_array_append_val(member->tracker->pending, sighting);
}

static bool take_record(void *data, Thread *thread, unsigned type, const uint64_t *words, unsigned count)
{
    Fact fact;
    memcpy(&fact, words, sizeof fact);
    if (type != RECORD_FACT_TEXT && (type != RECORD_FACT || !fact.role || fact.role >= ROLES))
        return false;
    Lane *lane = lane_of(data, thread->tid);
    lane->latest = MAX(lane->latest, thread->now);
    if (type == RECORD_FACT) {
        add_sighting(data, thread, lane, fact);
        return true;
    }
    /* Text may be left over from a fact that found no room. */
    unsigned size = count * (unsigned)sizeof *words,
             excess = MAX(lane->text_length + size, FACT_TEXT_LIMIT) - FACT_TEXT_LIMIT;
    memmove(lane->text, lane->text + excess, lane->text_length -= excess);
    memcpy(lane->text + lane->text_length, words, size);
    lane->text_length += size;
    return true;
}

static void take_gpu_work(void *member, int tid, uint64_t start, uint64_t end)
{
    Lane *lane = find_lane(member, tid);
    if (lane)
        device_add_work(lane, start, end);
}

static void take_stretch(void *data, const ExplainedStretch *stretch)
{
    Member *member = data;
    Lane *lane = find_lane(member, stretch->tid);
    if (lane && !stretch->is_await)
        claims_add_stretch(lane, place_of(member, stretch->node), stretch);
}

DEFINE_ORDER(by_time, Sighting, COMPARE(a->time, b->time))

/* Every process has been drained until then. Claims that end by `explained` wait only for their causes. */
static void advance(Tracker *tracker, uint64_t until, uint64_t explained)
{
    GArray *pending = tracker->pending;
    g_array_sort(pending, by_time); /* it is stable */
    unsigned taken = 0;
    FOR_EACH_POINTER (const Member, member, tracker->members)
        tracker->has_gaps |= member->process && member->process->block->losses[LOSS_FACTS];
    for (; taken < pending->len && g_array_index(pending, Sighting, taken).time <= until; taken++) {
        Sighting *sighting = &g_array_index(pending, Sighting, taken);
        tracker->now = sighting->time = MAX(tracker->now, sighting->time);
        facts_take(tracker, sighting);
    }
    if (taken)
        g_array_remove_range(pending, 0, taken);
    FOR_EACH_POINTER (const Member, member, tracker->members) {
        if (!member->book)
            continue;
        uint64_t told = member->process ? member->process->replay.frames.explained_until : UINT64_MAX;
        FOR_EACH_VALUE (Lane, lane, member->lanes)
            claims_settle(lane, MIN(explained, told));
    }
}

static void free_member(void *data)
{
    Member *member = data;
    if (member->book) {
        while (member->book->open.head)
            inquiry_abandon(member->book->open.head->data, member->tracker->now, false);
        g_hash_table_unref(member->lanes);
        g_hash_table_unref(member->places);
        book_reset(member->book, UINT64_MAX);
        book_release(member->book);
    }
    g_free(member);
}

static gboolean is_spent(G_GNUC_UNUSED void *tid, void *data, void *until)
{
    Lane *lane = data;
    const Process *process = lane->member->process;
    uint64_t now = *(uint64_t *)until;
    claims_forget(lane, now - MIN(now, (uint64_t)LOOK_BACK_SWEEPS * SWEEP_NS));
    return lane->latest + EXPLAINED_NS < now && !(process && lane->claims.length) &&
           !(process && lane->running.length) &&
           !(process && g_hash_table_contains(process->replay.frames.threads, GINT_TO_POINTER(lane->tid)));
}

/* Lets go of threads and processes that have ended. */
static void sweep(Tracker *tracker, uint64_t until)
{
    tracker->sweep_due = until + SWEEP_NS;
    for (unsigned i = tracker->members->len; i-- > 0;) {
        Member *member = tracker->members->pdata[i];
        if (member->book)
            g_hash_table_foreach_remove(member->lanes, is_spent, &until);
        if (!member->process && !g_hash_table_size(member->lanes))
            g_ptr_array_remove_index_fast(tracker->members, i);
    }
}

/* When a process's turn comes again, all the others have been drained since its last. */
static uint64_t tick(Attachment *self, const Clock *clock)
{
    Member *member = self->state;
    Tracker *tracker = member->tracker;
    if (member->round == tracker->round) {
        uint64_t until = tracker->members->len == 1 ? clock->ns : tracker->round_start;
        advance(tracker, until, until - MIN(until, EXPLAINED_NS));
        if (until >= tracker->sweep_due)
            sweep(tracker, until);
        tracker->round++;
        tracker->round_start = clock->ns;
    }
    member->round = tracker->round;
    return UINT64_MAX;
}

static void catch_up_with_all(Member *member, const Clock *clock)
{
    FOR_EACH_POINTER (const Member, other, member->tracker->members)
        if (other != member && other->process && other->process->proc.pid && !other->process->is_gone)
            process_drain(other->process, clock);
    FOR_EACH_POINTER (const Member, other, member->tracker->members)
        if (other != member && other->process && other->book)
            process_flush(other->process, clock);
    advance(member->tracker, clock->ns, clock->ns);
}

static void *take_snapshot(Attachment *self, Snapshot *snapshot)
{
    Member *member = self->state;
    if (!member->book)
        return NULL;
    catch_up_with_all(member, snapshot->clock);
    for (const GList *item = snapshot->ends_timeline ? member->book->open.head : NULL; item;
         item = item->next)
        journey_tell(item->data, "open", MAX(snapshot->clock->ns, member->tracker->now));
    const Process *process = member->process;
    uint64_t origin = process->started - MIN((uint64_t)(process->start_ms * 1e6), process->started);
    unsigned most = snapshot->kind == SNAPSHOT_PERIODIC ? PERIODIC_REQUESTS : RECENT_LIMIT;
    cJSON *section = book_describe(member->book, origin, snapshot->clock->ns,
                                   snapshot->kind == SNAPSHOT_FIGURES ? 0 : most);
    if (section)
        report_set_section(snapshot->report, "requests", section);
    unsigned notes = snapshot->report->notes->len;
    fit_add_notes(member->tracker, snapshot->report);
    snapshot->is_wanted |= section || snapshot->report->notes->len > notes;
    if (member->book->evicted)
        report_add_limit(
            snapshot->report, "open_requests",
            "More than 16,384 requests or parts of them were open at once, or 4,096 parts of one; "
            "the oldest were no longer followed, and count as open.",
            member->book->evicted);
    return NULL;
}

static void reset(Attachment *self)
{
    Member *member = self->state;
    if (!member->book)
        return;
    advance(member->tracker, member->process->replay.frames.now, 0);
    book_reset(member->book, member->tracker->now);
}

static uint64_t news(const Attachment *self)
{
    const Member *member = self->state;
    return member->book != NULL;
}

static bool attach(Attachment *self, G_GNUC_UNUSED const void *prepared)
{
    Process *process = self->process;
    Tracker *tracker = self->shared;
    Member *member = self->state = NEW(Member, tracker, process, process->pid, .serial = process->serial);
    g_ptr_array_add(tracker->members, member);
    frames_observe(&process->replay.frames, (Observer){member, .record = take_record, .stretch = take_stretch,
                                                       .gpu_work = take_gpu_work, .prune = forget_nodes});
    return true;
}

static void detach(Attachment *self)
{
    Member *member = self->state;
    frames_unobserve(&self->process->replay.frames, member);
    member->process = NULL;
    if (!member->book)
        g_ptr_array_remove_fast(member->tracker->members, member);
}

static void clear_sighting(void *sighting)
{
    g_free(((Sighting *)sighting)->text);
}

static void *open_tracker(Planner *planner)
{
    return NEW(Tracker, planner, g_ptr_array_new_with_free_func(free_member),
               array_owning(sizeof(Sighting), clear_sighting), g_hash_table_new(NULL, NULL),
               g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
               g_hash_table_new_full(NULL, NULL, NULL, g_free),
               g_hash_table_new_full(NULL, NULL, NULL, g_free), .round = 1);
}

static void close_tracker(void *data)
{
    Tracker *tracker = data;
    g_array_unref(tracker->pending);
    g_ptr_array_unref(tracker->members);
    g_hash_table_unref(tracker->names);
    g_hash_table_unref(tracker->places);
    g_hash_table_unref(tracker->trials);
    g_hash_table_unref(tracker->off);
    g_free(tracker);
}

const Feature requests_feature = {.is_replayed = true,
                                  .open = open_tracker,
                                  .close = close_tracker,
                                  .attach = attach,
                                  .detach = detach,
                                  .tick = tick,
                                  .reset = reset,
                                  .news = news,
                                  .snapshot = take_snapshot};
