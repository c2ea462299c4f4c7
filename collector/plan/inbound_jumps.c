#include "plan/inbound_jumps.h"

#include <string.h>

enum {
    NEIGHBOURHOOD = 1024,  /* around a function */
    PIECE_LIMIT = 1 << 16, /* of code that it jumps to */
    DECODING_LIMIT = 1 << 20,
    TABLE_LIMIT = 4096, /* entries */
    DISPATCH_SIZE = 48, /* at most, from a switch's range check to its jump */
};

static bool is_displaced(Entrance entrance, uint64_t address)
{
    return address > entrance.start && address < entrance.moved_end;
}

/* Where the bytes at `at` would lead if they were a jump or a call; else 0. */
static uint64_t apparent_target(const Code *code, uint64_t at)
{
    const uint8_t *bytes = code->bytes + (at - code->low);
    if (at + 2 <= code->high && (bytes[0] == 0xeb || (bytes[0] & 0xf0) == 0x70))
        return at + 2 + (uint64_t)(int8_t)bytes[1];
    if (at + 5 > code->high ||
        ((bytes[0] & 0xfe) != 0xe8 && ((bytes[0] & 0xf0) != 0x80 || at == code->low || bytes[-1] != 0x0f)))
        return 0;
    int32_t distance;
    memcpy(&distance, bytes + 1, sizeof distance);
    return at + 5 + (uint64_t)distance;
}

/* Decodes from an instruction at `from`. What cannot be decoded is taken for the worst. */
static bool is_true_branch(const Code *code, uint64_t from, uint64_t at, uint64_t target)
{
    Instruction instruction = {.end = from};
    while (instruction.end <= at)
        if (!code_decode(code, instruction.end, &instruction))
            return true;
    return instruction.is_branch && instruction.target == target;
}

/* Any bytes that would be a jump into the entrance are suspects; decoding their function tells. */
static bool range_enters(const ModuleFile *file, const Code *code, Entrance entrance, uint64_t first,
                         uint64_t last)
{
    for (uint64_t at = first; at < MIN(last, code->high); at++) {
        uint64_t target = apparent_target(code, at);
        if (!is_displaced(entrance, target) || at == entrance.start || is_displaced(entrance, at))
            continue;
        uint64_t owner = MAX(module_file_start_before(file, at), at >= entrance.start ? entrance.start : 0);
        if (is_true_branch(code, owner < code->low || at - owner > DECODING_LIMIT ? first : owner, at,
                           target))
            return true;
    }
    return false;
}

/* A compiler puts a function's rare paths, such as its catch blocks, far away; they jump back. */
static bool piece_enters(const ModuleFile *file, const Code *code, Entrance entrance, uint64_t target,
                         GHashTable *searched)
{
    if (target < code->low || target >= code->high || code_plt_slot(code, target))
        return false;
    uint64_t first = module_file_start_before(file, target);
    if (first < code->low || target - first > PIECE_LIMIT)
        first = target;
    uint64_t last = MIN(module_file_start_after(file, target), target + PIECE_LIMIT);
    return g_hash_table_add(searched, GSIZE_TO_POINTER(first)) &&
           range_enters(file, code, entrance, first, last);
}

/* A table has addresses of 8 bytes, or 4-byte distances from itself. */
static bool table_enters(const ModuleFile *file, const Code *code, Entrance entrance, uint64_t table,
                         size_t width, uint64_t length)
{
    bool has_start = false, has_label = false;
    for (uint64_t i = 0, target = 0; i < length; i++) {
        if (!module_file_read(file, table + i * width, &target, width))
            break;
        if (width == sizeof(int32_t))
            target = table + (uint64_t)(int32_t)target;
        if (target < code->low || target >= code->high)
            break;
        if (is_displaced(entrance, target))
            return true;
        has_start |= target == entrance.start;
        has_label |= target > entrance.start && target < entrance.end;
    }
    /* Without other labels it is a table of functions, and a jump through it is a call. */
    return has_start && has_label;
}

/* The address that it loads or indexes, or 0. */
static uint64_t address_taken(const Instruction *instruction)
{
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    if (instruction->is_rip_relative)
        return instruction_is(instruction, ZYDIS_MNEMONIC_LEA) ? instruction->target : 0;
    bool has_no_base = (decoded->attributes & ZYDIS_ATTRIB_HAS_SIB) && decoded->raw.modrm.mod == 0 &&
                       decoded->raw.sib.base == 5;
    return has_no_base ? (uint64_t)decoded->raw.disp.value : 0;
}

/* What a function's code tells of its jump tables. */
typedef struct {
    GArray *addresses;           /* any of which may be one */
    uint64_t length;             /* of the longest; 0 if it has no indirect jump */
    uint64_t compared;           /* the latest constant that was compared with */
    uint64_t checked, check_end; /* the latest range check: the highest value that passes, and its place */
} Switches;

static void note_for_switches(Switches *switches, const Instruction *instruction)
{
    uint64_t address = address_taken(instruction);
    if (address)
        g_array_append_val(switches->addresses, address);
    if (instruction_is(instruction, ZYDIS_MNEMONIC_CMP)) {
        bool has_constant = instruction->decoded.raw.imm[0].size;
        switches->compared =
            has_constant ? MIN(instruction->decoded.raw.imm[0].value.u, TABLE_LIMIT) : TABLE_LIMIT;
    } else if (instruction_is(instruction, ZYDIS_MNEMONIC_JNBE)) {
        switches->checked = switches->compared;
        switches->check_end = instruction->end;
    } else if (instruction_is(instruction, ZYDIS_MNEMONIC_JMP) && !instruction->is_branch &&
               !instruction->is_rip_relative) {
        bool is_checked = instruction->address - switches->check_end <= DISPATCH_SIZE;
        switches->length = MAX(switches->length, is_checked ? switches->checked + 1 : TABLE_LIMIT);
    }
}

static bool switches_enter(const ModuleFile *file, const Code *code, Entrance entrance,
                           const Switches *switches)
{
    for (unsigned i = 0; switches->length && i < switches->addresses->len; i++) {
        uint64_t address = g_array_index(switches->addresses, uint64_t, i);
        if (is_displaced(entrance, address) ||
            table_enters(file, code, entrance, address, sizeof(int32_t), switches->length) ||
            table_enters(file, code, entrance, address, sizeof(uint64_t), switches->length))
            return true;
    }
    return false;
}

static bool body_enters(const ModuleFile *file, const Code *code, Entrance entrance)
{
    g_autoptr(GHashTable) searched = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    Switches switches = {addresses, .compared = TABLE_LIMIT, .checked = TABLE_LIMIT};
    Instruction instruction;
    for (uint64_t at = entrance.start; at < entrance.end; at = instruction.end) {
        if (!code_decode(code, at, &instruction)) {
            instruction.end = at + 1;
            continue;
        }
        note_for_switches(&switches, &instruction);
        if (instruction.is_branch && !instruction_is(&instruction, ZYDIS_MNEMONIC_CALL) &&
            (instruction.target < entrance.start || instruction.target >= entrance.end) &&
            piece_enters(file, code, entrance, instruction.target, searched))
            return true;
    }
    return switches_enter(file, code, entrance, &switches);
}

bool inbound_jumps_enter(const ModuleFile *file, const Code *code, Entrance entrance)
{
    /* Hand-written functions share code, as glibc's mempcpy does by jumping to memcpy + 3. */
    uint64_t first = entrance.start - MIN(NEIGHBOURHOOD, entrance.start - code->low);
    return range_enters(file, code, entrance, first, entrance.end + NEIGHBOURHOOD) ||
           body_enters(file, code, entrance);
}
