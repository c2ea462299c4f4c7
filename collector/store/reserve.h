/* Within the store: reserving space, most of it on a thread of its own. */
#pragma once

#include "store/store.h"

enum {
    SHARE_OF_FREE_SPACE = 8, /* the program may need /dev/shm too, and Docker's has only 64 MiB */
    NAMES_AHEAD = (256 << 10) / NAME_UNIT,
};

/* Whether a part of the recording may grow to that many bytes. */
bool can_spare(const Store *store, uint64_t size);

bool reserve_bytes(const Store *store, off_t offset, off_t size);
bool reserve_names(Store *store, uint32_t ahead);
bool reserve_more_chunks(Store *store);

bool reserver_start(Store *store);
void reserver_stop(Store *store);
