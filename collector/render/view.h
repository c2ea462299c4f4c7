/* A document as the user asked to see it: which tables, columns and rows, in what order. Every format
 * writes from this. It borrows the document. */
#pragma once

#include "base/error.h"
#include "render/document.h"

typedef enum { COLOR_AUTO, COLOR_ALWAYS, COLOR_NEVER } ColorChoice;

typedef struct {
    const char *table, *columns, *sort; /* as typed, or NULL */
    const char *preferred_columns;      /* as `columns`, but no error where they fit no table */
    int top;                            /* 0 for all; -1 when not given */
    int depth;                          /* 0 for all */
    double fold;                        /* tree rows under this percent of the whole are left out */
    const Unit *time_unit;
    ColorChoice color;
    bool for_machines; /* every column, headed by its key */
    bool brief;        /* obey each table's limit */
} ViewOptions;

typedef struct {
    const Column *column;
    unsigned index;
    char *title;
    char *renamed; /* the user's title, or NULL */
} ViewColumn;

typedef struct {
    const Table *table;
    GArray *columns; /* ViewColumn */
    GArray *rows;    /* unsigned: indexes into the table */
    GArray *parents; /* int for each row of the table, -1 at the top; NULL unless the table is a tree */
    bool flattened;  /* sorting took the tree apart, so that a label needs its path */
    bool chosen;     /* --columns applied to it */
    bool sorted;
} TableView;

typedef struct {
    const Document *document;
    ViewOptions options;
    GPtrArray
        *tables; /* for each block, its TableView; NULL if it is no table, or one that --table left out */
} View;

View *view_new(const Document *document, const ViewOptions *options, GError **error);
void view_free(View *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(View, view_free)

/* Block `index`, or NULL where --table left it out. */
const Block *view_block(const View *view, unsigned index);
/* For formats that hold one table: the first that --columns or --sort applied to, else the first; or NULL. */
const TableView *view_main_table(const View *view);

static inline const ViewColumn *view_column(const TableView *view, unsigned column)
{
    return &g_array_index(view->columns, ViewColumn, column);
}

static inline unsigned view_row(const TableView *view, unsigned row)
{
    return g_array_index(view->rows, unsigned, row);
}

static inline const Cell *view_cell(const TableView *view, unsigned row, unsigned column)
{
    return table_cell(view->table, view_row(view, row), view_column(view, column)->index);
}

/* Whether the column holds the labels of a tree that is shown as one. */
bool view_indents(const TableView *view, unsigned column);
/* A cell as people read it, on one line and safe for a terminal. The caller frees it. */
char *view_cell_text(const TableView *view, unsigned row, unsigned column, const Unit *time_unit);
/* The sentence on rows that were left out, or NULL. The caller frees it. */
char *view_omissions(const View *view, const TableView *table);
