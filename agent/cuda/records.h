/* Writes the records of mip_gpu_contract.h to this thread's ring. */
#pragma once

#include <stdbool.h>

#include "mip_gpu_contract.h"

/* False if there was no room. `record` has gpu_record_words(type) words. */
bool record_write(GpuRecordType type, const void *record);

void record_notice(GpuNoticeKind kind, uint64_t number);
