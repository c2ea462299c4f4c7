#include "ring/names.h"

#include <string.h>

#include "session/session.h"

enum { SLOTS = 1 << 18, NAME_LIMIT = SLOTS / 2 };

static _Atomic uint32_t sites[SLOTS];
static _Atomic uint32_t name_count;

uint32_t names_add(NameKind kind, const char *text, size_t length)
{
    length = length < NAME_MAX_LENGTH ? length : NAME_MAX_LENGTH;
    uint32_t site = name_count < NAME_LIMIT ? name_allocate(session.recording, (uint32_t)length) : SITE_NONE;
    if (site == SITE_NONE)
        return site;
    name_count++;
    Name *name = name_at(session.recording, site);
    name->kind = (uint16_t)kind;
    name->length = (uint16_t)length;
    memcpy(name->text, text, length);
    return site;
}

uint32_t names_intern(NameKind kind, const char *text, size_t length)
{
    length = length < NAME_MAX_LENGTH ? length : NAME_MAX_LENGTH;
    for (uint64_t slot = contract_hash(text, length) + kind;; slot++) {
        uint32_t site = sites[slot % SLOTS];
        if (site == SITE_NONE) {
            /* The loser of a race keeps its copy: the collector joins sites of one name. */
            uint32_t added = names_add(kind, text, length);
            if (added != SITE_NONE)
                atomic_compare_exchange_strong(&sites[slot % SLOTS], &site, added);
            return added;
        }
        const Name *name = name_at(session.recording, site);
        if (name->kind == kind && name->length == length && memcmp(name->text, text, length) == 0)
            return site;
    }
}
