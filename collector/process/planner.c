#include "process/planner.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/lock.h"
#include "base/worker.h"

enum { NOTE_LIMIT = 10, MODULE_LIMIT = 4096, FILE_LIMIT = 8192, FIRST_NUMBER = 1 << 20 };
enum { NOT_SEARCHED = 1 }; /* in place of an offset */

struct Planner {
    Store *store;
    Worker *worker;
    GMutex
        planning; /* for these tables, which lead from a module and a selection to an offset in the plans */
    GHashTable *by_file, *by_content;
    bool has_buffer;

    GMutex lock;               /* for the rest */
    GHashTable *plans;         /* offset -> ModulePlan, which never changes */
    GHashTable *matched;       /* the text of each pattern that matched somewhere */
    GHashTable *excluded;      /* the Patterns that lost a match to an exclusion */
    GHashTable *python_misses; /* a py: pattern's text -> why no interpreter has matched it */
    GHashTable *miss_scores;   /* the same -> how telling that is */
    GPtrArray *modules;        /* SeenModule */
    GHashTable *fittings;      /* the first Pattern of a Fit -> Fitting */
    GPtrArray *numbered;       /* Pattern */
    GPtrArray *notes;          /* about modules that could not be planned */
};

typedef struct {
    Ticket ticket;
    int pid;
    const Selection *selection;
    char *path; /* as the loader has it */
    uint64_t hash;
} Job;

static uint32_t give_site(const Function *function, void *store)
{
    return store_add_name(store, NAME_HOOK, function_label(function));
}

/* The path as the collector must spell it. */
static char *locate(const Job *job)
{
    /* The kernel's name for a program that was run from memory, or has been replaced. */
    if (g_str_has_suffix(job->path, " (deleted)"))
        return g_strdup_printf("/proc/%d/exe", job->pid);
    g_autofree char *path = g_str_has_prefix(job->path, "/proc/self/")
                                ? g_strdup_printf("/proc/%d/%s", job->pid, job->path + strlen("/proc/self/"))
                            : job->path[0] == '/' ? g_strdup(job->path)
                                                  : g_strdup_printf("/proc/%d/cwd/%s", job->pid, job->path);
    char real[PATH_MAX];
    return realpath(path, real) ? g_strdup(real) : g_steal_pointer(&path);
}

typedef struct {
    Fit fit;
    const char *module;
    bool is_stripped;
} Fitting;

/* The probes may be in any one of the modules that their entries name. */
static void remember_fit(Planner *planner, const Fit *fit, const ModuleFile *file)
{
    if (!fit->missing || !g_hash_table_contains(planner->fittings, fit->first))
        g_hash_table_insert(planner->fittings, (void *)fit->first,
                            NEW(Fitting, *fit, g_intern_string(file->name), file->is_stripped));
}

static const Fitting *find_misfit(const Planner *planner, const char *preset)
{
    const Fitting *misfit = NULL;
    FOR_EACH_VALUE (const Fitting, each, planner->fittings)
        if (each->fit.first->preset == preset && each->fit.missing &&
            g_hash_table_contains(planner->fittings, each->fit.leader) &&
            (!misfit || each->fit.first->probe->number < misfit->fit.first->probe->number))
            misfit = each;
    return misfit;
}

bool planner_preset_fits(Planner *planner, const char *preset)
{
    HOLD(&planner->lock);
    return !find_misfit(planner, preset);
}

static void remember(Planner *planner, const ModuleFile *file, const char *loaded_as, ModulePlan *plan,
                     uint32_t offset, GHashTable *excluded)
{
    HOLD(&planner->lock);
    FOR_EACH_POINTER (const Function, function, plan->functions)
        FOR_EACH_POINTER (const Pattern, pattern, function->patterns)
            g_hash_table_add(planner->matched, pattern->text);
    FOR_EACH (const Fit, fit, plan->fits)
        remember_fit(planner, fit, file);
    FOR_EACH_KEY (void, pattern, excluded)
        g_hash_table_add(planner->excluded, pattern);
    SeenModule module = {g_intern_string(file->path), g_intern_string(file->name), g_intern_string(loaded_as),
                         file->is_stripped, module_file_is_program(file)};
    bool is_new = planner->modules->len < MODULE_LIMIT;
    FOR_EACH_POINTER (const SeenModule, seen, planner->modules)
        is_new &= seen->path != module.path || seen->loaded_as != module.loaded_as;
    if (is_new)
        g_ptr_array_add(planner->modules, g_memdup2(&module, sizeof module));
    if (offset)
        g_hash_table_insert(planner->plans, GUINT_TO_POINTER(offset), plan);
    else
        module_plan_free(plan);
}

/* The same for each copy of a module, as a program that unpacks itself makes; NULL without a build id. */
static char *name_content(const ModuleFile *file, const Job *job, const char *loaded_as)
{
    const void *id;
    ssize_t length = dwelf_elf_gnu_build_id(file->elf, &id);
    return length > 0 ? g_strdup_printf("%p %lx %zx %lx %d %s/%s", (const void *)job->selection,
                                        contract_hash(id, (uint64_t)length), file->size, job->hash,
                                        file->is_stripped, file->name, loaded_as)
                      : NULL;
}

static bool marks_stages(const ModuleFile *file)
{
    g_autoptr(GArray) slots =
        module_file_import_slots(file, (const char *const[]){"mip_api_1", "mip_requests_1", NULL});
    return slots->len;
}

static uint32_t make_plan(Planner *planner, const Job *job, const char *path, GError **error)
{
    g_autoptr(ModuleFile) file = module_file_open(path, error);
    if (!file)
        return 0;
    if (module_file_hash(file) != job->hash)
        return fail(error, "%s is not the file that the program loaded", path);
    g_autofree char *loaded_as = g_path_get_basename(job->path);
    g_autofree char *content = name_content(file, job, loaded_as);
    void *known;
    if (content && g_hash_table_lookup_extended(planner->by_content, content, NULL, &known))
        return GPOINTER_TO_UINT(known);
    g_autoptr(GHashTable) excluded = g_hash_table_new(NULL, NULL);
    ModulePlan *plan = module_plan_make(file, loaded_as, job->selection, excluded, give_site, planner->store);
    g_autoptr(GByteArray) image = g_steal_pointer(&plan->image);
    uint32_t offset = image ? store_add_answer(planner->store, image->data, image->len) : 0;
    if (image && !offset)
        fail(error, "there is no room for the patches of %s", path);
    remember(planner, file, loaded_as, plan, offset, excluded);
    if (content)
        g_hash_table_insert(planner->by_content, g_steal_pointer(&content), GUINT_TO_POINTER(offset));
    if (!planner->has_buffer &&
        (planner->has_buffer = offset || store_has_buffer(planner->store) || marks_stages(file)))
        store_reserve_buffer(planner->store);
    return offset;
}

static gboolean has_no_plan(G_GNUC_UNUSED void *key, void *offset, G_GNUC_UNUSED void *unused)
{
    return !offset;
}

static uint32_t find_or_make_plan(Planner *planner, const Job *job)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) planning = g_mutex_locker_new(&planner->planning);
    /* Generated modules come without end. */
    if (g_hash_table_size(planner->by_file) >= FILE_LIMIT) {
        g_hash_table_remove_all(planner->by_file);
        g_hash_table_foreach_remove(planner->by_content, has_no_plan, NULL);
    }
    g_autofree char *path = locate(job);
    struct stat file = {0};
    stat(path, &file);
    char *key = g_strdup_printf("%p %lx %lx %lx.%lx %lx %s", (const void *)job->selection, file.st_dev,
                                file.st_ino, file.st_mtim.tv_sec, file.st_mtim.tv_nsec, job->hash, job->path);
    void *offset;
    g_autoptr(GError) error = NULL;
    if (!g_hash_table_lookup_extended(planner->by_file, key, NULL, &offset))
        offset = GUINT_TO_POINTER(make_plan(planner, job, path, &error));
    offset = error ? GUINT_TO_POINTER(NOT_SEARCHED) : offset;
    g_hash_table_replace(planner->by_file, key, offset);

    HOLD(&planner->lock);
    if (error && planner->notes->len < NOTE_LIMIT)
        g_ptr_array_add(planner->notes,
                        g_strdup_printf("A module was not searched for stages: %s.", error->message));
    return GPOINTER_TO_UINT(offset);
}

static void work(void *data, void *planner)
{
    g_autofree Job *job = data;
    uint32_t offset = find_or_make_plan(planner, job);
    ticket_answer(&job->ticket, offset == NOT_SEARCHED ? 0 : offset, NULL);
    g_free(job->path);
}

Planner *planner_new(Store *store)
{
    Planner *planner = g_new(Planner, 1);
    *planner = (Planner){
        .store = store,
        .worker = worker_new("mip-plan", work, planner),
        .by_file = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .by_content = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .plans = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)module_plan_free),
        .matched = g_hash_table_new(g_str_hash, g_str_equal),
        .excluded = g_hash_table_new(NULL, NULL),
        .python_misses = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .miss_scores = g_hash_table_new(g_str_hash, g_str_equal),
        .modules = g_ptr_array_new_with_free_func(g_free),
        .fittings = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .numbered = g_ptr_array_new(),
        .notes = g_ptr_array_new_with_free_func(g_free),
    };
    return planner;
}

void planner_free(Planner *planner)
{
    worker_free(planner->worker);
    g_hash_table_unref(planner->by_file);
    g_hash_table_unref(planner->by_content);
    g_hash_table_unref(planner->plans);
    g_hash_table_unref(planner->matched);
    g_hash_table_unref(planner->excluded);
    g_hash_table_unref(planner->python_misses);
    g_hash_table_unref(planner->miss_scores);
    g_ptr_array_unref(planner->modules);
    g_hash_table_unref(planner->fittings);
    g_ptr_array_unref(planner->numbered);
    g_ptr_array_unref(planner->notes);
    g_free(planner);
}

void planner_plan(Planner *planner, Ticket ticket, int pid, const Selection *selection)
{
    Job job = {ticket, pid, selection, g_strndup(ticket.block->text, TEXT_LIMIT - 1), ticket.block->argument};
    worker_submit(planner->worker, g_memdup2(&job, sizeof job));
}

bool planner_plan_now(Planner *planner, int pid, const char *path, uint64_t hash, const Selection *selection,
                      uint32_t *offset)
{
    *offset = find_or_make_plan(planner, &(Job){.pid = pid, selection, (char *)path, hash});
    return *offset != NOT_SEARCHED;
}

GPtrArray *planner_plans_of(Planner *planner, uint64_t hash)
{
    HOLD(&planner->lock);
    GPtrArray *plans = g_ptr_array_new();
    FOR_EACH_VALUE (ModulePlan, plan, planner->plans)
        if (plan->hash == hash)
            g_ptr_array_add(plans, plan);
    return plans;
}

uint32_t planner_number_pattern(Planner *planner, const Pattern *pattern)
{
    HOLD(&planner->lock);
    unsigned index = planner->numbered->len;
    if (!g_ptr_array_find(planner->numbered, pattern, &index))
        g_ptr_array_add(planner->numbered, (void *)pattern);
    return FIRST_NUMBER + index;
}

const Pattern *planner_numbered_pattern(Planner *planner, uint32_t number)
{
    HOLD(&planner->lock);
    return number - FIRST_NUMBER < planner->numbered->len ? planner->numbered->pdata[number - FIRST_NUMBER]
                                                          : NULL;
}

const ModulePlan *planner_find(Planner *planner, uint32_t offset)
{
    HOLD(&planner->lock);
    return g_hash_table_lookup(planner->plans, GUINT_TO_POINTER(offset));
}

GPtrArray *planner_modules(Planner *planner)
{
    HOLD(&planner->lock);
    GPtrArray *copy = g_ptr_array_new();
    g_ptr_array_extend(copy, planner->modules, NULL, NULL);
    return copy;
}

void planner_add_notes(Planner *planner, GPtrArray *notes)
{
    HOLD(&planner->lock);
    FOR_EACH_POINTER (const char, note, planner->notes)
        g_ptr_array_add(notes, g_strdup(note));
    FOR_EACH_VALUE (const Fitting, each, planner->fittings)
        if (each == find_misfit(planner, each->fit.first->preset))
            g_ptr_array_add(notes,
                            g_strdup_printf("Requests are not followed: the preset %s does not fit this "
                                            "version of %s, which has no %s to hook%s.",
                                            each->fit.first->preset, each->module, each->fit.missing->name,
                                            each->is_stripped ? ", perhaps since it is stripped" : ""));
}

bool planner_has_matched(Planner *planner, const char *text)
{
    HOLD(&planner->lock);
    return g_hash_table_contains(planner->matched, text);
}

bool planner_was_excluded(Planner *planner, const Pattern *pattern)
{
    HOLD(&planner->lock);
    return g_hash_table_contains(planner->excluded, pattern);
}

void planner_note_match(Planner *planner, const Pattern *pattern)
{
    HOLD(&planner->lock);
    g_hash_table_add(planner->matched, pattern->text);
}

void planner_note_miss(Planner *planner, const Pattern *pattern, uint32_t score, const char *reason)
{
    HOLD(&planner->lock);
    if (!pattern || score <= GPOINTER_TO_UINT(g_hash_table_lookup(planner->miss_scores, pattern->text)))
        return;
    g_hash_table_insert(planner->miss_scores, pattern->text, GUINT_TO_POINTER(score));
    g_hash_table_insert(planner->python_misses, pattern->text, g_strdup(reason));
}

bool planner_has_missed(Planner *planner, const Pattern *pattern)
{
    HOLD(&planner->lock);
    return g_hash_table_contains(planner->python_misses, pattern->text);
}

char *planner_explain_miss(Planner *planner, const Pattern *pattern)
{
    HOLD(&planner->lock);
    const char *reason = g_hash_table_lookup(planner->python_misses, pattern->text);
    return g_strdup(reason ? reason : "no Python interpreter was found");
}
