#include "replay/frames.h"

void frames_init(Frames *frames, const Store *store)
{
    *frames = (Frames){.threads = g_hash_table_new(NULL, NULL),
                       .parked = g_hash_table_new(NULL, NULL),
                       .observers = g_array_new(FALSE, FALSE, sizeof(Observer)),
                       .explained_until = UINT64_MAX,
                       .shortest_observed = BRIEF_STRETCH_NS};
    tree_init(&frames->tree, store);
}

void frames_observe(Frames *frames, Observer observer)
{
    g_array_append_val(frames->observers, observer);
    if (observer.left)
        frames->shortest_observed = MIN(frames->shortest_observed, observer.shortest_ns);
}

void frames_unobserve(Frames *frames, const void *data)
{
    g_autoptr(GArray) all = frames->observers;
    frames->observers = g_array_new(FALSE, FALSE, sizeof(Observer));
    frames->shortest_observed = BRIEF_STRETCH_NS;
    FOR_EACH (const Observer, observer, all)
        if (observer->data != data)
            frames_observe(frames, *observer);
}

void frames_tell(const Frames *frames, const Span *span)
{
    EACH_OBSERVER (frames, observer, span)
        observer->span(observer->data, span);
}

static inline void tell_left(const Frames *frames, const Thread *thread, const Frame *frame, bool has_ended)
{
    uint64_t ns = thread->now - MIN(frame->start, thread->now);
    if (G_LIKELY(ns < frames->shortest_observed))
        return;
    EACH_OBSERVER (frames, observer, left)
        if (ns >= observer->shortest_ns)
            observer->left(observer->data, thread, frame, has_ended);
}

Thread *frames_thread(Frames *frames, int tid)
{
    Thread *thread = g_hash_table_lookup(frames->threads, GINT_TO_POINTER(tid));
    if (!thread) {
        thread = NEW(Thread, .tid = tid);
        g_hash_table_insert(frames->threads, GINT_TO_POINTER(tid), thread);
    }
    return thread;
}

/* Whether its time counts: a recursive call's is within another's, and a worker's is kept apart. */
static bool is_timed(const Frame *frame)
{
    return !frame->is_recursive && !frame->is_worker;
}

static void take_bearings(Frame *frame)
{
    Frame *below = frame->below;
    frame->distinct = below && below->is_recursive ? below->distinct : below;
    frame->is_compiling = frame->node->is_compile || (below && below->is_compiling);
    if (frame->is_marked)
        frame->bound = below ? below->bound : UINT64_MAX;
}

static void step_in(Frames *frames, Frame *frame)
{
    if (is_timed(frame) && frame->node->inside++ == 0)
        frame->node->inside_since = frames->now;
}

static void step_out(Frames *frames, Frame *frame)
{
    if (is_timed(frame) && --frame->node->inside == 0)
        frame->node->figures.elapsed += frames->now - frame->node->inside_since;
}

static inline void push(Thread *thread, Frame *frame)
{
    frame->running_since = thread->now;
    frame->below = thread->top;
    frame->above = NULL;
    if (frame->below)
        frame->below->above = frame;
    thread->top = frame;
    thread->after = 0;
    thread->awaiter = NULL;
    take_bearings(frame);
}

static inline void pull(Thread *thread, Frame *frame)
{
    if (frame->below)
        frame->below->above = frame->above;
    if (frame == thread->top) {
        thread->top = frame->below;
        return;
    }
    frame->above->below = frame->below;
    for (Frame *above = frame->above; above; above = above->above)
        take_bearings(above);
}

static Frame *find_open(const Frame *frame, const Node *node)
{
    Frame *open = frame->distinct;
    while (open && open->node != node)
        open = open->distinct;
    return open;
}

Frame *frames_open(Frames *frames, Thread *thread, Node *node, uint64_t word, bool is_marked, bool is_worker,
                   bool folds)
{
    Frame *frame = frames->spare ? frames->spare : g_new0(Frame, 1);
    frames->spare = frame->below;
    frames->open_count++;
    frame->node = node;
    frame->word = word;
    frame->bound = word & KEY_MASK;
    frame->start = thread->now;
    frame->self = frame->suspended = frame->metering = 0;
    frame->is_marked = is_marked;
    frame->is_worker = is_worker;
    frame->has_failed = frame->is_described = false;
    frame->has_folded = folds || (thread->top && thread->top->has_folded);
    push(thread, frame);
    frame->is_recursive = frame->has_folded && find_open(frame, node);
    step_in(frames, frame);
    if (node->level == 1 && is_timed(frame))
        breakdown_begin(&frame->breakdown, &frames->tree, node, frames->now,
                        frames->threads_recorded > 1 || !node->figures.calls);
    frame->call = node->level == 1 && is_timed(frame) ? frame->breakdown.id
                  : frame->below                      ? frame->below->call
                                                      : 0;
    return frame;
}

static void recycle(Frames *frames, Frame *frame)
{
    frame->below = frames->spare;
    frames->spare = frame;
    frames->open_count--;
}

static inline void add_duration(Figures *figures, uint64_t ns)
{
    if (!figures->durations.count)
        figures->first = ns;
    figures->total += ns;
    histogram_add(&figures->durations, ns);
}

static void count_time(Frames *frames, Thread *thread, Frame *frame, uint64_t ns)
{
    Node *node = frame->node;
    add_duration(&node->figures, ns);
    node->figures.suspended += MIN(frame->suspended, ns);
    node->figures.metering += MIN(frame->metering, ns);
    if (node->level == 1) {
        FinishedCall call = {
            frame->start, ns, frame->self, MIN(frame->suspended, ns), MIN(frame->metering, ns), thread->tid};
        breakdown_end(&frame->breakdown, &frames->tree, node, &call, frames->now);
    } else if (node->level == 2) {
        Frame *request = find_open(frame, node->parent);
        if (request && is_timed(request))
            breakdown_add_child(&request->breakdown, node, ns);
    }
}

void frames_close(Frames *frames, Thread *thread, Frame *frame)
{
    Figures *figures = &frame->node->figures;
    uint64_t ns = thread->now - MIN(frame->start, thread->now);
    step_out(frames, frame);
    tell_left(frames, thread, frame, true);
    if (!node_is_reported(frame->node)) {
        if (frame->below && frame->node->index == NODE_OVERFLOW)
            frame->below->self += frame->self;
    } else if (frame->is_worker) {
        figures->worker_calls++;
        figures->worker += frame->is_recursive ? 0 : ns;
    } else {
        figures->calls++;
        figures->errors += frame->has_failed;
        figures->recursive_calls += frame->is_recursive;
        figures->self += frame->self;
        if (!frame->is_recursive)
            count_time(frames, thread, frame, ns);
    }
    thread->after = frame->node->ordinal + 1;
    thread->left_at = thread->now;
    pull(thread, frame);
    recycle(frames, frame);
}

void frames_pass_leaf(Frames *frames, Thread *thread, Node *node, uint64_t start, uint64_t end)
{
    uint64_t ns = end - start;
    frames->now = thread->now = thread->left_at = end;
    thread->after = node->ordinal + 1;
    node->figures.calls++;
    node->figures.self += ns;
    node->figures.elapsed += node->inside ? 0 : ns;
    add_duration(&node->figures, ns);
    if (node->level == 1)
        slowest_add_leaf(node, &(FinishedCall){start, ns, ns, .thread = thread->tid});
    else if (node->level == 2)
        breakdown_add_child(&thread->top->breakdown, node, ns);
}

Frame *frames_find_parked(const Frames *frames, uint64_t word)
{
    return g_hash_table_lookup(frames->parked, GSIZE_TO_POINTER(word));
}

static void add_parked(Frames *frames, const Thread *thread, Frame *frame)
{
    step_out(frames, frame);
    tell_left(frames, thread, frame, false);
    frame->parked_at = thread->now;
    frame->await = AWAIT_NONE;
    frame->newer = NULL;
    frame->older = frames_find_parked(frames, frame->word);
    if (frame->older)
        frame->older->newer = frame;
    g_hash_table_insert(frames->parked, GSIZE_TO_POINTER(frame->word), frame);
    frame->by_age = (GList){.data = frame};
    g_queue_push_tail_link(&frames->parked_by_age, &frame->by_age);
}

static void remove_parked(Frames *frames, Frame *frame)
{
    if (frame->older)
        frame->older->newer = frame->newer;
    if (frame->newer)
        frame->newer->older = frame->older;
    else if (frame->older)
        g_hash_table_insert(frames->parked, GSIZE_TO_POINTER(frame->word), frame->older);
    else
        g_hash_table_remove(frames->parked, GSIZE_TO_POINTER(frame->word));
    g_queue_unlink(&frames->parked_by_age, &frame->by_age);
    if (frame->above)
        frame->above->below = NULL;
    if (frame->below)
        frame->below->above = NULL;
}

static uint64_t time_until(const Frame *frame, uint64_t end)
{
    return is_timed(frame) ? end - MIN(frame->start, end) : 0;
}

void frames_abandon(Frames *frames, Frame *frame)
{
    remove_parked(frames, frame);
    frame->node->figures.unfinished++;
    frame->node->figures.self += frame->is_worker ? 0 : frame->self;
    frame->node->figures.unfinished_time += time_until(frame, frame->parked_at);
    breakdown_discard(&frame->breakdown);
    recycle(frames, frame);
}

void frames_give_up(Frames *frames, Thread *thread)
{
    Frame *frame = thread->top;
    pull(thread, frame);
    frame->below = NULL;
    add_parked(frames, thread, frame);
    frames_abandon(frames, frame);
}

static void limit_parked(Frames *frames)
{
    for (; frames->parked_by_age.length > PARKED_LIMIT; frames->forgotten++)
        frames_abandon(frames, frames->parked_by_age.head->data);
}

void frames_park_one(Frames *frames, Thread *thread, Frame *frame)
{
    pull(thread, frame);
    frame->above = frame->below = NULL;
    add_parked(frames, thread, frame);
    limit_parked(frames);
}

void frames_await(Frames *frames, Thread *thread, Frame *frame, Await await)
{
    bool is_passed_on = thread->awaiter == frame;
    frame->after = thread->after;
    thread->awaiter = frame->below;
    frames_park_one(frames, thread, frame);
    frame->released_at = 0;
    frame->await = is_passed_on ? AWAIT_INNER : await;
}

void frames_park_down_to(Frames *frames, Thread *thread, Frame *frame)
{
    thread->top = frame->below;
    if (thread->top)
        thread->top->above = NULL;
    frame->below = NULL;
    for (; frame; frame = frame->above)
        add_parked(frames, thread, frame);
    limit_parked(frames);
}

void frames_resume(Frames *frames, Thread *thread, Frame *frame)
{
    Frame *next = frame;
    while (next->below)
        next = next->below;
    for (Frame *resumed = NULL; resumed != frame;) {
        resumed = next;
        next = resumed->above;
        remove_parked(frames, resumed);
        if (resumed->await >= AWAIT_OWN) {
            EACH_OBSERVER (frames, observer, awaited)
                observer->awaited(observer->data, thread, resumed);
        }
        resumed->suspended += thread->now - MIN(resumed->parked_at, thread->now);
        push(thread, resumed);
        step_in(frames, resumed);
    }
}

void frames_end_thread(Frames *frames, Thread *thread)
{
    Frame *bottom = thread->top;
    while (bottom && bottom->below)
        bottom = bottom->below;
    if (bottom)
        frames_park_down_to(frames, thread, bottom);
    g_hash_table_remove(frames->threads, GINT_TO_POINTER(thread->tid));
    g_free(thread);
}

void frames_clear(Frames *frames)
{
    g_autoptr(GList) threads = g_hash_table_get_values(frames->threads);
    for (GList *item = threads; item; item = item->next)
        frames_end_thread(frames, item->data);
    while (frames->parked_by_age.head)
        frames_abandon(frames, frames->parked_by_age.head->data);
    for (Frame *frame; (frame = frames->spare); g_free(frame)) {
        frames->spare = frame->below;
        breakdown_clear(&frame->breakdown);
    }
    g_array_unref(frames->observers);
    g_hash_table_unref(frames->threads);
    g_hash_table_unref(frames->parked);
    tree_clear(&frames->tree);
}

static void restart(Frame *frame, uint64_t now)
{
    frame->start = frame->parked_at = now;
    frame->self = frame->suspended = frame->metering = 0;
    breakdown_discard(&frame->breakdown);
}

void frames_reset(Frames *frames)
{
    tree_reset(&frames->tree, frames->now);
    frames->threads_recorded = frames->forgotten = 0;
    frames->first_call_at = frames->open_count ? frames->now : 0;
    FOR_EACH_VALUE (Thread, thread, frames->threads) {
        thread->now = frames->now;
        thread->has_recorded = thread->top != NULL;
        frames->threads_recorded += thread->has_recorded;
        for (Frame *frame = thread->top; frame; frame = frame->below)
            restart(frame, frames->now);
    }
    for (GList *item = frames->parked_by_age.head; item; item = item->next)
        restart(item->data, frames->now);
}

/* `sign` is 1 to add, or -1 to take away again. */
static void count_unfinished(Frames *frames, uint64_t now, uint64_t sign)
{
    FOR_EACH_VALUE (Thread, thread, frames->threads) {
        for (const Frame *frame = thread->top; frame; frame = frame->below) {
            frame->node->figures.unfinished += sign;
            frame->node->figures.unfinished_time += sign * time_until(frame, now);
            uint64_t self = frame->self + (frame == thread->top ? now - thread->now : 0);
            frame->node->figures.self += frame->is_worker ? 0 : sign * self;
        }
    }
    for (GList *item = frames->parked_by_age.head; item; item = item->next) {
        const Frame *frame = item->data;
        frame->node->figures.unfinished += sign;
        frame->node->figures.unfinished_time +=
            sign * time_until(frame, frame->await ? now : frame->parked_at);
        frame->node->figures.self += frame->is_worker ? 0 : sign * frame->self;
    }
}

void frames_fill_report(Frames *frames, Report *report, uint64_t now)
{
    now = MAX(now, frames->now);
    count_unfinished(frames, now, 1);
    tree_fill_report(&frames->tree, report, now);
    count_unfinished(frames, now, (uint64_t)-1);
    report->threads = MAX(frames->threads_recorded, 1);
}
