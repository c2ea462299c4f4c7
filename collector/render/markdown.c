#include <string.h>

#include "base/text.h"
#include "render/formats.h"

static bool is_markup(const char *text, const char *at)
{
    if (*at == '_')
        return at == text || !g_ascii_isalnum(at[-1]) || !g_ascii_isalnum(at[1]);
    bool opens_line = at == text + strspn(text, "0123456789 ");
    bool numbers_list = at > text && strchr(".)", *at) && at[1] == ' ';
    return strchr("\\`*[]<>|&~$#", *at) || (opens_line && (numbers_list || strchr("-+", *at)));
}

static void put_text(FILE *out, const char *before, const char *text, const char *after)
{
    g_autofree char *printable = text_printable(text);
    fputs(before, out);
    for (const char *at = g_strstrip(printable); *at; at++) {
        if (is_markup(printable, at))
            putc('\\', out);
        putc(*at, out);
    }
    fputs(after, out);
}

static void put_row(FILE *out, const View *view, const TableView *table, unsigned row)
{
    const Row *style = table_row(table->table, view_row(table, row));
    for (unsigned i = 0; i < table->columns->len; i++) {
        g_autofree char *text = view_cell_text(table, row, i, view->options.time_unit);
        fputs("| ", out);
        for (int level = 0; view_indents(table, i) && level < style->depth; level++)
            fputs("&emsp;", out);
        if (column_is_text(view_column(table, i)->column))
            put_text(out, "", text, " ");
        else
            fprintf(out, "%s ", text);
    }
    fputs("|\n", out);
}

static void put_table(FILE *out, const View *view, const TableView *table)
{
    for (unsigned i = 0; i < table->columns->len; i++)
        put_text(out, "| ", view_column(table, i)->title, " ");
    fputs("|\n", out);
    for (unsigned i = 0; i < table->columns->len; i++)
        fputs(column_is_text(view_column(table, i)->column) ? "|---" : "|--:", out);
    fputs("|\n", out);
    for (unsigned row = 0; row < table->rows->len; row++)
        put_row(out, view, table, row);
    g_autofree char *omissions = view_omissions(view, table);
    if (omissions)
        put_text(out, "\n", omissions, "\n");
}

static void put_code(FILE *out, const char *text)
{
    size_t longest = 2;
    for (const char *at = text; (at = strchr(at, '`')); at += strspn(at, "`"))
        longest = MAX(longest, strspn(at, "`"));
    g_autofree char *fence = g_strnfill(longest + 1, '`');
    fprintf(out, "%s\n%s\n%s\n", fence, text, fence);
}

bool write_markdown(FILE *out, const void *data, G_GNUC_UNUSED GError **error)
{
    static const char *const marks[BLOCK_CODE][2] = {
        [BLOCK_HEADING] = {"## ", "\n"}, [BLOCK_VERDICT] = {"**", "**\n"}, [BLOCK_PARAGRAPH] = {"", "\n"},
        [BLOCK_NOTE] = {"", "\n"},       [BLOCK_BULLET] = {"- ", "\n"},
    };
    const View *view = data;
    put_text(out, "# ", view->document->title, "\n");
    BlockType before = BLOCK_HEADING;
    for (unsigned i = 0; i < view->tables->len; i++) {
        const Block *block = view_block(view, i);
        if (!block || block->type == BLOCK_CHART)
            continue;
        if (block->type != BLOCK_BULLET || before != BLOCK_BULLET)
            putc('\n', out);
        before = block->type;
        if (block->type == BLOCK_TABLE)
            put_table(out, view, view->tables->pdata[i]);
        else if (block->type == BLOCK_CODE)
            put_code(out, block->text);
        else
            put_text(out, marks[block->type][0], block->text, marks[block->type][1]);
    }
    return true;
}
