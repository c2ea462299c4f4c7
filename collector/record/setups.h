/* The distinct sets of settings in a process tree; usually there is one. They live as long as the
 * collector, and never change. Only the main thread adds to them. */
#pragma once

#include "plan/selection.h"
#include "plan/settings.h"
#include "record/compile/watch.h"
#include "record/store.h"

typedef struct {
    Settings *settings;
    const Selection *selection;
    char *output;     /* an absolute file name, with its % fields */
    char *prometheus; /* the same, or NULL */
    uint32_t welcome; /* its offset in the plans; 0 if a process with these settings cannot be profiled */
    CompileWatch *compile_watch; /* or NULL */
} Setup;

typedef struct {
    Store *store;
    char *folder; /* where the tree was started */
    GHashTable *by_content, *by_welcome;
    GHashTable *selections; /* by their entries */
    GHashTable *said;       /* each warning is given once in a tree */
    GHashTable *compile_watches;
} Setups;

void setups_init(Setups *setups, Store *store, const char *folder);
void setups_clear(Setups *setups);

/* For a new program, from the file that it left. Adds lines for its stderr to `warnings`. */
const Setup *setups_welcome(Setups *setups, uint32_t serial, GString *warnings);

/* For a child of fork. NULL if there is none. */
const Setup *setups_find(const Setups *setups, uint32_t welcome);

/* The setup that a dead collector gave out as `welcome`, for `mip recover`. NULL if there is none. */
const Setup *setups_restore(Setups *setups, uint32_t welcome);
