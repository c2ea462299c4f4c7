#include "sources/requests/model.h"

enum { STRETCH_LIMIT = 8192, CLAIM_LIMIT = 16384, MOMENTS = 32 };

/* One cause's part of a stretch. They are in the order of time. */
typedef struct {
    uint64_t start, end;
    const Place *place;
    float share;
    Cause cause;
} Told;

typedef struct {
    Inquiry *inquiry;
    double ms;
} Portion;

struct Claim {
    uint64_t start, end;
    const Place *place;
    Cause cause;
    Portion latest; /* most have no other */
    GArray *others; /* or NULL */
    StepClass *class;
    SlowStep *slow;
    GList in_lane;
};

Claim *claim_new(Lane *lane, uint64_t start, uint64_t end, const Place *place, Cause cause)
{
    Claim *claim = NEW(Claim, start, end, place, .cause = cause);
    claim->in_lane.data = claim;
    /* So many are waiting only if they are brief, and so have no stretches to wait for. */
    if (lane->claims.length >= CLAIM_LIMIT)
        claims_settle(lane, ((Claim *)lane->claims.head->data)->end);
    g_queue_push_tail_link(&lane->claims, &claim->in_lane);
    return claim;
}

void claim_share(Claim *claim, Inquiry *inquiry, double ms)
{
    inquiry_owe(inquiry);
    if (claim->latest.inquiry) {
        claim->others = claim->others ?: g_array_new(FALSE, FALSE, sizeof(Portion));
        g_array_append_val(claim->others, claim->latest);
    }
    claim->latest = (Portion){inquiry, ms};
}

void claim_explain(Claim *claim, StepClass *class, SlowStep *slow)
{
    claim->class = g_rc_box_acquire(class);
    claim->slow = slow ? g_rc_box_acquire(slow) : NULL;
}

static const Told *told_at(const Lane *lane, unsigned index)
{
    return &g_array_index(lane->stretches, Told, index);
}

/* How many end by that time. */
static unsigned count_until(const Lane *lane, uint64_t time)
{
    return COUNT_UNTIL(Told, lane->stretches, lane->stretches->len, time);
}

/* An event loop that has nothing to run, and cannot get a core to wake on, is not blocked. */
static Cause cause_for(const Told *told, Cause claimed)
{
    bool is_starved = !told->place && (told->cause == CAUSE_CORE || told->cause == CAUSE_THROTTLED);
    return claimed == CAUSES || (claimed == CAUSE_LOOP && is_starved) ? told->cause : claimed;
}

static Account told_between(const Lane *lane, uint64_t start, uint64_t end, Cause cause)
{
    Account account = {0};
    for (unsigned i = count_until(lane, start); i < lane->stretches->len && told_at(lane, i)->start < end;
         i++) {
        const Told *told = told_at(lane, i);
        account_add(&account,
                    (Entry){told->place, cause_for(told, cause), REASON_NONE,
                            told->share * ms_between(MAX(told->start, start), MIN(told->end, end))});
    }
    return account;
}

/* The same from evenly spaced moments, since every request that waits for a thread asks about all its work.
 */
static Account sampled_between(const Lane *lane, uint64_t start, uint64_t end, Cause cause)
{
    Account account = {0};
    for (uint64_t i = 0; i < MOMENTS; i++) {
        uint64_t moment = start + (end - start) * (2 * i + 1) / (2UL * MOMENTS);
        for (unsigned k = count_until(lane, moment);
             k < lane->stretches->len && told_at(lane, k)->start <= moment; k++) {
            const Told *told = told_at(lane, k);
            account_add(&account, (Entry){told->place, cause_for(told, cause), REASON_NONE,
                                          told->share * ms_between(start, end) / MOMENTS});
        }
    }
    return account;
}

Account claims_account(const Lane *lane, uint64_t start, uint64_t end, const Place *place, Cause cause)
{
    bool is_long_wait = cause != CAUSES && count_until(lane, end) > count_until(lane, start) + 4 * MOMENTS;
    Account account = (is_long_wait ? sampled_between : told_between)(lane, start, end, cause);
    double ms = ms_between(start, end), untold_ms = ms - account_total(&account);
    const Place *busiest = account_largest(&account).place;
    place = place ?: busiest && cause == CAUSES ? busiest->top : NULL;
    if (untold_ms > ms / 1e6)
        account_add(&account,
                    (Entry){place, cause == CAUSES ? CAUSE_COMPUTING : cause, REASON_NONE, untold_ms});
    return account;
}

static void pay(const Portion *share, const Account *account, const Account *gpu, double whole_ms)
{
    account_merge(&share->inquiry->account, account, share->ms / whole_ms);
    account_merge(&share->inquiry->gpu, gpu, share->ms / whole_ms);
    inquiry_pay(share->inquiry);
}

static void settle(const Lane *lane, Claim *claim)
{
    g_auto(Account) account = claims_account(lane, claim->start, claim->end, claim->place, claim->cause);
    g_auto(Account) gpu =
        claim->cause == CAUSES ? device_use(lane, claim->start, claim->end, claim->place) : (Account){0};
    double ms = fmax(ms_between(claim->start, claim->end), account_total(&account));
    for (unsigned i = 0; claim->others && i < claim->others->len; i++)
        pay(&g_array_index(claim->others, Portion, i), &account, &gpu, ms);
    if (claim->latest.inquiry)
        pay(&claim->latest, &account, &gpu, ms);
    if (claim->class) {
        account_merge(&claim->class->gpu, &gpu, 1);
        step_class_release(claim->class);
    }
    if (claim->slow) {
        account_merge(&claim->slow->account, &account, 1);
        slow_step_release(claim->slow);
    }
    g_clear_pointer(&claim->others, g_array_unref);
    g_free(claim);
}

void claims_settle(Lane *lane, uint64_t until)
{
    while (lane->claims.head && ((Claim *)lane->claims.head->data)->end <= until)
        settle(lane, g_queue_pop_head_link(&lane->claims)->data);
}

static uint64_t needed_since(const Lane *lane)
{
    uint64_t since = MIN(engine_unclaimed_since(lane), lane->member->tracker->now);
    since = lane->works->len ? MIN(since, lane->work_since) : since;
    for (const GList *item = lane->claims.head; item; item = item->next)
        since = MIN(since, ((Claim *)item->data)->start);
    return since;
}

void claims_forget(Lane *lane, uint64_t before)
{
    before = MIN(before, needed_since(lane));
    device_forget(lane, before);
    unsigned count = count_until(lane, before);
    if (count)
        g_array_remove_range(lane->stretches, 0, count);
}

/* The older half becomes one stretch for each stage and cause. */
static void make_room(Lane *lane)
{
    claims_settle(lane, told_at(lane, STRETCH_LIMIT / 2)->end);
    claims_forget(lane, told_at(lane, STRETCH_LIMIT / 2)->end);
    if (lane->stretches->len < STRETCH_LIMIT * 3 / 4)
        return;
    uint64_t start = told_at(lane, 0)->start, end = told_at(lane, STRETCH_LIMIT / 2)->end;
    g_auto(Account) account = told_between(lane, start, end, CAUSES);
    g_array_remove_range(lane->stretches, 0, count_until(lane, end));
    for (const Entry *entry = account.entries; account.count && entry < account.entries + account.count;
         entry++)
        g_array_prepend_vals(
            lane->stretches,
            &(Told){start, end, entry->place, (float)(entry->ms / ms_between(start, end)), entry->cause}, 1);
}

void claims_add_stretch(Lane *lane, const Place *place, const ExplainedStretch *stretch)
{
    double ms = ms_between(stretch->start, stretch->end);
    uint64_t after = lane->stretches->len ? told_at(lane, lane->stretches->len - 1)->end : 0;
    if (stretch->end <= MAX(stretch->start, after))
        return;
    if (lane->stretches->len >= STRETCH_LIMIT)
        make_room(lane);
    /* The brief stretches between two of one stage's own were inside it. */
    if (stretch->is_resumed && place && after < stretch->start && lane->stretches->len &&
        told_at(lane, lane->stretches->len - 1)->place == place)
        g_array_append_vals(lane->stretches, &(Told){after, stretch->start, place, 1, CAUSE_COMPUTING}, 1);
    for (Cause cause = 0; cause < CAUSES; cause++)
        if (stretch->causes.ms[cause] > 0)
            g_array_append_vals(lane->stretches,
                                &(Told){MAX(stretch->start, after), stretch->end, place,
                                        (float)(stretch->causes.ms[cause] / ms), cause},
                                1);
}

GArray *claims_new_log(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Told));
}
