/* Where the stand-in CUPTI puts each field of a record. */
#pragma once

enum { RECORD_START = 16, RECORD_END = 24, RECORD_SIZE = 216, CALLBACK_CORRELATION = 64 };
enum {
    KERNEL_DEVICE = 40,
    KERNEL_STREAM = 48,
    KERNEL_GRID = 52,
    KERNEL_BLOCK = 64,
    KERNEL_CORRELATION = 92,
    KERNEL_NAME = 104
};
enum {
    COPY_SOURCE = 5,
    COPY_DESTINATION = 6,
    COPY_BYTES = 8,
    COPY_DEVICE = 32,
    COPY_STREAM = 40,
    COPY_CORRELATION = 44
};
