/* Where text goes, and how a table is laid out there. */
#pragma once

#include "render/view.h"

typedef struct {
    FILE *out;
    int width; /* G_MAXINT in a pipe or file, unless COLUMNS is set */
    bool color;
} Terminal;

Terminal terminal_for(FILE *out, ColorChoice color);

/* Prints `text`, which is printable already, and ends the line. */
void terminal_line(const Terminal *terminal, Tone tone, const char *text);

void terminal_table(const Terminal *terminal, const TableView *view, const Unit *time_unit);
