#include <glib.h>

#include "base/text.h"
#include "unit.h"

START_TEST(printable_text_keeps_utf8_and_disarms_escapes)
{
    g_autofree char *text = text_printable("分词\x1b[2J\xff\n");
    ck_assert_str_eq(text, "分词\uFFFD[2J\uFFFD ");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, printable_text_keeps_utf8_and_disarms_escapes);
}
