/* The library's end of the rings, for ring_test.c, which cannot include the library's own headers. */
#pragma once

#include "mip_contract.h"

/* Before any thread writes. */
void writer_attach(Header *recording, uint32_t chunks, ProcessBlock *block);

void writer_begin(uint32_t site, uint64_t key);
void writer_end(uint32_t site, uint64_t key);
