/* Filling, sorting and walking GLib's arrays and tables. Each must keep its length while it is walked. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* A struct on the heap, for g_free(), from the initialisers of its members. */
#define NEW(type, ...) ((type *)g_memdup2(&(type){__VA_ARGS__}, sizeof(type)))

/* Each defines a static GCompareFunc. In `order`, `a` and `b` point to two elements of a GArray, or are two
 * pointers of a GPtrArray. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_ORDER(name, type, order)                                                                      \
    static int name(gconstpointer left, gconstpointer right)                                                 \
    {                                                                                                        \
        const type *a = left, *b = right;                                                                    \
        return order;                                                                                        \
    }
#define DEFINE_POINTER_ORDER(name, type, order)                                                              \
    static int name(gconstpointer left, gconstpointer right)                                                 \
    {                                                                                                        \
        const type *a = *(void *const *)left, *b = *(void *const *)right;                                    \
        return order;                                                                                        \
    }

/* Likewise a GCompareDataFunc for a GArray. `context` declares the pointer that is its data. */
#define DEFINE_ORDER_WITH(name, type, context, order)                                                        \
    static int name(gconstpointer left, gconstpointer right, gpointer data)                                  \
    {                                                                                                        \
        const type *a = left, *b = right;                                                                    \
        const context = data;                                                                                \
        return order;                                                                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* A GArray whose new elements are zeroed, and that calls `clear` on each one that it gives up. */
static inline GArray *array_owning(unsigned size, GDestroyNotify clear)
{
    GArray *array = g_array_new(FALSE, TRUE, size);
    g_array_set_clear_func(array, clear);
    return array;
}

/* How many of the first `count` elements have a field `end` of at most `time`. They are in that order. */
#define COUNT_UNTIL(type, array, count, time)                                                                \
    array_count_until((array)->data, sizeof(type), offsetof(type, end), count, time)

static inline unsigned array_count_until(const char *data, size_t size, size_t end_offset, unsigned count,
                                         uint64_t time)
{
    unsigned low = 0;
    for (unsigned high = count; low < high;) {
        unsigned middle = low + (high - low) / 2;
        if (*(const uint64_t *)(const void *)(data + middle * size + end_offset) <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Runs the next statement with `item` pointing to each element of a GArray. */
#define FOR_EACH(type, item, array)                                                                          \
    for (type *item = (type *)(void *)(array)->data, /* NOLINT(bugprone-macro-parentheses) */                \
             *item##_end = (array)->len ? (item) + (array)->len : (item);                                    \
         (item) != item##_end; (item)++)

/* Likewise, with `item` being each pointer of a GPtrArray. */
/* clang-format off */
#define FOR_EACH_POINTER(type, item, array) \
    for (type *item, *const *item##_at = (void *)(array)->pdata, /* NOLINT(bugprone-macro-parentheses) */ \
         *const *item##_end = (array)->len ? item##_at + (array)->len : item##_at; \
         item##_at != item##_end && ((item) = *item##_at, true); item##_at++)
/* clang-format on */

static inline GHashTableIter walk_of(GHashTable *table)
{
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, table);
    return walk;
}

/* Likewise for the keys or the values of a table. Each is one loop, so `break` leaves it. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH_KEY(type, item, table)                                                                      \
    for (type * item, *item##_walk = (void *)(GHashTableIter[]){walk_of(table)};                             \
         g_hash_table_iter_next((void *)item##_walk, (void **)&item, NULL);)
#define FOR_EACH_VALUE(type, item, table)                                                                    \
    for (type * item, *item##_walk = (void *)(GHashTableIter[]){walk_of(table)};                             \
         g_hash_table_iter_next((void *)item##_walk, NULL, (void **)&item);)
/* NOLINTEND(bugprone-macro-parentheses) */
