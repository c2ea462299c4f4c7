/* mip-wait COLLECTOR FOLDER: stands in for the collector while a program may yet turn out to be a short
 * command.
 *
 * A collector takes several times as long to start as a health check takes to run. So a program that has no
 * setting and no module of interest gets this first, which needs libc alone. The library has made the
 * recording; its plans are the standard input, whose lock keeps other runs from taking it for a dead one.
 * This becomes the collector when a process asks for something or the tree has lasted a while. If the tree
 * ends before that, it removes the recording. */
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "store/files.h"

static uint64_t read_deadline(void)
{
    Preface preface = {0};
    Welcome welcome = {0};
    bool is_read = pread(STDIN_FILENO, &preface, sizeof preface, 0) == sizeof preface &&
                   pread(STDIN_FILENO, &welcome, sizeof welcome, preface.early_welcome) == sizeof welcome;
    return is_read ? welcome.collector_due : 0;
}

/* A process that exits wakes the doorbell's futex without ringing it. Returns whether any is left, or is
 * still to join. */
static bool outwait(const Files *files, Header *header, uint64_t until)
{
    struct timespec deadline = {(time_t)(until / 1000000000), (long)(until % 1000000000)};
    for (bool is_due = false; !(header->serials && files_are_deserted(files));) {
        if (is_due)
            return true;
        is_due = header->doorbell || syscall(SYS_futex, &header->doorbell, FUTEX_WAIT_BITSET, 0, &deadline,
                                             NULL, FUTEX_BITSET_MATCH_ANY) != 0;
    }
    return false;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("mip-wait is for libmip.so to start\n", stderr);
        return 2;
    }
    const char *collector = argv[1], *folder = argv[2];
    Files files;
    Header *header = files_open(&files, folder, 0)
                         ? mmap(NULL, INDEX_OFFSET, PROT_READ | PROT_WRITE, MAP_SHARED, files.recording, 0)
                         : MAP_FAILED;
    uint64_t until = read_deadline();
    if (!until)
        return 1;
    if (header != MAP_FAILED &&
        posix_fallocate(files.recording, POOL_OFFSET, (off_t)STEP_IN_CHUNKS * CHUNK_SIZE) == 0)
        header->reserved = STEP_IN_CHUNKS;
    if (header == MAP_FAILED || outwait(&files, header, until))
        execl(collector, collector, "collect", "--take-over", folder, NULL);
    files_remove(folder);
    return 0;
}
