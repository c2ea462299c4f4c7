#include "report/files.h"

#include <string.h>
#include <sys/stat.h>

enum { LOADS_AHEAD = 4 };

static int compare_names(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static bool add_folder(GPtrArray *files, const char *folder, GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, error);
    if (!entries)
        return false;
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    for (const char *name; (name = g_dir_read_name(entries));)
        if (g_pattern_match_simple("mip-*.json", name) && !g_str_has_suffix(name, ".trace.json"))
            g_ptr_array_add(found,
                            strcmp(folder, ".") == 0 ? g_strdup(name) : g_build_filename(folder, name, NULL));
    g_ptr_array_sort(found, compare_names);
    g_ptr_array_extend(files, found, NULL, NULL);
    return found->len ||
           fail(error, "there is no mip-*.json in %s: name a report, or record one with `mip run -- CMD`",
                strcmp(folder, ".") == 0 ? "this folder" : folder);
}

static gint64 modified_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec : 0;
}

static int newest_first(const void *left, const void *right)
{
    gint64 a = modified_at(*(char *const *)left), b = modified_at(*(char *const *)right);
    return a == b ? compare_names(right, left) : (a < b) - (a > b);
}

/* The same file twice would double every count. */
static bool is_repeat(GHashTable *seen, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 ||
        g_hash_table_add(seen,
                         g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino)))
        return false;
    warn("%s is named twice, and counted once", path);
    return true;
}

static void drop_repeats(GPtrArray *files)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < files->len;) {
        if (is_repeat(seen, files->pdata[i]))
            g_ptr_array_remove_index(files, i);
        else
            i++;
    }
}

typedef struct {
    const char *path;
    GThread *thread;
    GError *error;
} Load;

static void *load_file(void *data)
{
    Load *load = data;
    return report_load(load->path, &load->error);
}

/* A few files load ahead on threads. They are merged in order, so the result is always the same. */
static Report *merge_files(const GPtrArray *files, GError **error)
{
    g_autoptr(Report) merged = report_new();
    Load loads[LOADS_AHEAD];
    bool good = true;
    for (unsigned started = 0, done = 0; done < (good ? files->len : started); done++) {
        for (; good && started < MIN(files->len, done + LOADS_AHEAD); started++) {
            Load *next = &loads[started % LOADS_AHEAD];
            *next = (Load){.path = files->pdata[started]};
            next->thread = g_thread_try_new("load", load_file, next, NULL);
        }
        Load *load = &loads[done % LOADS_AHEAD];
        g_autoptr(Report) report = load->thread ? g_thread_join(load->thread) : load_file(load);
        if (report)
            report_merge(merged, report);
        else
            g_propagate_error(good ? error : NULL, load->error);
        good &= report != NULL;
    }
    report_derive(merged);
    return good ? g_steal_pointer(&merged) : NULL;
}

Report *report_open(char *const *paths, int count, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < count; i++) {
        if (!g_file_test(paths[i], G_FILE_TEST_IS_DIR))
            g_ptr_array_add(files, g_strdup(paths[i]));
        else if (!add_folder(files, paths[i], error))
            return NULL;
    }
    if (!count) {
        if (!add_folder(files, ".", error))
            return NULL;
        g_ptr_array_sort(files, newest_first);
        if (files->len > 1)
            warn("reading %s, the newest of %u reports here", (char *)files->pdata[0], files->len);
        g_ptr_array_set_size(files, 1);
    }
    drop_repeats(files);
    Report *report = files->len == 1 ? report_load(files->pdata[0], error) : merge_files(files, error);
    if (report && !report->suggestions->len)
        report_advise(report);
    return report;
}
