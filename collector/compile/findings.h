/* A summary as people read it, with what to fix first. */
#pragma once

#include "render/document.h"

/* Appends to the document. `summary` is what compile_summary() gave, or any JSON that a file held in its
 * place. `every_table` keeps the empty tables, for flags and formats that pick tables by name. */
void compile_findings(Document *document, const cJSON *summary, bool every_table);

/* For a recording's report: the verdict, and who waited for each compile. */
void compile_findings_in_brief(Document *document, const cJSON *summary);
