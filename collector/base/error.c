#include "base/error.h"

#include <stdio.h>

#include "base/text.h"

void say(GString *lines, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = text_printable(message);
    if (lines)
        g_string_append_printf(lines, "mip: %s\n", line);
    else
        fprintf(stderr, "mip: %s\n", line);
}
