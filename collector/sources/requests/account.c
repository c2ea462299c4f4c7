#include "sources/requests/account.h"

#include <math.h>

enum { ENTRY_LIMIT = 128, GROWTH = 8 };

void account_add(Account *account, Entry entry)
{
    if (entry.ms == 0)
        return;
    for (unsigned i = 0; i < account->count; i++) {
        Entry *known = &account->entries[i];
        if (known->place == entry.place && known->cause == entry.cause && known->reason == entry.reason) {
            known->ms += entry.ms;
            return;
        }
    }
    if (entry.place && account->count >= (entry.place == entry.place->top ? 2 * ENTRY_LIMIT : ENTRY_LIMIT)) {
        entry.place = entry.place == entry.place->top ? NULL : entry.place->top;
        account_add(account, entry);
        return;
    }
    if (account->count % GROWTH == 0)
        account->entries = g_renew(Entry, account->entries, account->count + GROWTH);
    account->entries[account->count++] = entry;
}

void account_merge(Account *into, const Account *from, double factor)
{
    for (unsigned i = 0; i < from->count; i++) {
        Entry entry = from->entries[i];
        entry.ms *= factor;
        account_add(into, entry);
    }
}

static Causes causes_of(const Account *account)
{
    Causes causes = {0};
    for (unsigned i = 0; i < account->count; i++)
        causes.ms[account->entries[i].cause] += fmax(account->entries[i].ms, 0);
    return causes;
}

double account_total(const Account *account)
{
    Causes causes = causes_of(account);
    return causes_total(&causes);
}

void account_clear(Account *account)
{
    g_free(account->entries);
    *account = (Account){0};
}

Entry account_largest(const Account *account)
{
    Causes causes = causes_of(account);
    Entry largest = {.cause = causes_largest(&causes)};
    for (unsigned i = 0; i < account->count; i++)
        if (account->entries[i].cause == largest.cause && account->entries[i].ms > largest.ms)
            largest = account->entries[i];
    largest.ms = causes.ms[largest.cause];
    return largest;
}

typedef struct {
    const Place *place;
    Causes causes;
} Placed;

DEFINE_ORDER(largest_first, Placed, COMPARE(causes_total(&b->causes), causes_total(&a->causes)))

static GArray *by_place(const Account *account)
{
    GArray *places = g_array_new(FALSE, FALSE, sizeof(Placed));
    for (unsigned i = 0; i < account->count; i++) {
        const Entry *entry = &account->entries[i];
        unsigned at = 0;
        while (at < places->len && g_array_index(places, Placed, at).place != entry->place)
            at++;
        if (at == places->len)
            g_array_append_vals(places, &(Placed){.place = entry->place}, 1);
        g_array_index(places, Placed, at).causes.ms[entry->cause] += entry->ms;
    }
    g_array_sort(places, largest_first);
    return places;
}

void account_describe(const Account *account, double whole_ms, unsigned stage_limit, cJSON *object)
{
    Causes causes = causes_of(account);
    double missing_ms = whole_ms - causes_total(&causes), waits[REASONS] = {0};
    causes.ms[CAUSE_UNKNOWN] += missing_ms > whole_ms / 1e4 ? missing_ms : 0;
    cJSON_AddItemToObjectCS(object, "causes", causes_to_json(&causes));

    cJSON *reasons = cJSON_AddObjectToObject(object, "waits");
    for (unsigned i = 0; i < account->count; i++)
        waits[account->entries[i].reason] += account->entries[i].ms;
    for (Reason reason = REASON_NONE + 1; reason < REASONS; reason++)
        if (waits[reason] > 0)
            add_ms(reasons, reason_names[reason].key, waits[reason]);

    g_autoptr(GArray) places = by_place(account);
    g_array_set_size(places, MIN(places->len, stage_limit));
    cJSON *rows = cJSON_AddArrayToObject(object, "stages");
    FOR_EACH (const Placed, each, places) {
        cJSON *row = append_row(rows);
        add_text(row, "path", place_path(each->place) ?: "");
        cJSON_AddItemToObjectCS(row, "causes", causes_to_json(&each->causes));
    }
}
