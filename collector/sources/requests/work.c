#include "sources/requests/model.h"

enum { NESTING_LIMIT = 64 };

static Inquiry *innermost(const Lane *lane)
{
    return lane->works->len ? lane->works->pdata[lane->works->len - 1] : NULL;
}

static void remove_work(Lane *lane, unsigned index)
{
    Inquiry *inquiry = g_ptr_array_remove_index(lane->works, index);
    if (inquiry)
        inquiry_release(inquiry);
}

static void pause_innermost(Lane *lane, uint64_t now)
{
    Inquiry *inquiry = innermost(lane);
    if (!inquiry)
        return;
    behind_log(lane, run_of(inquiry, PHASE_WORK, lane->work_since, now));
    inquiry->workers = g_slist_remove(inquiry->workers, lane);
    holder_update(inquiry, now, 0);
    inquiry->last_tid = lane->tid;
    inquiry->away_ms = lane->is_loop ? 0 : inquiry->away_ms;
}

void work_hand_back(const Lane *lane, uint64_t now, uint64_t away_until, uint64_t began)
{
    if (!lane->is_loop || !lane->member->process)
        return;
    EACH_OBSERVER (&lane->member->process->replay.frames, observer, handed_back)
        observer->handed_back(observer->data, lane->tid, now, away_until, began);
}

static void resume_innermost(Lane *lane, uint64_t now, uint64_t ready_ns, const Place *place)
{
    Inquiry *inquiry = innermost(lane);
    if (!inquiry)
        return;
    lane->work_since = now;
    inquiry->workers = g_slist_prepend(inquiry->workers, lane);
    bool was_held = inquiry->holder != HELD_BY_WAIT;
    holder_update(inquiry, now, ready_ns);
    uint64_t away_until = was_held || inquiry->away_ms > 0 ? now : inquiry->left_engine_at;
    if (away_until)
        work_hand_back(lane, now, away_until, 0);
    inquiry->place = place ?: inquiry->place ? inquiry->place->top : NULL;
}

void work_begin(Lane *lane, Inquiry *inquiry, const Sighting *sighting)
{
    pause_innermost(lane, sighting->time);
    lane->is_loop = sighting->fact.flags & FACT_IN_LOOP;
    if (lane->works->len == NESTING_LIMIT)
        remove_work(lane, 0);
    g_ptr_array_add(lane->works, inquiry ? g_rc_box_acquire(inquiry) : NULL);
    resume_innermost(lane, sighting->time, (uint64_t)MAX(sighting->fact.number, 0), sighting->place);
}

void work_end(Lane *lane, const Inquiry *inquiry, uint64_t now, const Place *awaits)
{
    unsigned count = lane->works->len;
    while (count && inquiry && lane->works->pdata[count - 1] != inquiry)
        count--;
    if (!count)
        return;
    bool is_innermost = count == lane->works->len;
    if (is_innermost) {
        pause_innermost(lane, now);
        if (awaits && innermost(lane) && !innermost(lane)->workers)
            innermost(lane)->place = awaits;
    }
    remove_work(lane, count - 1);
    if (is_innermost)
        resume_innermost(lane, now, 0, NULL);
}
