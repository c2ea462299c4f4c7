#include "session/early.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "session/session.h"

enum { PATIENCE_NS = 100000000, LEAST_FREE_MIB = 32 };
enum { FIRST_CHUNKS = 8 }; /* a block and a ring for a few programs; mip-wait reserves more */

/* Where space is short, the collector weighs the other places. */
static bool has_space(void)
{
    struct statfs space = {0};
    sys(statfs, BEST_PLACE, &space);
    return space.f_bavail * (uint64_t)space.f_bsize >> 20 >= LEAST_FREE_MIB;
}

static bool make_folder(EarlyFolder folder)
{
    static const EarlyFolder template = BEST_PLACE "/" STORE_PREFIX "XXXXXX";
    static const char letters[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    uint64_t lot = (session_monotonic_ns() ^ (uint64_t)sys(getpid, 0) << 32) * 0x9e3779b97f4a7c15ULL >> 16;
    memcpy(folder, template, sizeof template);
    for (size_t i = sizeof BEST_PLACE "/" STORE_PREFIX - 1; folder[i]; i++, lot /= sizeof letters - 1)
        folder[i] = letters[lot % (sizeof letters - 1)];
    return sys(mkdir, folder, 0700) == 0;
}

static bool tsc_is_trusted(void)
{
    ClockSources sources = " ";
    long file = sys(open, CLOCK_SOURCES_FILE, O_RDONLY | O_CLOEXEC);
    sys(read, file, sources + 1, sizeof sources - 2);
    sys(close, file);
    return strstr(sources, TSC_SOURCE);
}

static bool write_plans(long file)
{
    typedef struct {
        Preface preface;
        Welcome welcome;
        char empty_list[8];
    } Plans;
    struct stat pid_namespace = {0};
    sys(stat, "/proc/self/ns/pid", &pid_namespace);
    bool is_tsc = tsc_is_trusted();
    uint64_t now = session_monotonic_ns();
    Plans plans = {.preface = {.version = CONTRACT_VERSION,
                               .pid_namespace = pid_namespace.st_ino,
                               .chunk_limit = DEFAULT_BUFFER_MIB * MIB_IN_CHUNKS + RING_LIMIT,
                               .clock_is_tsc = is_tsc,
                               .early_welcome = offsetof(Plans, welcome),
                               .started = is_tsc ? __builtin_ia32_rdtsc() : now},
                   .welcome = {.cuda = CUDA_EVENTS,
                               .collector = (int32_t)sys(getpid, 0),
                               .environment = offsetof(Plans, empty_list),
                               .python_patterns = offsetof(Plans, empty_list),
                               .collector_due = now + PATIENCE_NS}};
    return sys(write, file, &plans, sizeof plans) == sizeof plans;
}

static long create(long folder, const char *name)
{
    return sys(openat, folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool make_files(const char *path)
{
    long folder = sys(open, path, O_PATH | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    long plans = create(folder, PLANS_FILE), recording = create(folder, RECORDING_FILE);
    Header header = {.reserved = FIRST_CHUNKS};
    return sys(flock, plans, LOCK_EX) == 0 && create(folder, PRESENCE_FILE) >= 0 &&
           sys(fallocate, recording, 0, POOL_OFFSET, FIRST_CHUNKS * CHUNK_SIZE) == 0 &&
           sys(write, recording, &header, sizeof header) == sizeof header && write_plans(plans) &&
           sys(dup2, plans, STDIN_FILENO) == STDIN_FILENO;
}

bool early_make_recording(EarlyFolder folder)
{
    long mask = sys(umask, 077);
    bool has_folder = has_space() && make_folder(folder), is_made = has_folder && make_files(folder);
    sys(umask, mask);
    if (has_folder && !is_made)
        early_remove_recording(folder);
    return is_made;
}
