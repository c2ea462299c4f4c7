#include "base/json_writer.h"
#include "render/formats.h"

static void write_rows(JsonWriter *json, const TableView *table)
{
    json_break_line(json);
    json_begin_array(json, table->table->key);
    for (unsigned row = 0; row < table->rows->len; row++) {
        json_break_line(json);
        json_begin_object(json, NULL);
        for (unsigned i = 0; i < table->columns->len; i++) {
            const Cell *cell = view_cell(table, row, i);
            if (cell->text)
                json_put_text(json, view_column(table, i)->title, cell->text);
            else
                json_put_number(json, view_column(table, i)->title, cell->number);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

bool write_json(FILE *out, const void *data, G_GNUC_UNUSED GError **error)
{
    const View *view = data;
    const Document *document = view->document;
    const ViewOptions *options = &view->options;
    bool whole = !options->table && !options->columns && !options->sort && options->top < 0 &&
                 options->depth <= 0 && options->fold == 0;
    if (whole && document->write_json) {
        document->write_json(out, document->json_data);
        return true;
    }
    g_autoptr(JsonWriter) json = json_writer_new(out);
    if (whole && document->json) {
        json_put_tree(json, NULL, document->json);
        return true;
    }
    json_begin_object(json, NULL);
    for (unsigned i = 0; i < view->tables->len; i++)
        if (view->tables->pdata[i])
            write_rows(json, view->tables->pdata[i]);
    json_end_object(json);
    return true;
}
