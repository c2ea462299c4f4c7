#include "base/text.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

static bool reorders_text(gunichar c)
{
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

char *text_printable(const char *text)
{
    const char *plain_end = text;
    while (g_ascii_isprint(*plain_end))
        plain_end++;
    if (!*plain_end)
        return g_strdup(text);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == '\n' || c == '\t')
            c = ' ';
        g_string_append_unichar(out, g_unichar_iscntrl(c) || reorders_text(c) ? 0xfffd : c);
    }
    return g_string_free(out, FALSE);
}

char *text_as_typed(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == 0x2018 || c == 0x2019 || c == 0x201c || c == 0x201d)
            c = c < 0x201c ? '\'' : '"';
        bool is_odd_space = (c > 0x7f && g_unichar_isspace(c)) || c == 0x200b || c == 0xfeff;
        g_string_append_unichar(out, is_odd_space ? ' ' : c);
    }
    return g_string_free(out, FALSE);
}

unsigned text_distance(const char *a, const char *b)
{
    size_t width = strlen(b) + 1;
    g_autofree unsigned *rows = g_new0(unsigned, 3 * width);
    unsigned *row = rows, *above = rows + width, *two_above = rows + 2 * width;
    for (unsigned j = 0; j < width; j++)
        row[j] = j;
    for (unsigned i = 1; a[i - 1]; i++) {
        unsigned *oldest = two_above;
        two_above = above;
        above = row;
        row = oldest;
        row[0] = i;
        for (unsigned j = 1; j < width; j++) {
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return row[width - 1];
}
