/* From a JSON tree to a report. load.c has made sure that the tree claims to be one. */
#pragma once

#include "report/report.h"

/* Moves unknown keys out of `root`. An error names the place: "stages[3]: calls is not a count". */
bool report_fill(Report *report, cJSON *root, GError **error);
