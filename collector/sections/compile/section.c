/* What torch.compile did during the run, and which calls waited for it. */
#include <math.h>

#include "compile/findings.h"
#include "sections/compile/advice.h"
#include "sections/section.h"

static const MergeRule rules[] = {
    {"*seconds", MERGE_SUM, NULL},
    {"phases", MERGE_ROWS, "phase"},
    {"compiles", MERGE_ROWS, ""},
    {"stalls", MERGE_ROWS, ""},
    {"graph_breaks", MERGE_ROWS, ""},
    {"recompiles", MERGE_ROWS, ""},
    {"recompile_limits", MERGE_ROWS, ""},
    {"failures", MERGE_ROWS, ""},
    {"export_problems", MERGE_ROWS, ""},
    {"caches", MERGE_ROWS, ""},
    {"logs", MERGE_ROWS, ""},
    {0},
};

/* Rounded, since the last digits of a sum differ once it has been saved and read. */
static void derive_shares(Report *report)
{
    cJSON *first = first_row(report_section(report, "compile"), "phases");
    double total = 0;
    for (const cJSON *phase = first; phase; phase = phase->next)
        total += number_in(phase, "seconds");
    for (cJSON *phase = first; phase; phase = phase->next)
        if (member(phase, "share"))
            set_number(phase, "share", rint(1e8 * number_in(phase, "seconds") / total) / 1e6);
}

static void compile_show(Document *document, const Report *report, G_GNUC_UNUSED unsigned show)
{
    compile_findings_in_brief(document, report_section(report, "compile"));
}

const Section compile_section = {
    .key = "compile",
    .merge = rules,
    .derive = derive_shares,
    .advise[ADVICE_STALLS] = advise_on_compiles,
    .show[PLACE_BODY] = compile_show,
};
