#include "render/output.h"
#include "render/width.h"
#include "unit.h"

static const Column columns[] = {
    {"label", "Stage", COLUMN_TEXT, 0},
    {"total_ms", "Total", COLUMN_MS, COLUMN_WEIGHT},
    {"calls", "Calls", COLUMN_COUNT, COLUMN_OPTIONAL},
    {"errors", "Errors", COLUMN_COUNT, COLUMN_SPARSE},
    {0},
};

static char *printed(const Document *document)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    output_print(document, out);
    fclose(out);
    return text;
}

START_TEST(a_tree_is_aligned_by_display_width)
{
    g_unsetenv("COLUMNS");
    g_autoptr(Document) document = document_new("test");
    Table *table = document_table(document, "stages", columns);
    table_add(table, cell_text("request"), cell_number(1500), cell_number(12345), cell_number(0));
    table_add(table, cell_text("分词"), cell_number(0.0123), cell_number(2))->depth = 1;
    table_add(table, cell_text("a"), cell_null(), cell_number(2))->depth = 2;
    table_add(table, cell_text("b"), cell_number(0.00085), cell_number(1))->depth = 1;
    g_autofree char *text = printed(document);
    ck_assert_str_eq(text, "Stage      Total   Calls\n"
                           "request   1.50 s  12,345\n"
                           "├─ 分词  12.3 µs       2\n"
                           "│  └─ a        -       2\n"
                           "└─ b      850 ns       1\n");
}
END_TEST

START_TEST(figures_round_up_into_the_next_unit)
{
    ck_assert(g_str_equal(units_time(999.6).text, "1.00 s"));
    ck_assert(g_str_equal(units_time(99.96).text, "100 ms"));
    ck_assert(g_str_equal(units_time(-0.5).text, "-500 µs"));
    ck_assert(g_str_equal(units_bytes(1.5 * 1024 * 1024).text, "1.50 MiB"));
    ck_assert(g_str_equal(units_flops(8.178e9).text, "8.18 GFLOP"));
    ck_assert(g_str_equal(units_count(-1234567).text, "-1,234,567"));
}
END_TEST

START_TEST(shortened_text_fits_and_stays_utf8)
{
    g_autofree char *text = width_shorten("分词器::e\u0301ncode_分词器", _i);
    ck_assert(g_utf8_validate(text, -1, NULL));
    ck_assert_int_le(width_of(text), _i);
    ck_assert_int_ge(width_of(text), _i - 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_tree_is_aligned_by_display_width);
    tcase_add_test(tests, figures_round_up_into_the_next_unit);
    tcase_add_loop_test(tests, shortened_text_fits_and_stays_utf8, 1, 22);
}
