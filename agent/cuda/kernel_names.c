#include "cuda/kernel_names.h"

#include <string.h>

#include "ring/names.h"

enum { SLOTS = 1 << 16, PROBE_LIMIT = 32 };

typedef struct {
    _Atomic Handle kernel;
    _Atomic uint32_t site;
    _Atomic uint32_t era; /* in which the name was last known to hold */
} Slot;

static Slot slots[SLOTS];
static _Atomic uint32_t era = 1;

/* NULL in a table that is too full; the driver is then asked each time. */
static Slot *slot_of(Handle kernel)
{
    uint64_t hash = (uintptr_t)kernel * 0x9e3779b97f4a7c15ULL >> 32;
    for (unsigned probe = 0; probe < PROBE_LIMIT; probe++) {
        Slot *slot = &slots[(hash + probe) % SLOTS];
        Handle owner = slot->kernel;
        if ((!owner && atomic_compare_exchange_strong(&slot->kernel, &owner, kernel)) || owner == kernel)
            return slot;
    }
    return NULL;
}

static uint32_t intern(const char *name)
{
    return names_intern(NAME_MARK, name, strnlen(name, NAME_MAX_LENGTH));
}

static uint32_t remember(Slot *slot, uint32_t site)
{
    if (slot) {
        slot->site = site;
        slot->era = era;
    }
    return site;
}

uint32_t kernel_name(Handle kernel)
{
    Slot *slot = slot_of(kernel);
    if (slot && slot->era == era)
        return slot->site;
    /* A launch takes either a CUfunction or a CUkernel. */
    const Driver *real = driver();
    const char *name = NULL;
    bool is_named = (real->function_name && real->function_name(&name, kernel) == 0) ||
                    (real->kernel_name && real->kernel_name(&name, kernel) == 0);
    return remember(slot, is_named && name ? intern(name) : slot ? slot->site : SITE_NONE);
}

void kernel_names_learn(const Call *call)
{
    Handle *made = (Handle *)call_argument(call, 'p', 0), origin = (Handle)call_argument(call, 'f', 0);
    const char *name = (const char *)call_argument(call, 't', 0);
    if (made && *made && (name || origin))
        remember(slot_of(*made), name ? intern(name) : kernel_name(origin));
}

void kernel_names_expire(void)
{
    era++;
}
