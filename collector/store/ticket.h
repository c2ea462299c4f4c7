/* A request that a process is waiting on. Any thread may answer it, once. */
#pragma once

#include "mip_contract.h"

typedef struct {
    ProcessBlock *block; /* NULL if nobody is waiting */
    uint32_t number;
    _Atomic int *unanswered; /* the block is not freed until this is 0 */
} Ticket;

/* `text`, for the program's stderr, may be NULL. */
void ticket_answer(Ticket *ticket, uint32_t answer, const char *text);

/* Sleeps until a word of the recording differs from `seen` and is rung, or for that long. */
void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t ns);
void futex_ring(_Atomic uint32_t *word);
