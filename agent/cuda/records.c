#include "cuda/records.h"

#include <string.h>

#include "ring/ring.h"

bool record_write(GpuRecordType type, const void *record)
{
    Thread *thread = thread_self();
    Lane *lane = lane_acquire(thread, false);
    if (!lane)
        return false;
    bool has_room = true;
    for (unsigned i = 0; has_room && i < gpu_record_words(type); i++) {
        uint64_t word;
        memcpy(&word, (const uint64_t *)record + i, sizeof word);
        has_room = lane_put(lane, EVENT_GPU_DATA, word);
    }
    has_room = has_room && lane_put(lane, EVENT_GPU_RECORD, type);
    lane_release(thread, lane);
    return has_room;
}

void record_notice(GpuNoticeKind kind, uint64_t number)
{
    record_write(GPU_NOTICE, &(GpuNotice){kind, number});
}
