#include "process/setups.h"

#include <string.h>
#include <unistd.h>

#include "base/linger.h"
#include "process/destination.h"

/* What `mip recover` reads: the starting folder, then the settings, NUL-separated. */
#define SETUP_FILE "setup."

static void setup_clear(void *data)
{
    Setup *setup = data;
    g_autofree char *path = store_file(setup->setups->store, SETUP_FILE, setup->id);
    if (g_hash_table_remove(setup->setups->by_id, GUINT_TO_POINTER(setup->id)))
        unlink(path);
    g_hash_table_remove(setup->setups->by_content, setup->content);
    g_bytes_unref(setup->content);
    settings_free(setup->settings);
    for (unsigned i = 0; i < FEATURE_LIMIT; i++)
        g_free(setup->prepared[i]);
    g_free(setup->output);
}

static void setup_unref(void *setup)
{
    g_rc_box_release_full(setup, setup_clear);
}

void setup_release(const Setup *setup)
{
    linger(&setup->setups->recent, (void *)setup, setup_unref);
}

static Setup *add_setup(Setups *setups, GBytes *content)
{
    Setup *setup = g_rc_box_new0(Setup);
    setup->setups = setups;
    setup->content = g_bytes_ref(content);
    g_hash_table_insert(setups->by_content, content, setup);
    return setup;
}

static void read_settings(Setups *setups, Setup *setup, size_t skip, const char *folder)
{
    gsize size;
    const char *text = g_bytes_get_data(setup->content, &size);
    g_autoptr(GPtrArray) environment = g_ptr_array_new();
    for (size_t at = skip; at < size; at += strlen(text + at) + 1)
        g_ptr_array_add(environment, (void *)(text + at));
    g_ptr_array_add(environment, NULL);

    setup->settings = settings_read((char **)environment->pdata, folder);
    setup->output = destination_template(setup->settings->output, folder);
    setup->selection = g_hash_table_lookup(setups->selections, setup->settings->stages);
    if (!setup->selection) {
        setup->selection = selection_parse(setup->settings->stages);
        g_hash_table_insert(setups->selections, g_strdup(setup->settings->stages), (void *)setup->selection);
    }
    const Settings *settings = setup->settings;
    setup->is_asked_for = selection_is_users(setup->selection) || settings->torch ||
                          settings->is_sample_rate_set || settings->trace;
}

/* Answers are never taken back, so each is stored once. */
static uint32_t add_answer(Setups *setups, const void *bytes, size_t size)
{
    GBytes *key = g_bytes_new(bytes, size);
    uint32_t offset = GPOINTER_TO_UINT(g_hash_table_lookup(setups->answers, key));
    offset = offset ? offset : store_add_answer(setups->store, bytes, size);
    g_hash_table_insert(setups->answers, key, GUINT_TO_POINTER(offset));
    return offset;
}

void setup_describe_for_python(const Pattern *pattern, GString *lines)
{
    const Probe *probe = pattern->probe;
    const char *fields[] = {pattern->preset, pattern->label, pattern->module};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        g_autofree char *field = g_strdelimit(g_strdup(fields[i] ?: ""), "\t", ' ');
        g_string_append_printf(lines, "%s\t", field);
    }
    g_autofree char *name = g_strdelimit(g_strdup(pattern->name), "\t", ' ');
    g_string_append_printf(lines, "%s%s", pattern->excludes ? "!" : "", name);
    if (probe)
        g_string_append_printf(lines, "\t%u\t%d%s", probe->number, probe->is_optional, probe->words->str);
    g_string_append_c(lines, '\0');
}

static uint32_t write_welcome(Setups *setups, Setup *setup)
{
    g_autoptr(GString) python_patterns = g_string_new(NULL), environment = g_string_new(NULL);
    FOR_EACH_POINTER (const Pattern, pattern, setup->selection->patterns)
        if (pattern->is_python)
            setup_describe_for_python(pattern, python_patterns);
    const Features *features = setups->features;
    for (unsigned i = 0; i < features->count; i++)
        if (features->rows[i]->prepare)
            setup->prepared[i] =
                features->rows[i]->prepare(features->shared[i], setup->settings, setups->folder, environment);
    Welcome welcome = {
        .cuda = setup->settings->cuda,
        .torch = setup->settings->torch,
        .is_quiet = setup->settings->quiet,
        .collector = setup->settings->sample_rate ? getpid() : 0,
        .environment = add_answer(setups, environment->str, environment->len + 1),
        .python_patterns = add_answer(setups, python_patterns->str, python_patterns->len + 1),
    };
    return welcome.environment && welcome.python_patterns ? add_answer(setups, &welcome, sizeof welcome) : 0;
}

static void save_setup(const Setups *setups, const Setup *setup)
{
    g_autofree char *path = store_file(setups->store, SETUP_FILE, setup->id);
    g_autoptr(GString) saved = g_string_new_len(setups->folder, (gssize)strlen(setups->folder) + 1);
    g_string_append_len(saved, g_bytes_get_data(setup->content, NULL),
                        (gssize)g_bytes_get_size(setup->content));
    g_file_set_contents_full(path, saved->str, (gssize)saved->len, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

static void say_once(Setups *setups, const Setup *setup, const GPtrArray *sentences, GString *warnings)
{
    for (unsigned i = 0; i < sentences->len; i++)
        if (g_hash_table_add(setups->said, g_strdup(sentences->pdata[i])) && !setup->settings->quiet)
            say(warnings, "%s", (const char *)sentences->pdata[i]);
}

static GBytes *read_file(const char *path, GError **error)
{
    char *text;
    gsize size;
    return g_file_get_contents(path, &text, &size, error) ? g_bytes_new_take(text, size) : NULL;
}

static void make_ready(void *data, void *context)
{
    Setup *setup = data;
    Setups *setups = context;
    g_autoptr(GError) error = NULL;
    read_settings(setups, setup, 0, setups->folder);
    if (destination_check(setup->output, &error) && !(setup->welcome = write_welcome(setups, setup)))
        fail(&error, "the recording's folder, %s, is full", setups->store->folder);
    if ((setup->is_refused = error != NULL))
        g_ptr_array_add(setup->settings->warnings,
                        g_strconcat(error->message, "; the program runs unprofiled", NULL));
    else
        save_setup(setups, setup);
    setup->is_ready = true;
    futex_ring(&setups->store->recording->doorbell);
}

void setups_init(Setups *setups, Store *store, const Features *features, const char *folder)
{
    *setups = (Setups){
        .store = store,
        .folder = g_strdup(folder),
        .by_content = g_hash_table_new(g_bytes_hash, g_bytes_equal),
        .by_id = g_hash_table_new(NULL, NULL),
        .answers = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
        .selections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)selection_free),
        .features = features,
        .worker = worker_new("mip-setup", make_ready, setups),
        .said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
}

void setups_clear(Setups *setups)
{
    worker_free(setups->worker);
    g_queue_clear_full(&setups->recent, setup_unref);
    g_clear_pointer(&setups->first, setup_unref);
    g_hash_table_unref(setups->by_id);
    g_hash_table_unref(setups->answers);
    g_hash_table_unref(setups->by_content);
    g_hash_table_unref(setups->selections);
    g_hash_table_unref(setups->said);
    g_free(setups->folder);
}

const Setup *setups_welcome(Setups *setups, uint32_t serial, GError **error)
{
    g_autofree char *path = store_file(setups->store, SETTINGS_FILE, serial);
    g_autoptr(GBytes) content = read_file(path, error);
    unlink(path);
    Setup *setup = content ? g_hash_table_lookup(setups->by_content, content) : NULL;
    if (setup || !content)
        return setup ? g_rc_box_acquire(setup) : NULL;
    setup = add_setup(setups, content);
    setup->id = serial;
    /* Before the first there are no rings, and a thread would only delay the start. */
    if (g_hash_table_size(setups->by_content) == 1)
        make_ready(setup, setups);
    else
        worker_submit(setups->worker, setup);
    return setup;
}

void setups_welcome_early(Setups *setups)
{
    g_autoptr(GBytes) nothing = g_bytes_new_static("", 0);
    Setup *setup = add_setup(setups, nothing);
    setup->id = EARLY_SETUP;
    make_ready(setup, setups);
    g_autoptr(GString) unheard = g_string_new(NULL);
    setup_announce(setup, unheard);
    store_replace_early_welcome(setups->store, setup->welcome);
    setup_release(setup);
}

void setup_announce(const Setup *setup, GString *warnings)
{
    Setups *setups = setup->setups;
    if (!setup->is_refused) {
        g_hash_table_insert(setups->by_id, GUINT_TO_POINTER(setup->id), (void *)setup);
        setups->first = setups->first ? setups->first : g_rc_box_acquire((void *)setup);
    }
    say_once(setups, setup, setup->settings->warnings, warnings);
    say_once(setups, setup, setup->selection->warnings, warnings);
}

const Setup *setups_find(Setups *setups, uint32_t id)
{
    Setup *setup = g_hash_table_lookup(setups->by_id, GUINT_TO_POINTER(id));
    setup = setup ? setup : setups->first;
    return id && setup ? g_rc_box_acquire(setup) : NULL;
}

const Setup *setups_restore(Setups *setups, uint32_t id)
{
    g_autofree char *path = store_file(setups->store, SETUP_FILE, id);
    g_autoptr(GBytes) content = read_file(path, NULL);
    if (!content || !g_bytes_get_size(content))
        return NULL;
    const char *folder = g_bytes_get_data(content, NULL);
    Setup *setup = g_hash_table_lookup(setups->by_content, content);
    if (setup)
        return g_rc_box_acquire(setup);
    setup = add_setup(setups, content);
    read_settings(setups, setup, strlen(folder) + 1, folder);
    return setup;
}
