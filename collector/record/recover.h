/* Reports from a recording whose collector died: each process's last report, plus what its rings hold. */
#pragma once

#include "record/process.h"

/* Leaves word in the recording that a snapshot has been written to `path`. */
void recover_note_report(const Store *store, const Snapshot *snapshot, const char *path);

/* Adds the paths that it writes to `written`. Removes the recording, unless a program still uses it. */
bool recover_recording(const char *folder, GPtrArray *written, GError **error);
