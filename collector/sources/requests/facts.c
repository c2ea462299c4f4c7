#include <string.h>

#include "base/text.h"
#include "sources/requests/model.h"

enum { COUNT_LIMIT = 1 << 24 };

static uint64_t key_in_tree(const Sighting *sighting, uint64_t key, unsigned local)
{
    return key && sighting->fact.flags & local ? key_of_number(key, sighting->lane->member->serial) : key;
}

static Part *find(const Tracker *tracker, uint64_t key)
{
    return g_hash_table_lookup(tracker->names, GSIZE_TO_POINTER(key));
}

static void show(Inquiry *inquiry, const Sighting *sighting)
{
    g_autofree char *id = sighting->text ? text_printable(sighting->text)
                                         : g_strdup_printf("%" G_GINT64_FORMAT, sighting->fact.number);
    if (strlen(id) > SHOWN_ID_LIMIT)
        *g_utf8_find_prev_char(id, id + SHOWN_ID_LIMIT + 1) = '\0';
    g_ref_string_release(inquiry->id);
    inquiry->id = g_ref_string_new(id);
}

static void set_route(Inquiry *inquiry, const char *text)
{
    if (text && !inquiry->route)
        inquiry->route = text_printable(text);
}

static void begin(Tracker *tracker, const Sighting *sighting, uint64_t key, uint64_t other)
{
    const Part *outer = find(tracker, other), *namesake = find(tracker, key);
    if (outer && !outer->inquiry->end) {
        if (namesake == outer)
            return;
        Part *part = inquiry_add_part(outer->inquiry);
        part->is_nested = sighting->fact.role == ROLE_BEGIN;
        part_name(part, key);
        return;
    }
    if (sighting->fact.role == ROLE_PART)
        return;
    /* Nothing could end it any more. */
    if (namesake && !namesake->inquiry->end && namesake == namesake->inquiry->parts->pdata[0] &&
        namesake->names[0] == key)
        inquiry_abandon(namesake->inquiry, sighting->time, true);
    uint64_t waited =
        MIN((uint64_t)MAX(sighting->fact.number ?: sighting->lane->waited_ns, 0), sighting->time / 2);
    sighting->lane->waited_ns = 0;
    Part *part = inquiry_begin(sighting->lane->member, sighting->time - waited);
    if (waited)
        holder_arrive(part->inquiry, sighting->lane, sighting->fact.flags & FACT_IN_LOOP, sighting->time);
    part->inquiry->is_blind = sighting->fact.flags & FACT_BLIND;
    part->inquiry->is_left_out = sighting->is_paused;
    set_route(part->inquiry, sighting->text);
    part_name(part, key);
}

/* Returns a fault, or NULL. */
static const char *add_tokens(Part *part, const Sighting *sighting, uint64_t count)
{
    Inquiry *inquiry = part->inquiry;
    uint64_t now = sighting->time;
    bool is_queued = part->state == PART_QUEUED; /* which is right if another part's prefill served for it */
    if (part->state == PART_NEW || is_queued) {
        /* Where nothing tells of an admission, all the time until the first token is its prefill. */
        engine_admit(sighting->lane, part, is_queued ? now : inquiry->start);
        part->needs_prefill = true;
        holder_update(inquiry, part->running_since, 0);
    }
    if (part->tokens && now - part->last_token > inquiry->gap) {
        inquiry->gap = now - part->last_token;
        inquiry->gap_start = part->last_token;
        inquiry->gap_after = part->tokens;
    }
    bool changes_phase = part->state == PART_RUNNING && part_phase(part) != PHASE_DECODE;
    if (changes_phase) {
        engine_note_run(part, now);
        inquiry->counted_as = inquiry->counted_as == PHASE_STEP ? PHASE_PREFILL : inquiry->counted_as;
    }
    inquiry->first_token = inquiry->first_token ?: now;
    inquiry->tokens += count;
    part->tokens += count;
    part->last_token = now;
    part->needs_prefill &= part->state != PART_RUNNING;
    if (changes_phase)
        holder_update(inquiry, now, 0);
    return is_queued && !inquiry->batch_size ? "gave a token to a request that was still queued" : NULL;
}

static void set_prompt(Part *part, Role role, uint64_t count)
{
    Inquiry *inquiry = part->inquiry;
    inquiry->prompt -= part_prompt(part);
    if (role == ROLE_PROMPT) {
        part->prompt = (part->has_prompt ? part->prompt : 0) + count;
        part->has_prompt = true;
    } else {
        part->computed = count;
        if (!part->has_cached && !part->tokens)
            inquiry->cached += part->cached = count;
        part->has_cached = true;
    }
    inquiry->prompt += part_prompt(part);
}

/* With more threads, it would have waited as long for a slot. */
static void turn_away(Part *part, const Lane *engine)
{
    Inquiry *inquiry = part->inquiry;
    part->was_turned_away = true;
    inquiry->slots = MAX(inquiry->slots, engine->most_running);
    for (unsigned i = 0; i < inquiry->account.count; i++) {
        Entry *entry = &inquiry->account.entries[i];
        if (entry->reason == REASON_POOL)
            *entry = (Entry){engine->step_place, CAUSE_QUEUE, REASON_SLOTS, entry->ms};
    }
}

static void enqueue(Part *part, Role role, const Sighting *sighting)
{
    Inquiry *inquiry = part->inquiry;
    bool is_preempted = role == ROLE_PREEMPT;
    if (role == ROLE_FULL)
        turn_away(part, sighting->lane);
    if (!is_preempted && (part->state == PART_QUEUED || part->state == PART_PREEMPTED))
        return;
    engine_release(part, is_preempted ? PART_PREEMPTED : PART_QUEUED, sighting->time);
    part->queued_at = sighting->time;
    part->needs_prefill = is_preempted;
    part->has_run &= is_preempted;
    part->computed = is_preempted ? 0 : part->computed;
    inquiry->preemptions += is_preempted;
    inquiry->has_queued = true;
}

/* Whether threads or an engine have had it for most of its time. */
static bool was_mostly_held(const Inquiry *inquiry, uint64_t now)
{
    return 2 * inquiry->phase_ns[PHASE_WAIT] < now - inquiry->start;
}

static const char *take_about(Part *part, const Sighting *sighting, uint64_t other)
{
    static const Cause waits[WAIT_KINDS] = {CAUSE_IO, CAUSE_PEER, CAUSE_QUEUE, CAUSE_LOOP, CAUSE_QUEUE};
    Inquiry *inquiry = part->inquiry;
    Role role = sighting->fact.role;
    uint64_t now = sighting->time, count = (uint64_t)CLAMP(sighting->fact.number, 0, COUNT_LIMIT);
    bool is_whole = part == inquiry->parts->pdata[0];
    switch (role) {
    case ROLE_NAME:
        part_name(part, other);
        return NULL;
    case ROLE_ROUTE:
        set_route(inquiry, sighting->text);
        return NULL;
    case ROLE_SHOW:
        show(inquiry, sighting);
        return NULL;
    case ROLE_STATUS:
        if (count < 100 || count > 999)
            return "read a status that HTTP does not have";
        inquiry->status = (int)count;
        return NULL;
    case ROLE_FAIL:
        inquiry->has_failed |= !part->is_nested;
        return NULL;
    case ROLE_CANCEL:
        inquiry->is_cancelled |= is_whole;
        return NULL;
    case ROLE_WAIT:
        inquiry->wait = count < WAIT_KINDS ? waits[count] : CAUSES;
        inquiry->awaits_engine = count == WAIT_ENGINE;
        return NULL;
    case ROLE_WORK:
        work_begin(sighting->lane, inquiry, sighting);
        return NULL;
    case ROLE_TOKEN:
        return count ? add_tokens(part, sighting, count) : NULL;
    case ROLE_END:
    case ROLE_FINISH:
        if (is_whole && role == ROLE_END && was_mostly_held(inquiry, now))
            work_hand_back(sighting->lane, now, now, inquiry->start);
        if (is_whole && role == ROLE_END)
            inquiry_end(inquiry, now);
        else
            part_finish(part, now);
        return NULL;
    case ROLE_PROMPT:
    case ROLE_CACHED:
        set_prompt(part, role, count);
        break;
    case ROLE_ADMIT:
        engine_admit(sighting->lane, part, now);
        break;
    default:
        enqueue(part, role, sighting);
    }
    holder_update(inquiry, now, 0);
    return count == COUNT_LIMIT ? "read an absurd number of tokens" : NULL;
}

static const char *take(Tracker *tracker, const Sighting *sighting)
{
    const Fact *fact = &sighting->fact;
    uint64_t key = key_in_tree(sighting, fact->id, FACT_LOCAL_ID);
    uint64_t other = key_in_tree(sighting, fact->other, FACT_LOCAL_OTHER);
    Part *part = find(tracker, key);
    switch (fact->role) {
    case ROLE_BEGIN:
    case ROLE_PART:
        begin(tracker, sighting, key, other);
        return NULL;
    case ROLE_ARRIVE:
        sighting->lane->waited_ns = fact->number;
        return NULL;
    case ROLE_STEP:
        engine_begin_step(sighting->lane, sighting);
        return NULL;
    case ROLE_STEP_END:
        engine_end_step(sighting->lane, sighting->time);
        return NULL;
    case ROLE_HELP:
        help_begin(sighting->lane, part ? part->engine : NULL, (int)fact->other, sighting->time);
        return NULL;
    case ROLE_HELP_END:
        help_end(sighting->lane, sighting->time);
        return NULL;
    case ROLE_REST:
        if (part || !key)
            work_end(sighting->lane, part ? part->inquiry : NULL, sighting->time, sighting->place);
        return NULL;
    case ROLE_MISFIT:
        fit_turn_off(tracker, sighting->probe, sighting->text ?: "");
        return NULL;
    case ROLE_UNREAD:
        return "could not read a value";
    default:
        break;
    }
    if (!part) {
        /* Its ROLE_REST will come all the same, and must not end another's work. */
        if (fact->role == ROLE_WORK)
            work_begin(sighting->lane, NULL, sighting);
        return fact->flags & FACT_IF_KNOWN || tracker->has_gaps ? NULL : "named a request that had not begun";
    }
    if (sighting->probe && sighting->probe->preset)
        g_hash_table_add(part->inquiry->book->presets, (void *)sighting->probe->preset);
    /* A Python probe tells of its step before that function's stage has opened. */
    if (fact->role == ROLE_SERVE && sighting->place && sighting->lane->step_start)
        sighting->lane->step_place = sighting->lane->step_place ?: sighting->place->top;
    if (fact->role == ROLE_SERVE)
        engine_serve(sighting->lane, part, (uint64_t)CLAMP(fact->number, 0, COUNT_LIMIT));
    else if (!part->inquiry->end || fact->role == ROLE_WORK)
        return take_about(part, sighting, other);
    return NULL;
}

void facts_take(Tracker *tracker, const Sighting *sighting)
{
    if (!fit_is_off(tracker, sighting->probe))
        fit_count(tracker, sighting->probe, take(tracker, sighting));
}
