/* Finding the reports that a user means. */
#pragma once

#include "report/report.h"

/* Loads and merges files, and the mip-*.json of folders; with no path, loads the newest report here.
 * The result is derived and advised. */
Report *report_open(char *const *paths, int count, GError **error);
