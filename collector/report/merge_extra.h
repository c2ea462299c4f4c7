/* Merging the keys that report.h does not model. A table says which are sums and which are lists of named
 * rows. Any other value stays if the reports agree on it, and otherwise becomes null. */
#pragma once

#include <cJSON.h>

/* `scope` starts the paths in that table: "" for a report's own keys, else "stages", "hooks" or "process". */
void merge_extra(cJSON **into, const cJSON *from, const char *scope);
