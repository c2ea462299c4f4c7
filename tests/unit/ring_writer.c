/* Stands in for the session around agent/ring/. */
#include "ring_writer.h"

#include "ring/ring.h"
#include "session/session.h"

Session session;
ThisProcess this_process;
intptr_t thread_offset;
static __thread Thread self = {.gate = GATE_SHUT};

ProcessBlock *session_block(void)
{
    return this_process.block;
}

bool session_in_borrowed_memory(void)
{
    return false;
}

void session_count_loss(Loss loss)
{
    this_process.block->losses[loss]++;
}

uint64_t session_monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void writer_attach(Header *recording, uint32_t chunks, ProcessBlock *block)
{
    thread_offset = (char *)&self - thread_pointer();
    session.recording = recording;
    session.chunk_limit = chunks;
    this_process.block = block;
    this_process.epoch = 3;
    this_process.is_original = true;
    ring_setup();
}

void writer_begin(uint32_t site, uint64_t key)
{
    ring_open_stage(EVENT_BEGIN, site, key);
}

void writer_end(uint32_t site, uint64_t key)
{
    ring_close_stage(EVENT_END, site, key);
}
