#include "record/publisher.h"

#include <string.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/worker.h"
#include "record/destination.h"
#include "record/hook_rows.h"
#include "record/misses.h"
#include "record/recover.h"
#include "record/timeline/tap.h"

enum { PATHS_NAMED = 8 };

typedef struct {
    Destination destination;
    uint64_t dropped_calls;
    bool has_unmatched_rows, is_final;
    char *failure;
} Published;

struct Publisher {
    Planner *planner;
    FILE *follower;
    Worker *worker;
    _Atomic int pending;

    /* The worker's alone. */
    GHashTable *by_serial; /* Published */
    GPtrArray *published;
    GPtrArray *timelines; /* a sentence on each */
    GHashTable *paths_taken, *unmatched_reasons;
    GHashTable *selections;
    Snapshot *last_resort;
    Misses misses;
};

typedef struct {
    Snapshot *snapshot; /* or NULL, to conclude */
    const Setup *setup;
    bool tree_has_ended;
    Ticket ticket;
} Job;

static void published_free(void *data)
{
    Published *published = data;
    g_free(published->destination.path);
    g_free(published->failure);
    g_free(published);
}

static bool has_unmatched_rows(const Report *report)
{
    for (unsigned i = 0; i < report->hooks->len; i++)
        if (g_array_index(report->hooks, Hook, i).status == HOOK_UNMATCHED)
            return true;
    return false;
}

static void add_notes(Report *report, Planner *planner)
{
    HOLD(&planner->lock);
    for (unsigned i = 0; i < planner->notes->len; i++)
        g_ptr_array_add(report->notes, g_strdup(planner->notes->pdata[i]));
}

static void write_report(Publisher *publisher, const Snapshot *snapshot)
{
    Published *published = g_hash_table_lookup(publisher->by_serial, GUINT_TO_POINTER(snapshot->serial));
    if (!published) {
        published = g_new0(Published, 1);
        g_ptr_array_add(publisher->published, published);
        g_hash_table_insert(publisher->by_serial, GUINT_TO_POINTER(snapshot->serial), published);
    }
    Report *report = snapshot->report;
    hook_rows_add_unmatched(report, publisher->planner, snapshot->setup->selection,
                            publisher->unmatched_reasons);
    add_notes(report, publisher->planner);
    report_derive(report);
    report_advise(report);
    published->dropped_calls = report->dropped_calls;
    published->has_unmatched_rows = has_unmatched_rows(report);
    published->is_final = snapshot->is_final;

    g_autoptr(GError) error = NULL;
    g_clear_pointer(&published->failure, g_free);
    if (!destination_write(&published->destination, snapshot->setup->output, report, publisher->paths_taken,
                           &error))
        published->failure = g_strdup(error->message);
    else
        recover_note_report(publisher->planner->store, snapshot, published->destination.path);
    if (snapshot->reply)
        reply_add(snapshot->reply, error ? RECORD_ERROR : RECORD_RESULT, "%s",
                  error ? error->message : published->destination.path);
}

/* Keeps the snapshot if it would explain an empty run better than the one that is kept. */
static void keep_as_last_resort(Publisher *publisher, Snapshot **snapshot)
{
    const Snapshot *kept = publisher->last_resort;
    unsigned rows = (*snapshot)->report->hooks->len;
    if (kept &&
        (rows < kept->report->hooks->len || (rows == kept->report->hooks->len && !(*snapshot)->is_root)))
        return;
    g_clear_pointer(&publisher->last_resort, snapshot_free);
    publisher->last_resort = g_steal_pointer(snapshot);
}

static void publish(Publisher *publisher, Snapshot *snapshot)
{
    TimelineTap *timeline = g_steal_pointer(&snapshot->timeline);
    Report *report = snapshot->report;
    hook_rows_add_matched(report, publisher->planner, snapshot->outcomes, snapshot->site_calls);
    misses_add(&publisher->misses, report);
    g_hash_table_add(publisher->selections, (void *)snapshot->setup->selection);
    bool has_compiles = snapshot->compiles && follower_fill_report(snapshot->compiles, report);
    bool has_samples = snapshot->samples && sample_section_finish(snapshot->samples, report);
    if (report->stages->len || report->dropped_calls || has_compiles || has_samples || snapshot->is_wanted ||
        g_hash_table_contains(publisher->by_serial, GUINT_TO_POINTER(snapshot->serial)))
        write_report(publisher, snapshot);
    else if (snapshot->is_final && !publisher->published->len)
        keep_as_last_resort(publisher, &snapshot);
    g_clear_pointer(&snapshot, snapshot_free);
    char *sentence = timeline ? timeline_tap_finish(timeline) : NULL;
    if (sentence)
        g_ptr_array_add(publisher->timelines, sentence);
}

/* A process that ended early could not know that a pattern would match in a later one. */
static void correct_unmatched_rows(Publisher *publisher, Published *published)
{
    g_autoptr(Report) report = report_load(published->destination.path, NULL);
    if (report && hook_rows_remove_outdated(report, publisher->planner)) {
        report_advise(report);
        destination_write(&published->destination, NULL, report, publisher->paths_taken, NULL);
    }
}

static void say_reports(const Publisher *publisher, GString *lines)
{
    uint64_t dropped = 0;
    unsigned named = 0;
    for (unsigned i = 0; i < publisher->published->len; i++) {
        const Published *published = publisher->published->pdata[i];
        dropped += published->dropped_calls;
        if (++named > PATHS_NAMED)
            continue;
        if (published->failure)
            say(lines, "%s", published->failure);
        else
            say(lines, "wrote %s", published->destination.path);
    }
    if (named > PATHS_NAMED)
        say(lines, "... and %u more reports", named - PATHS_NAMED);
    for (unsigned i = 0; i < MIN(publisher->timelines->len, PATHS_NAMED); i++)
        say(lines, "%s", (const char *)publisher->timelines->pdata[i]);
    if (publisher->timelines->len > PATHS_NAMED)
        say(lines, "... and %u more timelines", publisher->timelines->len - PATHS_NAMED);
    if (dropped)
        say(lines, "%lu calls were dropped; `mip report` says why", dropped);
}

static void find_unmatched(Publisher *publisher)
{
    g_autoptr(Report) rows = report_new();
    GHashTableIter all;
    g_hash_table_iter_init(&all, publisher->selections);
    for (void *selection; g_hash_table_iter_next(&all, &selection, NULL);)
        hook_rows_add_unmatched(rows, publisher->planner, selection, publisher->unmatched_reasons);
    misses_add(&publisher->misses, rows);
}

static void conclude(Publisher *publisher, Job *job)
{
    if (job->tree_has_ended && !publisher->published->len && publisher->last_resort)
        write_report(publisher, publisher->last_resort);
    for (unsigned i = 0; i < publisher->published->len; i++) {
        Published *published = publisher->published->pdata[i];
        bool is_there = destination_follow(&published->destination);
        if (is_there && published->is_final && published->has_unmatched_rows && publisher->published->len > 1)
            correct_unmatched_rows(publisher, published);
        if (publisher->follower && published->failure)
            fprintf(publisher->follower, "mip: %s\n", published->failure);
        else if (publisher->follower)
            fprintf(publisher->follower, "%s\n", published->destination.path);
    }
    if (job->tree_has_ended)
        store_remove(publisher->planner->store);
    g_clear_pointer(&publisher->follower, fclose);

    g_autoptr(GString) lines = g_string_new(NULL);
    if (job->ticket.block && !job->setup->settings->quiet) {
        say_reports(publisher, lines);
        /* A launcher that leaves before anything is recorded cannot tell what will match. */
        bool can_tell = job->tree_has_ended || publisher->published->len;
        if (can_tell)
            find_unmatched(publisher);
        if (!job->tree_has_ended)
            say(lines, "other processes are still running; their reports go to %s", job->setup->output);
        misses_say(&publisher->misses,
                   !can_tell             ? MISSES_UNKNOWN
                   : job->tree_has_ended ? MISSES_FINAL
                                         : MISSES_SO_FAR,
                   lines);
    }
    ticket_answer(&job->ticket, 0, lines->str);
}

static void work(void *data, void *publisher)
{
    g_autofree Job *job = data;
    if (job->snapshot)
        publish(publisher, job->snapshot);
    else
        conclude(publisher, job);
    ticket_answer(&job->ticket, 0, NULL);
    ((Publisher *)publisher)->pending--;
}

Publisher *publisher_new(Planner *planner, FILE *follower)
{
    Publisher *publisher = g_new(Publisher, 1);
    *publisher = (Publisher){
        .planner = planner,
        .follower = follower,
        .worker = worker_new("mip-publish", work, publisher),
        .by_serial = g_hash_table_new(NULL, NULL),
        .published = g_ptr_array_new_with_free_func(published_free),
        .timelines = g_ptr_array_new_with_free_func(g_free),
        .paths_taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .unmatched_reasons = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .selections = g_hash_table_new(NULL, NULL),
    };
    misses_init(&publisher->misses);
    return publisher;
}

void publisher_free(Publisher *publisher)
{
    worker_free(publisher->worker);
    g_hash_table_unref(publisher->by_serial);
    g_ptr_array_unref(publisher->published);
    g_ptr_array_unref(publisher->timelines);
    g_hash_table_unref(publisher->paths_taken);
    g_hash_table_unref(publisher->unmatched_reasons);
    g_hash_table_unref(publisher->selections);
    g_clear_pointer(&publisher->last_resort, snapshot_free);
    misses_clear(&publisher->misses);
    g_free(publisher);
}

static void submit(Publisher *publisher, Job job)
{
    publisher->pending++;
    worker_submit(publisher->worker, g_memdup2(&job, sizeof job));
}

void publisher_write(Publisher *publisher, Snapshot *snapshot, Ticket ticket)
{
    submit(publisher, (Job){.snapshot = snapshot, .ticket = ticket});
}

void publisher_conclude(Publisher *publisher, const Setup *setup, bool tree_has_ended, Ticket ticket)
{
    submit(publisher, (Job){.setup = setup, .tree_has_ended = tree_has_ended, .ticket = ticket});
}

bool publisher_is_busy(const Publisher *publisher)
{
    return publisher->pending > 0;
}
