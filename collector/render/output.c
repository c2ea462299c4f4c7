#include "render/output.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "render/formats.h"

static const struct {
    const char *extension;
    FileWriter write;
    bool for_machines, brief;
} formats[] = {
    [FORMAT_TEXT] = {".txt", write_text, false, true},
    [FORMAT_JSON] = {".json", write_json, true, false},
    [FORMAT_CSV] = {".csv", write_csv, true, false},
    [FORMAT_XLSX] = {".xlsx", write_xlsx, true, false},
    [FORMAT_MARKDOWN] = {".md", write_markdown, false, true},
    [FORMAT_HTML] = {".html", write_html, false, false},
    [FORMAT_FOLDED] = {".folded", write_folded, true, false},
};

/* Values are taken as file names so that GLib leaves their bytes alone. */
const GOptionEntry *output_flags(Output *output)
{
    const GOptionArg text = G_OPTION_ARG_FILENAME;
    const GOptionEntry flags[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &output->json, "Print JSON", NULL},
        {"output", 'o', 0, text, &output->path,
         "Write a .html, .json, .csv, .xlsx, .md, .txt or .folded file", "FILE"},
        {"table", 0, 0, text, &output->table, "Show this table alone", "NAME"},
        {"columns", 0, 0, text, &output->columns, "Pick and rename columns", "a,b=Title"},
        {"sort", 0, 0, text, &output->sort, "Sort by a column, largest first; or COLUMN:asc", "COLUMN"},
        {"top", 0, 0, text, &output->top, "Keep the first N rows of each table; 0 for all", "N"},
        {"depth", 0, 0, text, &output->depth, "Show N levels of a tree; 0 for all", "N"},
        {"fold", 0, 0, text, &output->fold, "Leave out the rows of a tree under this share", "PERCENT"},
        {"units", 0, 0, text, &output->units, "Show times in ns, us, ms or s; or auto", "UNIT"},
        {"color", 0, 0, text, &output->color, "auto, always or never", "WHEN"},
        {0},
    };
    output->flags = g_memdup2(flags, sizeof flags);
    return output->flags;
}

void output_clear(Output *output)
{
    char *texts[] = {output->path,  output->table, output->columns, output->sort, output->top,
                     output->units, output->depth, output->fold,    output->color};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_free(output->flags);
    *output = (Output){0};
}

static bool parse_format(const Output *output, Format *format, GError **error)
{
    *format = output->json ? FORMAT_JSON : FORMAT_TEXT;
    if (!output->path)
        return true;
    const char *extension = strrchr(output->path, '.');
    for (Format i = 0; extension && i < G_N_ELEMENTS(formats); i++) {
        if (g_ascii_strcasecmp(extension, formats[i].extension) != 0)
            continue;
        *format = i;
        return !output->json || i == FORMAT_JSON ||
               fail_usage(error, "--json and -o %s ask for different formats", output->path);
    }
    return fail_usage(error, "-o %s: the name must end in .html, .json, .csv, .xlsx, .md, .txt or .folded",
                      output->path);
}

static bool parse_count(const char *flag, const char *text, int *count, GError **error)
{
    gint64 value = -1;
    if (text && !g_ascii_string_to_signed(text, 10, 0, G_MAXINT, &value, NULL))
        return fail_usage(error, "%s takes a whole number from 0, not '%s'", flag, text);
    *count = (int)value;
    return true;
}

bool output_parse_percent(const char *flag, const char *text, double *percent, GError **error)
{
    char *end;
    *percent = g_ascii_strtod(text, &end);
    if (end == text || (*end && strcmp(end, "%") != 0) || !isfinite(*percent) || *percent < 0)
        return fail_usage(error, "%s takes a percentage such as 10%%, not '%s'", flag, text);
    return true;
}

static bool parse_units(const char *text, const Unit **unit, GError **error)
{
    return !text || strcmp(text, "auto") == 0 || (*unit = units_time_unit(text)) ||
           fail_usage(error, "--units takes auto, ns, us, ms or s, not '%s'", text);
}

static bool parse_color(const char *text, ColorChoice *color, GError **error)
{
    static const char *const names[] = {
        [COLOR_AUTO] = "auto", [COLOR_ALWAYS] = "always", [COLOR_NEVER] = "never"};
    for (*color = 0; *color < G_N_ELEMENTS(names); ++*color)
        if (!text || strcmp(text, names[*color]) == 0)
            return true;
    return fail_usage(error, "--color takes auto, always or never, not '%s'", text);
}

static bool parse(const Output *output, Format *format, ViewOptions *options, GError **error)
{
    if (!parse_format(output, format, error))
        return false;
    *options = (ViewOptions){.table = output->table,
                             .columns = output->columns,
                             .sort = output->sort,
                             .for_machines = formats[*format].for_machines,
                             .brief = formats[*format].brief};
    return parse_count("--top", output->top, &options->top, error) &&
           parse_count("--depth", output->depth, &options->depth, error) &&
           (!output->fold || output_parse_percent("--fold", output->fold, &options->fold, error)) &&
           parse_units(output->units, &options->time_unit, error) &&
           parse_color(output->color, &options->color, error);
}

bool output_check(Output *output, GError **error)
{
    ViewOptions options;
    return parse(output, &output->format, &options, error);
}

bool output_spares(const Output *output, char *const *inputs, int count, GError **error)
{
    struct stat target, input;
    if (!output->path || stat(output->path, &target) != 0)
        return true;
    for (int i = 0; i < count; i++)
        if (stat(inputs[i], &input) == 0 && input.st_dev == target.st_dev && input.st_ino == target.st_ino)
            return fail_usage(error, "%s is being read; write to another file", output->path);
    return true;
}

static bool emit(const Output *output, const Document *document, FILE *out, GError **error)
{
    Format format;
    ViewOptions options;
    if (!parse(output, &format, &options, error))
        return false;
    g_autoptr(View) view = view_new(document, &options, error);
    if (!view)
        return false;
    FileWriter write = formats[format].write;
    if (output->path)
        return replace_file(output->path, write, view, error);
    /* Flushed, so that in a log it comes before whatever stderr says of it. */
    return write(out, view, error) &&
           (fflush(out) == 0 || fail(error, "cannot write the output: %s", g_strerror(errno)));
}

bool output_emit(const Output *output, const Document *document, GError **error)
{
    return emit(output, document, stdout, error);
}

void output_print(const Document *document, FILE *out)
{
    emit(&(Output){0}, document, out, NULL);
}
