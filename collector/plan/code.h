/* A module's machine code, decoded as far as moving it requires. */
#pragma once

#include <Zydis/Zydis.h>

#include "plan/module_file.h"

/* The code of one segment. */
typedef struct {
    const uint8_t *bytes; /* at `low` */
    uint64_t low, high;
} Code;

typedef struct {
    ZydisDecodedInstruction decoded;
    const uint8_t *bytes;
    uint64_t address, end;
    uint64_t target; /* of a direct branch or call, or what a rip-relative operand refers to */
    bool is_branch;  /* direct, calls included */
    bool is_rip_relative;
} Instruction;

/* The segment that holds an address. */
bool code_find(const ModuleFile *file, uint64_t address, Code *code);

bool code_decode(const Code *code, uint64_t address, Instruction *instruction);

static inline bool instruction_is(const Instruction *instruction, ZydisMnemonic mnemonic)
{
    return instruction->decoded.mnemonic == mnemonic;
}

/* The GOT slot that an entry of the PLT jumps through; 0 for other code. */
uint64_t code_plt_slot(const Code *code, uint64_t address);

/* The set of addresses that a function's code takes, as an ifunc does those of its implementations. */
GHashTable *code_find_addresses(const ModuleFile *file, uint64_t address, uint64_t size);
