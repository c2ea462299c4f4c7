#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arrays.h"
#include "base/cgroup.h"
#include "store/clock.h"
#include "store/reserve.h"

enum { UNFINISHED_SECONDS = 60 }; /* a folder with no recording in it may be one that is being made */

/* Where recordings are made, best first. */
static char **store_places(void)
{
    const char *places[] = {BEST_PLACE, g_getenv("XDG_RUNTIME_DIR"), g_getenv("TMPDIR"), "/tmp"};
    GPtrArray *found = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        if (places[i] && g_path_is_absolute(places[i]) &&
            !g_ptr_array_find_with_equal_func(found, places[i], g_str_equal, NULL))
            g_ptr_array_add(found, g_strdup(places[i]));
    g_ptr_array_add(found, NULL);
    return (char **)g_ptr_array_free(found, FALSE);
}

GPtrArray *store_list(bool of_all_users, const char *last)
{
    GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) places = store_places();
    for (char **place = places; *place; place++) {
        g_autoptr(GDir) listing = g_dir_open(*place, 0, NULL);
        for (const char *name; listing && (name = g_dir_read_name(listing));) {
            g_autofree char *path = g_build_filename(*place, name, NULL);
            struct stat folder;
            if (g_str_has_prefix(name, STORE_PREFIX) && lstat(path, &folder) == 0 &&
                S_ISDIR(folder.st_mode) && (of_all_users || folder.st_uid == geteuid()))
                g_ptr_array_add(folders, g_steal_pointer(&path));
        }
        if (last && g_str_has_prefix(last, *place))
            break;
    }
    return folders;
}

static Store *store_new(char *folder)
{
    return NEW(Store, .folder = folder, .files = {-1, -1, -1});
}

static bool map_recording(Store *store, int flags)
{
    void *mapping = mmap(NULL, recording_size(store->preface.chunk_limit), PROT_READ | PROT_WRITE, flags,
                         store->files.recording, 0);
    store->recording = mapping == MAP_FAILED ? NULL : mapping;
    store->is_held = g_malloc0((size_t)store->preface.chunk_limit + 1);
    return store->recording != NULL;
}

static Preface preface_make(uint32_t buffer_chunks, bool clock_is_tsc)
{
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    return (Preface){.version = CONTRACT_VERSION,
                     .pid_namespace = pid_namespace.st_ino,
                     .chunk_limit = buffer_chunks + RING_LIMIT,
                     .clock_is_tsc = clock_is_tsc,
                     .started = clock_is_tsc ? __builtin_ia32_rdtsc() : clock_monotonic_ns()};
}

/* Once its files are open, and it has as much of a preface as that. */
static bool set_up(Store *store, uint32_t buffer_chunks)
{
    g_autofree char *run = g_uuid_string_random();
    g_strlcpy(store->preface.run, run, sizeof store->preface.run);
    g_strlcpy(store->preface.host, g_get_host_name(), sizeof store->preface.host);
    store->preface.vdso_clock_offset = clock_vdso_offset();
    store->buffer_chunks = buffer_chunks;
    if (!reserve_bytes(store, 0, NAMES_OFFSET) || !map_recording(store, MAP_SHARED))
        return false;
    store->recording->names_used = SITE_FIRST;
    store->plans_size = (uint32_t)MAX(lseek(store->files.plans, 0, SEEK_END), (off_t)sizeof store->preface);
    return reserve_names(store, NAMES_AHEAD) && reserve_more_chunks(store) &&
           pwrite(store->files.plans, &store->preface, sizeof store->preface, 0) == sizeof store->preface &&
           reserver_start(store);
}

/* The buffer counts towards the program's own limit, past which it is killed. */
static uint32_t affordable_chunks(uint64_t buffer_mib)
{
    return (uint32_t)MIN(buffer_mib, MAX(cgroup_memory_limit() / SHARE_OF_FREE_SPACE >> 20, 1)) *
           MIB_IN_CHUNKS;
}

/* What no other folder would mend. */
static const char *limit_behind(int cause)
{
    return cause == EFBIG    ? "the size of a file (ulimit -f)"
           : cause == EMFILE ? "open files (ulimit -n)"
           : cause == ENOMEM ? "address space (ulimit -v)"
           : cause == EAGAIN ? "tasks (TasksMax, ulimit -u)"
                             : NULL;
}

Store *store_create(uint64_t buffer_mib, bool clock_is_tsc, GError **error)
{
    uint32_t buffer_chunks = affordable_chunks(buffer_mib);
    g_auto(GStrv) places = store_places();
    for (char **place = places; *place; place++) {
        g_autoptr(Store) store = store_new(g_build_filename(*place, STORE_PREFIX "XXXXXX", NULL));
        if (!g_mkdtemp(store->folder))
            continue;
        store->preface = preface_make(buffer_chunks, clock_is_tsc);
        if (files_open(&store->files, store->folder, O_CREAT | O_EXCL) && set_up(store, buffer_chunks))
            return g_steal_pointer(&store);
        const char *limit = limit_behind(errno);
        store_remove(store);
        if (limit)
            return fail_null(error, "cannot start the collector; raise the limit on %s", limit);
    }
    g_autofree char *list = g_strjoinv(", ", places);
    return fail_null(
        error, "a recording needs a writable folder with %d MiB free, and none of %s is one; set TMPDIR",
        SHARE_OF_FREE_SPACE + 1, list);
}

Store *store_take_over(const char *folder, int lock, GError **error)
{
    g_autoptr(Store) store = store_new(g_strdup(folder));
    if (!files_open(&store->files, folder, 0) || dup3(lock, store->files.plans, O_CLOEXEC) < 0 ||
        pread(lock, &store->preface, sizeof store->preface, 0) != sizeof store->preface ||
        store->preface.version != CONTRACT_VERSION || !store->preface.early_welcome)
        return fail_null(error, "%s holds no recording that waits for a collector", folder);
    if (set_up(store, affordable_chunks(DEFAULT_BUFFER_MIB)))
        return g_steal_pointer(&store);
    fail(error, "cannot take over %s: %s", folder, g_strerror(errno));
    store_remove(store);
    return NULL;
}

void store_replace_early_welcome(Store *store, uint32_t welcome)
{
    /* The library takes the end of `collector_due` as the sign that the rest is in place. */
    const size_t rest = offsetof(Welcome, collector_due);
    Welcome copy = {0};
    off_t place = store->preface.early_welcome;
    if (welcome && pread(store->files.plans, &copy, sizeof copy, welcome) == sizeof copy)
        pwrite(store->files.plans, &copy, rest, place);
    pwrite(store->files.plans, &(uint64_t){0}, sizeof(uint64_t), place + (off_t)rest);
}

bool store_is_orphaned(const char *folder)
{
    g_autoptr(Store) store = store_new(g_strdup(folder));
    store->files.plans = files_open_one(folder, PLANS_FILE, O_RDONLY);
    struct stat plans = {0}, made;
    bool is_made =
        store->files.plans >= 0 ? fstat(store->files.plans, &plans) != 0 || plans.st_size : errno != ENOENT;
    if (store->files.plans >= 0 && flock(store->files.plans, LOCK_SH | LOCK_NB) != 0)
        return false;
    if (!is_made && stat(folder, &made) == 0 && made.st_mtime + UNFINISHED_SECONDS < time(NULL))
        store_remove(store);
    store->files.presence = files_open_one(folder, PRESENCE_FILE, O_RDONLY);
    return is_made && store_is_deserted(store);
}

Store *store_open_abandoned(const char *folder, GError **error)
{
    g_autoptr(Store) store = store_new(g_strdup(folder));
    store->files.plans = files_open_one(folder, PLANS_FILE, O_RDONLY);
    store->files.recording = files_open_one(folder, RECORDING_FILE, O_RDONLY);
    store->files.presence = files_open_one(folder, PRESENCE_FILE, O_RDONLY);
    struct stat file;
    if (store->files.plans >= 0 && flock(store->files.plans, LOCK_EX | LOCK_NB) != 0) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_AGAIN, "the collector of %s is still running", folder);
    } else if (fstat(store->files.recording, &file) != 0 || file.st_size < POOL_OFFSET ||
               pread(store->files.plans, &store->preface, sizeof store->preface, 0) <= 0) {
        fail(error, "%s holds no recording", folder);
    } else if (store->preface.version != CONTRACT_VERSION) {
        fail(error, "%s was recorded by another version of mip; recover it with that one", folder);
    } else {
        store->chunks_reserved = store->preface.chunk_limit =
            (uint32_t)((file.st_size - POOL_OFFSET) / CHUNK_SIZE);
        if (map_recording(store, MAP_PRIVATE)) {
            store->names_reserved = MIN(store->recording->names_reserved, SITE_LIMIT);
            return g_steal_pointer(&store);
        }
        fail(error, "cannot map the recording in %s: %s", folder, g_strerror(errno));
    }
    return NULL;
}

void store_close(Store *store)
{
    reserver_stop(store);
    if (store->recording)
        munmap(store->recording, recording_size(store->preface.chunk_limit));
    files_close(&store->files);
    g_free(store->is_held);
    g_free(store->folder);
    g_free(store);
}

void store_remove(Store *store)
{
    files_remove(store->folder);
}

bool store_is_deserted(Store *store)
{
    return files_are_deserted(&store->files);
}
