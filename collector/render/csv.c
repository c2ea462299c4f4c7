#include <string.h>

#include "render/formats.h"

/* A spreadsheet would run text that starts like a formula; after an apostrophe it stays text. */
static void put_text(FILE *out, const char *text)
{
    char first = text[strspn(text, " ")];
    bool quoted = strpbrk(text, ",;\"\r\n\t") != NULL;
    if (quoted)
        putc('"', out);
    if (first && strchr("=+-@\t\r", first))
        putc('\'', out);
    for (; *text; text++) {
        if (*text == '"')
            putc('"', out);
        putc(*text, out);
    }
    if (quoted)
        putc('"', out);
}

bool write_csv(FILE *out, const void *data, GError **error)
{
    const TableView *table = view_main_table(data);
    if (!table)
        return fail(error, "there is no table to write as CSV");
    unsigned count = table->columns->len;
    for (unsigned i = 0; i < count; i++) {
        put_text(out, view_column(table, i)->title);
        putc(i + 1 < count ? ',' : '\n', out);
    }
    for (unsigned row = 0; row < table->rows->len; row++) {
        for (unsigned i = 0; i < count; i++) {
            const Cell *cell = view_cell(table, row, i);
            if (cell->text && *cell->text)
                put_text(out, cell->text);
            else if (!isnan(cell->number))
                fputs(units_raw(cell->number).text, out);
            else if (count == 1)
                fputs("\"\"", out); /* readers skip an empty line */
            putc(i + 1 < count ? ',' : '\n', out);
        }
    }
    return true;
}
