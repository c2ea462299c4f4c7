#include "hook/modules.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "hook/interest.h"
#include "hook/live.h"
#include "hook/patch.h"
#include "hook/stubs.h"
#include "session/request.h"
#include "session/session.h"

enum { MODULE_LIMIT = 8192 };

typedef struct {
    LoadedModule loaded;
    uint64_t identity; /* of its name and headers */
    uint64_t arrival;  /* the loader's count of loads when it was first seen */
    Patched patched;
    uint32_t plan;
    bool present;
} Module;

static Module modules[MODULE_LIMIT];
static _Atomic unsigned module_count;
static _Atomic uint64_t loads_seen, unloads_seen;

Listener *listeners;

Handles handles = {
    .version = CONTRACT_VERSION,
    .pid = &this_process.pid,
    .setup = &session.setup,
    .may_be_confined = &session.may_be_confined,
    .lock = &this_process.lock,
    .modules = modules,
    .module_count = &module_count,
    .module_size = sizeof(Module),
    .thunk = thunk_enter,
    .finish_transfer = finish_transfer,
};

typedef struct {
    bool started, changed, some_unloaded;
    unsigned next; /* the loader's order rarely changes, so a search starts after the last find */
} Census;

typedef struct {
    Module *module;
    ProcessBlock *block;
    bool may_be_running;
} Visit;

static int patch_module(struct dl_phdr_info *info, size_t size, void *data);

/* While a callback runs, no module can be unloaded. It holds a lock of the loader's, so it must neither
 * allocate nor wait. */
static int for_each_module(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data)
{
    /* A signal handler's calls would go uncounted, and it must not run a function that is half patched. */
    bool blocks_signals = callback == patch_module || !session.may_be_confined;
    uint64_t mask = blocks_signals ? sys_mask_signals(~0ULL) : 0;
    Thread *thread = thread_self();
    thread_mute(thread);
    int result = dl_iterate_phdr(callback, data);
    thread_unmute(thread);
    if (blocks_signals)
        sys_mask_signals(mask);
    return result;
}

static uint64_t hash_headers(const struct dl_phdr_info *info)
{
    return contract_hash(info->dlpi_phdr, info->dlpi_phnum * sizeof *info->dlpi_phdr);
}

static uint64_t identify(const struct dl_phdr_info *info)
{
    return hash_headers(info) ^ contract_hash(info->dlpi_name, strlen(info->dlpi_name));
}

static bool is_at(const Module *module, const struct dl_phdr_info *info)
{
    return module->loaded.base == info->dlpi_addr && module->loaded.headers == info->dlpi_phdr;
}

static bool is_off_limits(const struct dl_phdr_info *info)
{
    extern const Elf64_Ehdr __ehdr_start;
    return info->dlpi_addr &&
           (info->dlpi_addr == (uintptr_t)&__ehdr_start || info->dlpi_addr == _r_debug.r_ldbase ||
            info->dlpi_addr == getauxval(AT_SYSINFO_EHDR));
}

static LoadedModule describe_loaded(const struct dl_phdr_info *info)
{
    bool is_left_alone = is_off_limits(info);
    return (LoadedModule){
        info->dlpi_addr,  info->dlpi_phdr, info->dlpi_name, is_left_alone ? 0 : patch_reserve_arena(info),
        info->dlpi_phnum, is_left_alone,   is_left_alone};
}

static int count_module(struct dl_phdr_info *info, UNUSED size_t size, void *data)
{
    Census *census = data;
    if (!census->started) {
        census->started = true;
        census->some_unloaded = info->dlpi_subs != unloads_seen;
        census->changed = census->some_unloaded || info->dlpi_adds != loads_seen;
        loads_seen = info->dlpi_adds;
        unloads_seen = info->dlpi_subs;
        if (!census->changed)
            return 1;
    }
    for (unsigned i = 0; i < module_count; i++) {
        Module *known = &modules[(census->next + i) % module_count];
        if (is_at(known, info) && (!census->some_unloaded || (known->identity == identify(info) &&
                                                              patch_still_applies(&known->patched)))) {
            known->present = true;
            known->loaded.name = info->dlpi_name;
            census->next = (unsigned)(known - modules) + 1;
            return 0;
        }
    }
    if (module_count == MODULE_LIMIT)
        session_count_loss(LOSS_MODULES);
    else
        modules[module_count++] =
            (Module){describe_loaded(info), identify(info), loads_seen, .present = true};
    return 0;
}

static void forget_unloaded(void)
{
    unsigned kept = 0;
    for (Module *module = modules; module < modules + module_count; module++) {
        if (module->present) {
            module->present = false;
            modules[kept++] = *module;
        } else {
            patch_forget(&module->patched);
        }
    }
    module_count = kept;
}

/* The collector finds the working folder in /proc, where there is one. Returns the length written. */
static long write_folder(char *path, const char *name)
{
    struct stat folder;
    if (name[0] == '/' || sys(stat, "/proc/self/cwd", &folder) == 0)
        return 0;
    long size = sys(getcwd, path, TEXT_LIMIT - 1);
    if (size <= 0)
        return 0;
    path[size - 1] = '/';
    return size;
}

static long write_path(char *path, const char *name)
{
    long start = write_folder(path, name), length = (long)strnlen(name, (size_t)(TEXT_LIMIT - 1 - start));
    memcpy(path + start, name, (size_t)length);
    return start + length;
}

/* A program may have its OpenMP runtime linked in. */
static bool is_worth_asking(const struct dl_phdr_info *info, const ProcessBlock *block)
{
    bool is_picky = session_is_early() || (block->has_default_stages && *info->dlpi_name);
    return !is_picky || module_is_of_interest(info);
}

/* Finds nothing if the module is gone, or of no interest. */
static int describe_module(struct dl_phdr_info *info, UNUSED size_t size, void *data)
{
    Visit *visit = data;
    if (!is_at(visit->module, info) || !is_worth_asking(info, visit->block))
        return 0;
    char *path = visit->block->text;
    long length;
    if (info->dlpi_name[0])
        length = write_path(path, info->dlpi_name);
    else if (!getauxval(AT_BASE) || (length = sys(readlink, "/proc/self/exe", path, TEXT_LIMIT - 1)) < 0) {
        /* There is no /proc, or the loader was run as the program and was told what to load. */
        length = write_path(path, (const char *)getauxval(AT_EXECFN));
    }
    path[length] = '\0';
    visit->block->argument = hash_headers(info);
    return 1;
}

static int patch_module(struct dl_phdr_info *info, UNUSED size_t size, void *data)
{
    Visit *visit = data;
    if (!is_at(visit->module, info) || visit->module->identity != identify(info))
        return 0;
    visit->module->patched = patch_apply(visit->block->answer, info, visit->may_be_running);
    return 1;
}

static bool is_plan_in_use(uint32_t plan)
{
    for (const Module *module = modules; module < modules + module_count; module++)
        if (module->plan == plan)
            return true;
    return false;
}

static bool make_room_for_outcomes(void)
{
    if (session_room_for_outcomes() < OUTCOMES_PER_PLAN)
        session_forget_outcomes(is_plan_in_use);
    return session_room_for_outcomes() >= OUTCOMES_PER_PLAN;
}

static void plan_and_patch(Module *module, bool may_be_running)
{
    Visit visit = {module, session_block(), may_be_running};
    module->loaded.is_planned = true;
    bool can_ask = visit.block && visit.block->answered == visit.block->asked;
    if (!visit.block || (can_ask && !for_each_module(describe_module, &visit)))
        return;
    if (!can_ask || !request_ask(visit.block, REQUEST_PLAN) ||
        (visit.block->answer && !make_room_for_outcomes())) {
        session_count_loss(LOSS_MODULES);
    } else if (visit.block->answer) {
        module->plan = visit.block->answer;
        for_each_module(patch_module, &visit);
    }
}

/* Returns whether any module has yet to be planned. */
static bool take_census(void)
{
    Census census = {0};
    for_each_module(count_module, &census);
    if (census.changed)
        forget_unloaded();
    for (const Module *module = modules; module < modules + module_count; module++)
        if (!module->loaded.is_planned)
            return true;
    return false;
}

/* The loader lists a module early in dlopen, and that thread will soon patch it at a safe moment.
 * dladdr takes the lock that dlopen holds. Returns whether the session's lock is held again. */
static bool wait_for_other_loads(void)
{
    request_unlock();
    thread_mute(thread_self());
    dladdr(&(Dl_info){0}, &(Dl_info){0});
    thread_unmute(thread_self());
    return request_lock();
}

static void patch_new_modules(bool may_be_running)
{
    static _Atomic bool missed_a_load;
    if (!request_lock()) {
        if (!may_be_running)
            missed_a_load = true;
        return;
    }
    if (take_census()) {
        uint64_t latest = loads_seen;
        if (may_be_running && !wait_for_other_loads())
            return;
        may_be_running |= atomic_exchange(&missed_a_load, false);
        for (Module *module = modules; module < modules + module_count; module++)
            if (!module->loaded.is_planned && module->arrival <= latest)
                plan_and_patch(module, may_be_running);
    }
    request_unlock();
}

static int complete_path(struct dl_phdr_info *info, UNUSED size_t size, void *path)
{
    return strstr(info->dlpi_name, path) && snprintf(path, PATH_MAX, "%s", info->dlpi_name) > 0;
}

bool modules_complete_path(char path[PATH_MAX])
{
    return for_each_module(complete_path, path);
}

static int is_needed(struct dl_phdr_info *info, UNUSED size_t size, void *listener)
{
    return ((const Listener *)listener)->needs(info->dlpi_name);
}

static int visit_module(struct dl_phdr_info *info, UNUSED size_t size, void *data)
{
    Listener *listener = data;
    /* Another load has begun. Its modules may not be relocated yet, and its thread will visit all. */
    if (info->dlpi_adds != listener->looked_at)
        return 1;
    if (info->dlpi_subs != listener->unloads) {
        listener->unloads = info->dlpi_subs;
        listener->visited = 0;
        listener->start_over();
    }
    bool is_new = !listener->visited;
    for (unsigned i = module_count; !is_new && i && modules[i - 1].arrival > listener->visited; i--)
        is_new = is_at(&modules[i - 1], info);
    if (is_new)
        listener->visit(info);
    return 0;
}

/* False if the listener is up to date, or lacks what it needs. */
static bool visit_new_modules(Listener *listener)
{
    if (listener->looked_at == loads_seen || !request_lock())
        return false;
    take_census();
    uint64_t latest = loads_seen;
    bool has_needed = for_each_module(is_needed, listener);
    if (has_needed && !wait_for_other_loads())
        return false;
    listener->looked_at = latest;
    if (has_needed && !for_each_module(visit_module, listener))
        listener->visited = latest;
    request_unlock();
    return has_needed;
}

void modules_update(bool may_be_running)
{
    patch_new_modules(may_be_running);
    for (Listener *listener = listeners; listener; listener = listener->next)
        if ((!listener->needs || visit_new_modules(listener)) && listener->on_news)
            listener->on_news(may_be_running);
}

void modules_subscribe(Listener *listener)
{
    listener->next = listeners;
    listeners = listener;
}

bool modules_know(const void *handle)
{
    for (unsigned i = 0; i < module_count; i++)
        if (modules[i].loaded.base == ((const struct link_map *)handle)->l_addr)
            return true;
    return false;
}
