/* A book as the `requests` section, whose keys docs/requests.md lists. */
#include "report/histogram_json.h"
#include "sources/requests/model.h"

enum { ROUTE_STAGES = 100, SLOW_STAGES = 16, RECENT_STAGES = 4, RECENT_BEHIND = 4, OPEN_SHOWN = 20 };

const char *const phase_names[PHASES] = {"wait",      "loop", "work",    "queue",
                                         "preempted", "step", "prefill", "decode"};
static const char *const step_names[] = {"batch", "prefill", "decode", "mixed"};

static void add_count(cJSON *object, const char *key, uint64_t count, bool applies)
{
    add_number(object, key, applies ? (double)count : NAN);
}

static void add_cause(cJSON *row, Entry largest)
{
    add_text(row, "cause", cause_names[largest.cause].key);
    add_text(row, "where", place_path(largest.place));
}

/* Of an outlier, what it had more of than its route's requests have without contention. */
static Entry culprit_of(const Account *account, const Route *route, double ms, double usual_ms)
{
    g_auto(Account) excess = {0};
    account_merge(&excess, account, 1);
    account_add(&excess, (Entry){.cause = CAUSE_UNKNOWN, .ms = fmax(ms - account_total(&excess), 0)});
    g_auto(Account) usual = {0};
    for (unsigned i = 0; is_outlier(ms, usual_ms) && i < route->account.count; i++)
        if (!is_contention(route->account.entries[i].cause, route->account.entries[i].reason))
            account_add(&usual, route->account.entries[i]);
    if (account_total(&usual) > 0)
        account_merge(&excess, &usual, -usual_ms / account_total(&usual));
    return account_largest(&excess);
}

DEFINE_ORDER(longest_first, Run, COMPARE(b->ms, a->ms))

static void add_behind(cJSON *row, const Inquiry *inquiry, unsigned limit)
{
    cJSON *rows = cJSON_AddArrayToObject(row, "behind");
    if (inquiry->behind)
        g_array_sort(inquiry->behind, longest_first);
    for (unsigned i = 0; inquiry->behind && i < MIN(inquiry->behind->len, limit); i++) {
        const Run *run = &g_array_index(inquiry->behind, Run, i);
        cJSON *other = append_row(rows);
        add_text(other, "id", run->id);
        add_text(other, "phase", phase_names[run->phase]);
        add_ms(other, "ms", run->ms);
        add_count(other, "tokens", run->tokens, run->phase == PHASE_PREFILL);
        add_ms(other, "from_ms", ms_between(inquiry->start, run->start));
        add_ms(other, "until_ms", ms_between(inquiry->start, run->end));
    }
}

static void add_periods(cJSON *row, const Inquiry *inquiry, uint64_t end)
{
    cJSON *rows = cJSON_AddArrayToObject(row, "phases");
    for (unsigned i = 0; inquiry->periods && i < inquiry->periods->len; i++) {
        const Period *period = &g_array_index(inquiry->periods, Period, i);
        cJSON *bar = append_row(rows);
        add_text(bar, "phase", phase_names[period->phase]);
        add_ms(bar, "from_ms", ms_between(inquiry->start, period->start));
        add_ms(bar, "ms", ms_between(period->start, i + 1 < inquiry->periods->len ? period[1].start : end));
        add_count(bar, "pid", (uint64_t)period->pid, period->pid);
        add_count(bar, "thread", (uint64_t)period->tid, period->tid);
    }
}

const char *inquiry_outcome(const Inquiry *inquiry)
{
    return !inquiry->end                 ? "open"
           : inquiry_has_failed(inquiry) ? "error"
           : inquiry->is_cancelled       ? "cancelled"
                                         : "ok";
}

static void add_request(cJSON *rows, Book *book, const Inquiry *inquiry, uint64_t origin, uint64_t now,
                        bool is_slow)
{
    cJSON *row = append_row(rows);
    Route *route = book_route(book, inquiry->route);
    double ms = inquiry_ms(inquiry, TIME_WHOLE, now), usual_ms = book_usual_ms(route, inquiry);
    add_text(row, "id", inquiry->id);
    add_text(row, "route", route->name);
    add_count(row, "status", (uint64_t)inquiry->status, inquiry->status);
    add_text(row, "outcome", inquiry_outcome(inquiry));
    add_number(row, "pid", book->pid);
    add_ms(row, "start_ms", ms_between(origin, inquiry->start));
    for (Time time = 0; time < TIMES; time++)
        add_ms(row, time_names[time].key, inquiry_ms(inquiry, time, now));
    add_ms(row, "gap_from_ms", inquiry->gap ? ms_between(inquiry->start, inquiry->gap_start) : NAN);
    add_count(row, "gap_after_token", inquiry->gap_after, inquiry->gap);
    add_count(row, "prompt_tokens", inquiry->prompt, inquiry->prompt);
    add_count(row, "cached_tokens", inquiry->cached, inquiry->prompt);
    add_count(row, "output_tokens", inquiry->tokens, inquiry->tokens || inquiry->prompt);
    add_count(row, "preemptions", inquiry->preemptions, inquiry->has_queued);
    add_count(row, "batch_size", inquiry->batch_size, inquiry->batch_size);
    add_count(row, "slots", inquiry->slots, inquiry->slots);
    add_ms(row, "usual_ms", usual_ms);
    cJSON_AddBoolToObject(row, "is_outlier", is_outlier(ms, usual_ms));
    g_auto(Account) account = holder_account(inquiry, now);
    add_cause(row, culprit_of(&account, route, ms, usual_ms));
    account_describe(&account, ms, is_slow ? SLOW_STAGES : RECENT_STAGES, row);
    device_describe(&inquiry->gpu, RECENT_STAGES, row);
    add_behind(row, inquiry, is_slow ? BEHIND_LIMIT : RECENT_BEHIND);
    add_periods(row, inquiry, inquiry->end ?: now);
}

static bool is_shown(const Inquiry *inquiry)
{
    return inquiry->route && !inquiry->is_left_out;
}

DEFINE_POINTER_ORDER(by_arrival, Inquiry, COMPARE(a->start, b->start) ?: COMPARE(a->serial, b->serial))

static void keep_highest(GHashTable *kept, const Podium *podium, unsigned most)
{
    for (unsigned i = 0; i < podium->count; i++) {
        unsigned above = 0;
        for (unsigned k = 0; k < podium->count; k++)
            above += podium->scores[k] > podium->scores[i];
        if (above < most)
            g_hash_table_add(kept, podium->items[i]);
    }
}

static void add_requests(cJSON *rows, Book *book, uint64_t origin, uint64_t now, unsigned most)
{
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL); /* -> whether it is among the slowest */
    for (const GList *item = book->recent.tail; item && g_hash_table_size(kept) < most; item = item->prev)
        g_hash_table_insert(kept, item->data, NULL);
    keep_highest(kept, &book->longest, most);
    keep_highest(kept, &book->most_delayed, most);
    unsigned limit = g_hash_table_size(kept) + OPEN_SHOWN;
    for (const GList *item = book->open.head; item && g_hash_table_size(kept) < limit; item = item->next)
        if (is_shown(item->data))
            g_hash_table_add(kept, item->data);
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    FOR_EACH_KEY (Inquiry, inquiry, kept)
        g_ptr_array_add(all, inquiry);
    g_ptr_array_sort(all, by_arrival);
    FOR_EACH_POINTER (const Inquiry, inquiry, all)
        add_request(rows, book, inquiry, origin, now, g_hash_table_lookup(kept, inquiry));
}

static void add_longest_of_late(cJSON *rows, Book *book, uint64_t origin, uint64_t now)
{
    const GList *oldest = book->open.head;
    while (oldest && !is_shown(oldest->data))
        oldest = oldest->next;
    if (oldest)
        add_request(rows, book, oldest->data, origin, now, true);
    double longest_ms = 0;
    for (const GList *item = book->recent.tail; item; item = item->prev)
        if (inquiry_ms(item->data, TIME_WHOLE, now) > longest_ms) {
            longest_ms = inquiry_ms(item->data, TIME_WHOLE, now);
            add_request(rows, book, item->data, origin, now, true);
        }
}

static void add_times(cJSON *row, const char *key, const Usual *times, double total_ms)
{
    cJSON *object = times->histogram.count ? cJSON_CreateObject() : cJSON_CreateNull();
    cJSON_AddItemToObjectCS(row, key, object);
    if (!times->histogram.count)
        return;
    add_ms(object, "total", total_ms);
    cJSON_AddItemToObjectCS(object, "histogram", histogram_to_json(&times->histogram));
}

DEFINE_POINTER_ORDER(busiest_first, Route,
                     COMPARE(b->total_ms[TIME_WHOLE], a->total_ms[TIME_WHOLE]) ?: g_strcmp0(a->name, b->name))

static size_t tally(GHashTable *counts, const Route *route, size_t more)
{
    size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, route)) + more;
    if (more)
        g_hash_table_insert(counts, (void *)route, GSIZE_TO_POINTER(count));
    return count;
}

static void add_routes(cJSON *rows, Book *book)
{
    g_autoptr(GHashTable) open = g_hash_table_new(NULL, NULL), queued = g_hash_table_new(NULL, NULL);
    for (const GList *item = book->open.head; item; item = item->next) {
        const Inquiry *inquiry = item->data;
        Route *route = is_shown(inquiry) ? book_route(book, inquiry->route) : NULL;
        tally(open, route, 1);
        tally(queued, route, inquiry->holder == HELD_BY_QUEUE || inquiry->wait == CAUSE_QUEUE);
    }
    g_autoptr(GPtrArray) routes = g_ptr_array_new();
    FOR_EACH_VALUE (Route, route, book->routes)
        if (route->count || route->abandoned || g_hash_table_contains(open, route))
            g_ptr_array_add(routes, route);
    g_ptr_array_sort(routes, busiest_first);
    FOR_EACH_POINTER (const Route, route, routes) {
        cJSON *row = append_row(rows);
        add_text(row, "route", route->name);
        add_count(row, "count", route->count, true);
        add_count(row, "errors", route->errors, true);
        add_count(row, "cancelled", route->cancelled, true);
        add_count(row, "open", route->abandoned + tally(open, route, 0), true);
        add_count(row, "queued", tally(queued, route, 0), true);
        add_count(row, "prompt_tokens", route->prompt, true);
        add_count(row, "output_tokens", route->tokens, true);
        add_count(row, "preemptions", route->preemptions, true);
        add_count(row, "slots", route->slots, true);
        for (Time time = 0; time < TIMES; time++)
            add_times(row, time_names[time].key, &route->times[time], route->total_ms[time]);
        add_times(row, "failed_ms", &route->failed, route->failed_ms);
        account_describe(&route->account, route->total_ms[TIME_WHOLE], ROUTE_STAGES, row);
        device_describe(&route->gpu, SLOW_STAGES, row);
    }
}

DEFINE_POINTER_ORDER(by_shape, StepClass,
                     COMPARE(a->kind, b->kind) ?: COMPARE(a->least_size, b->least_size)
                                               ?: COMPARE(a->least_tokens, b->least_tokens))

static void add_steps(cJSON *rows, const Book *book)
{
    g_autoptr(GPtrArray) classes = g_ptr_array_new();
    FOR_EACH_VALUE (StepClass, class, book->steps)
        g_ptr_array_add(classes, class);
    g_ptr_array_sort(classes, by_shape);
    FOR_EACH_POINTER (const StepClass, class, classes) {
        cJSON *row = append_row(rows);
        g_autofree char *name =
            g_strdup_printf("%s %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT, step_names[class->kind],
                            class->least_size, class->least_tokens);
        add_text(row, "class", name);
        add_text(row, "phase", step_names[class->kind]);
        add_count(row, "batch_size", class->least_size, true);
        add_count(row, "tokens", class->least_tokens, true);
        add_count(row, "count", class->times.histogram.count, true);
        add_count(row, "outliers", class->outliers, true);
        add_count(row, "served", class->sum.size, true);
        add_count(row, "prefill_tokens", class->sum.prefill_tokens, true);
        add_count(row, "decode_tokens", class->sum.decode_tokens, true);
        add_times(row, "ms", &class->times, class->total_ms);
        device_describe(&class->gpu, SLOW_STAGES, row);
    }
}

static void add_slow_steps(cJSON *rows, const Book *book, uint64_t origin)
{
    for (unsigned i = 0; i < book->slow_steps.count; i++) {
        const SlowStep *step = book->slow_steps.items[i];
        cJSON *row = append_row(rows);
        add_text(row, "phase", step_names[step->shape.kind]);
        add_count(row, "batch_size", step->shape.size, true);
        add_count(row, "tokens", step->shape.prefill_tokens + step->shape.decode_tokens, true);
        add_ms(row, "start_ms", ms_between(origin, step->start));
        add_ms(row, "ms", step->ms);
        add_ms(row, "usual_ms", step->usual_ms);
        add_cause(row, account_largest(&step->account));
    }
}

cJSON *book_describe(Book *book, uint64_t origin, uint64_t now, unsigned most)
{
    g_autoptr(cJSON) section = cJSON_CreateObject();
    add_ms(section, "first_ms", ms_between(origin, book->first_start ?: now));
    add_ms(section, "last_ms", ms_between(origin, book->last_end ?: now));
    add_routes(cJSON_AddArrayToObject(section, "routes"), book);
    add_steps(cJSON_AddArrayToObject(section, "steps"), book);
    add_slow_steps(cJSON_AddArrayToObject(section, "slow_steps"), book, origin);
    cJSON *requests = cJSON_AddArrayToObject(section, "requests");
    if (most)
        add_requests(requests, book, origin, now, most);
    else
        add_longest_of_late(requests, book, origin, now);
    return first_row(section, "routes") ? g_steal_pointer(&section) : NULL;
}
