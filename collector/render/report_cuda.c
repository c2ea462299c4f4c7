/* The section on CUDA: launches, syncs and kernels. */
#include "render/report_sections.h"

static void add_totals(Document *document, const cJSON *cuda)
{
    static const Column totals[] = {
        {"launches", "Launches", COLUMN_COUNT, 0},
        {"graph_launches", "graph launches", COLUMN_COUNT, 0},
        {"syncs", "syncs", COLUMN_COUNT, 0},
        {"sync_ms", "time in syncs", COLUMN_MS, 0},
        {0},
    };
    g_autoptr(GString) text = g_string_new(NULL);
    for (const Column *total = totals; total->key; total++)
        g_string_append_printf(text, "%s%s: %s", text->len ? "; " : "", total->title,
                               column_figure(total, number_in(cuda, total->key), NULL).text);
    document_paragraph(document, "%s.", text->str);
}

void section_cuda(Document *document, const Report *report, G_GNUC_UNUSED unsigned show)
{
    static const Column columns[] = {
        {"name", "Kernel", COLUMN_TEXT, 0},
        {"launches", "Launches", COLUMN_COUNT, 0},
        {"total_ms", "GPU time", COLUMN_MS, COLUMN_SPARSE},
        {0},
    };
    const cJSON *cuda = report_section(report, "cuda");
    if (!cuda)
        return;
    document_heading(document, "CUDA");
    add_totals(document, cuda);
    Table *table = document_table(document, "kernels", columns);
    table->limit = 10;
    const cJSON *kernels = cJSON_GetObjectItemCaseSensitive(cuda, "kernels");
    for (const cJSON *kernel = kernels ? kernels->child : NULL; kernel; kernel = kernel->next)
        table_add(table, cell_text(text_in(kernel, "name")), cell_number(number_in(kernel, "launches")),
                  cell_number(number_in(kernel, "total_ms")));
}
