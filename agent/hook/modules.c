#include "hook/modules.h"

#include <string.h>
#include <sys/auxv.h>

#include "base/thread.h"
#include "hook/patch.h"
#include "session/request.h"
#include "session/session.h"

enum { MODULE_LIMIT = 8192 };

typedef struct {
    uintptr_t base;
    const void *headers;
    uint64_t identity; /* of its name and headers */
    Patched patched;
    bool present, planned;
} Module;

static Module modules[MODULE_LIMIT];
static _Atomic unsigned module_count;
static unsigned long long loads_seen, unloads_seen;

typedef struct {
    bool started, changed, some_unloaded;
    unsigned next; /* the loader's order rarely changes, so a search starts after the last find */
} Census;

typedef struct {
    Module *module;
    ProcessBlock *block;
    bool may_be_running, found;
} Visit;

/* While a callback runs, no module can be unloaded. It holds a lock of the loader's, so it must neither
 * allocate nor wait. */
static void for_each_module(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data)
{
    Thread *thread = thread_self();
    thread_mute(thread);
    dl_iterate_phdr(callback, data);
    thread_unmute(thread);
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
    return module->base == info->dlpi_addr && module->headers == info->dlpi_phdr;
}

static bool is_off_limits(const struct dl_phdr_info *info)
{
    extern const Elf64_Ehdr __ehdr_start;
    return info->dlpi_addr &&
           (info->dlpi_addr == (uintptr_t)&__ehdr_start || info->dlpi_addr == _r_debug.r_ldbase ||
            info->dlpi_addr == getauxval(AT_SYSINFO_EHDR));
}

static int count_module(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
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
            census->next = (unsigned)(known - modules) + 1;
            return 0;
        }
    }
    if (module_count == MODULE_LIMIT)
        session_count_loss(LOSS_MODULES);
    else
        modules[module_count++] = (Module){info->dlpi_addr, info->dlpi_phdr, identify(info), .present = true,
                                           .planned = is_off_limits(info)};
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

static int describe_module(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    Visit *visit = data;
    if (!is_at(visit->module, info))
        return 0;
    char *path = visit->block->text;
    long length = (long)strnlen(info->dlpi_name, TEXT_LIMIT - 1);
    if (length)
        memcpy(path, info->dlpi_name, (size_t)length);
    else if (!getauxval(AT_BASE) || (length = sys(readlink, "/proc/self/exe", path, TEXT_LIMIT - 1)) < 0) {
        /* There is no /proc, or the loader was run as the program and was told what to load. */
        const char *program = (const char *)getauxval(AT_EXECFN);
        length = (long)strnlen(program, TEXT_LIMIT - 1);
        memcpy(path, program, (size_t)length);
    }
    path[length] = '\0';
    visit->block->argument = hash_headers(info);
    visit->found = true;
    return 1;
}

static int patch_module(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    Visit *visit = data;
    if (!is_at(visit->module, info) || visit->module->identity != identify(info))
        return 0;
    visit->module->patched = patch_apply(visit->block->answer, info, visit->may_be_running);
    return 1;
}

static void plan_and_patch(Module *module, bool may_be_running)
{
    Visit visit = {module, session_block(), may_be_running, false};
    module->planned = true;
    if (visit.block && visit.block->answered == visit.block->asked) {
        for_each_module(describe_module, &visit);
        if (!visit.found)
            return;
    }
    if (!visit.found || !request_ask(visit.block, REQUEST_PLAN) ||
        (visit.block->answer && session_room_for_outcomes() < OUTCOMES_PER_PLAN)) {
        if (visit.block)
            session_count_loss(LOSS_MODULES);
    } else if (visit.block->answer) {
        /* A handler must not run a function that is half patched. */
        uint64_t mask = sys_mask_signals(~0ULL);
        for_each_module(patch_module, &visit);
        sys_mask_signals(mask);
    }
}

void modules_update(bool may_be_running)
{
    if (!request_lock())
        return;
    Census census = {0};
    for_each_module(count_module, &census);
    if (census.changed) {
        forget_unloaded();
        for (Module *module = modules; module < modules + module_count; module++)
            if (!module->planned)
                plan_and_patch(module, may_be_running);
    }
    request_unlock();
}

bool modules_know(const void *handle)
{
    for (unsigned i = 0; i < module_count; i++)
        if (modules[i].base == ((const struct link_map *)handle)->l_addr)
            return true;
    return false;
}
