/* The first line is a symbol; the rest is MIP_STAGES, which is parsed and matched against it. */
#include <string.h>

#include "plan/selection.h"
#include "plan/symbol_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *symbol = g_strndup(size ? (const char *)data : "", size);
    char *entries = strchr(symbol, '\n');
    if (!entries)
        return 0;
    *entries++ = '\0';
    g_autoptr(Selection) selection = selection_parse(entries);
    g_autofree char *name = symbol_plain_name(symbol);
    g_assert_cmpuint(symbol_stem_length(symbol), <=, strlen(symbol));
    for (unsigned i = 0; i < selection->patterns->len; i++) {
        const Pattern *pattern = selection->patterns->pdata[i];
        g_assert_true(g_utf8_validate(pattern->text, -1, NULL));
        pattern_matches_module(pattern, symbol);
        if (!pattern->is_python)
            pattern_matches_function(pattern, symbol, name);
    }
    return 0;
}
