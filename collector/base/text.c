#include "base/text.h"

#include <glib.h>
#include <stdbool.h>

static bool reorders_text(gunichar c)
{
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

char *text_printable(const char *text)
{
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
