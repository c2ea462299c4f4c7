/* The sections of a report's document. One that has nothing to say adds nothing. */
#pragma once

#include "render/report_document.h"

void section_stages(Document *document, const Report *report, unsigned show);
void section_spread(Document *document, const Report *report, unsigned show);
void section_slowest(Document *document, const Report *report, unsigned show);
void section_histograms(Document *document, const Report *report, unsigned show);
void section_misses(Document *document, const Report *report, unsigned show);
void section_hooks(Document *document, const Report *report, unsigned show);

/* A stage as the chart "histograms" takes it. */
cJSON *histogram_series(const char *name, const Stage *stage);
