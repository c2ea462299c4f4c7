/* A sheet for each table, and one for the sentences. */
#include <dlfcn.h>
#include <xlsxwriter.h>

#include "render/formats.h"
#include "render/width.h"

enum { SHEET_ROWS = 1048576, CELL_CHARACTERS = 32767, WIDEST_COLUMN = 80 };

/* clang-format off */
#define FUNCTIONS(X) \
    X(workbook_new_opt) X(workbook_add_worksheet) X(workbook_add_format) X(workbook_close) X(format_set_bold) \
    X(worksheet_write_string) X(worksheet_write_number) X(worksheet_set_column) X(worksheet_freeze_panes) \
    X(lxw_strerror)
#define MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses): a declarator */
#define LOOK_UP(name) if (!(xlsx.name = dlsym(library, #name))) return false;
/* clang-format on */

static struct {
    FUNCTIONS(MEMBER)
} xlsx;

/* Not linked, because it brings libcrypto along, and every profiled program waits for `mip` to start. */
static bool load_library(void)
{
    void *library = dlopen("libxlsxwriter.so." LXW_SOVERSION, RTLD_NOW);
    if (!library)
        return false;
    FUNCTIONS(LOOK_UP)
    return true;
}

static void put_text(lxw_worksheet *sheet, unsigned row, unsigned column, const char *text,
                     lxw_format *format)
{
    g_autofree char *start =
        g_utf8_strlen(text, -1) > CELL_CHARACTERS ? g_utf8_substring(text, 0, CELL_CHARACTERS) : NULL;
    xlsx.worksheet_write_string(sheet, row, (lxw_col_t)column, start ? start : text, format);
}

static void put_table(lxw_worksheet *sheet, const TableView *table, lxw_format *bold)
{
    for (unsigned i = 0; i < table->columns->len; i++) {
        int width = MAX(width_of(view_column(table, i)->title), 10);
        for (unsigned row = 0; row < MIN(table->rows->len, 1000); row++)
            if (view_cell(table, row, i)->text)
                width = MAX(width, width_of(view_cell(table, row, i)->text));
        xlsx.worksheet_set_column(sheet, (lxw_col_t)i, (lxw_col_t)i, MIN(width + 2, WIDEST_COLUMN), NULL);
        put_text(sheet, 0, i, view_column(table, i)->title, bold);
    }
    xlsx.worksheet_freeze_panes(sheet, 1, 0);
    for (unsigned row = 0; row < table->rows->len; row++) {
        for (unsigned i = 0; i < table->columns->len; i++) {
            const Cell *cell = view_cell(table, row, i);
            if (cell->text)
                put_text(sheet, row + 1, i, cell->text, NULL);
            else if (!isnan(cell->number))
                xlsx.worksheet_write_number(sheet, row + 1, (lxw_col_t)i, cell->number, NULL);
        }
    }
}

static void put_sentences(lxw_worksheet *sheet, const View *view, lxw_format *bold)
{
    unsigned row = 0;
    put_text(sheet, row++, 0, view->document->title, bold);
    for (unsigned i = 0; i < view->tables->len; i++) {
        const Block *block = view_block(view, i);
        if (block && block->type != BLOCK_HEADING && block->type < BLOCK_TABLE)
            put_text(sheet, row++, 0, block->text, block->type == BLOCK_VERDICT ? bold : NULL);
    }
}

/* A name that Excel would refuse gives way to "Sheet3". */
static lxw_worksheet *add_sheet(lxw_workbook *book, const char *name)
{
    lxw_worksheet *sheet = xlsx.workbook_add_worksheet(book, name);
    return sheet ? sheet : xlsx.workbook_add_worksheet(book, NULL);
}

static bool put_sheets(lxw_workbook *book, const View *view, GError **error)
{
    lxw_format *bold = xlsx.workbook_add_format(book);
    xlsx.format_set_bold(bold);
    for (unsigned i = 0; i <= view->tables->len; i++) {
        bool last = i == view->tables->len;
        const TableView *table = last ? NULL : view->tables->pdata[i];
        if (last ? view->options.table != NULL : !table)
            continue;
        if (table && table->rows->len >= SHEET_ROWS)
            return fail(error, "table %s has more rows than a sheet's %d: use --top, or CSV",
                        table->table->key, SHEET_ROWS - 1);
        lxw_worksheet *sheet = add_sheet(book, table ? table->table->key : "about");
        if (!sheet)
            return fail(error, "cannot make a temporary file in %s", g_get_tmp_dir());
        if (table)
            put_table(sheet, table, bold);
        else
            put_sentences(sheet, view, bold);
    }
    return true;
}

bool write_xlsx(FILE *out, const void *data, GError **error)
{
    if (!load_library())
        return fail(error, "writing XLSX takes libxlsxwriter: %s", dlerror());
    /* The library writes only to a name. */
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fileno(out));
    lxw_workbook_options options = {.constant_memory = true, .tmpdir = (char *)g_get_tmp_dir()};
    lxw_workbook *book = xlsx.workbook_new_opt(path, &options);
    bool filled = put_sheets(book, data, error);
    lxw_error status = xlsx.workbook_close(book);
    return filled && (status == LXW_NO_ERROR ||
                      fail(error, "cannot write the workbook: %s", xlsx.lxw_strerror(status)));
}
