/* The files that a process tree shares with its collector; see mip_contract.h. Space is reserved before
 * the library may touch it, since a write to a full tmpfs would be a SIGBUS in the program. */
#pragma once

#include "base/error.h"
#include "store/files.h"

typedef struct {
    char *folder;
    Header *recording;
    Preface preface;
    _Atomic uint32_t chunks_reserved,
        names_reserved;             /* the true values: the program can write the header's */
    _Atomic uint32_t chunks_wanted; /* beyond the buffer: one for each ring and process */

    Files files;
    uint32_t buffer_chunks, plans_size;
    uint8_t *is_held; /* for each chunk, whether the collector is reading it */
    GMutex growing;   /* held while chunks are reserved */
    GMutex lock;
    GThread *reserver;
    _Atomic bool expects_calls, closing;
    uint64_t demand; /* for names and chunks, as the reserver was last told */
} Store;

/* The folders of recordings, from each place where they are made up to that of `last`, or from all. */
GPtrArray *store_list(bool of_all_users, const char *last);

/* Also starts a thread that keeps space reserved, and answers a knock with a heartbeat. */
Store *store_create(uint64_t buffer_mib, bool clock_is_tsc, GError **error);

/* The same for the recording that mip-wait has watched, with `lock` a descriptor that has its plans locked.
 */
Store *store_take_over(const char *folder, int lock, GError **error);
/* Puts the Welcome at that offset, if there is one, in the place of the library's own. */
void store_replace_early_welcome(Store *store, uint32_t welcome);

/* A private copy of a recording whose collector is gone. */
Store *store_open_abandoned(const char *folder, GError **error);

/* Whether the collector and the programs of the recording in that folder are all gone. Removes the folder if
 * its collector died before there was a recording in it. */
bool store_is_orphaned(const char *folder);

/* The buffer is reserved in the background, soon after the start. The first of these begins on it at once;
 * the second returns when it is all there, and comes before whatever lets a program make calls. */
void store_expect_calls(Store *store);
void store_reserve_buffer(Store *store);
bool store_has_buffer(const Store *store);

/* Has more reserved, if names or rings have been added since the last call. */
void store_look_ahead(Store *store);

void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

/* The path of a numbered file in the folder. The caller frees it. */
#define store_file(store, prefix, number) g_strdup_printf("%s/%s%u", (store)->folder, prefix, number)

/* Removes the folder. The mappings stay usable. */
void store_remove(Store *store);

/* Whether no process of the tree is left. Once that is so, none can join. */
bool store_is_deserted(Store *store);

/* A chunk that the library has handed over; NULL if the number is bad or already held. */
void *store_hold(Store *store, uint32_t chunk, ChunkKind kind);
void store_release(Store *store, uint32_t chunk);
/* Like store_release(), but the chunk is not freed: it may be another's. */
void store_let_go(Store *store, uint32_t chunk);

/* Any thread may call these. The first two return 0 when there is no room. */
uint32_t store_add_answer(Store *store, const void *bytes, size_t size);
uint32_t store_add_name(Store *store, NameKind kind, const char *text);

/* Valid UTF-8, or NULL if the site is bad. The caller frees it. */
char *store_name(const Store *store, uint32_t site);
