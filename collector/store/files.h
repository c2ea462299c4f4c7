/* The files of a recording. */
#pragma once

#include <stdbool.h>

#include "mip_contract.h"

typedef struct {
    int recording, plans, presence;
} Files;

int files_open_one(const char *folder, const char *name, int flags);

/* For writing. With O_CREAT it takes the lock on the plans, which says that a collector lives. On failure
 * errno says why, and the caller still closes them. */
bool files_open(Files *files, const char *folder, int flags);
void files_close(const Files *files);

/* Whether no process of the tree is left. Once that is so, none can join. */
bool files_are_deserted(const Files *files);

void files_remove(const char *folder);
