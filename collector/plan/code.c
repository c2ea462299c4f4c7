#include "plan/code.h"

bool code_find(const ModuleFile *file, uint64_t address, Code *code)
{
    const uint8_t *bytes = module_file_code(file, address, &code->low, &code->high);
    code->bytes = bytes ? bytes - (address - code->low) : NULL;
    return bytes != NULL;
}

static bool decode_known(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, decoded));
}

/* Writes an older opening for an instruction of Intel's APX, which MKL uses and Zydis 4 does not know.
 * What follows has the same shape in both. Returns how many bytes it stands for, or 0. */
static size_t older_opening(const uint8_t *bytes, GByteArray *older)
{
    enum { REX2 = 0xd5, EVEX = 0x62, LEGACY_MAP = 4, JMPABS = 0xa1 };
    if (bytes[0] == REX2 && (bytes[1] & 0x80 || bytes[2] != JMPABS)) {
        g_byte_array_append(older, (const uint8_t[]){0x40 | (bytes[1] & 0x0f), 0x0f},
                            bytes[1] & 0x80 ? 2 : 1);
        return 2;
    }
    if (bytes[0] != EVEX)
        return 0;
    if ((bytes[1] & 7) != LEGACY_MAP) {
        /* A vector instruction that addresses through one of the new registers. */
        g_byte_array_append(older, (const uint8_t[]){EVEX, bytes[1] & 0xf7, bytes[2] | 4}, 3);
        return 3;
    }
    /* An integer instruction: stand in an addition with the same size of immediate. */
    static const uint8_t with_byte[] = {0x24, 0x2c, 0x6b, 0x80, 0x83, 0xc0, 0xc1};
    uint8_t opcode = bytes[4], is_test = (bytes[5] & 0x30) == 0, is_16_bit = (bytes[2] & 0x83) == 1;
    bool has_byte = memchr(with_byte, opcode, sizeof with_byte) || (opcode == 0xf6 && is_test);
    bool has_word = opcode == 0x69 || opcode == 0x81 || (opcode == 0xf7 && is_test);
    g_byte_array_append(older,
                        (const uint8_t[]){is_16_bit ? 0x66 : 0x40, has_byte   ? 0x83
                                                                   : has_word ? 0x81
                                                                              : 0x01},
                        2);
    return 5;
}

static bool decode_apx(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *decoded)
{
    uint8_t padded[2 * ZYDIS_MAX_INSTRUCTION_LENGTH + 1] = {0};
    memcpy(padded, bytes, MIN(size, ZYDIS_MAX_INSTRUCTION_LENGTH));
    unsigned prefixes =
        (unsigned)strspn((const char *)padded, "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3");
    g_autoptr(GByteArray) older = g_byte_array_append(g_byte_array_new(), padded, prefixes);
    size_t replaced = prefixes + older_opening(padded + prefixes, older);
    uint8_t shift = (uint8_t)(replaced - older->len);
    if (replaced == prefixes || replaced > ZYDIS_MAX_INSTRUCTION_LENGTH)
        return false;
    g_byte_array_append(older, padded + replaced, ZYDIS_MAX_INSTRUCTION_LENGTH);
    if (!decode_known(older->data, older->len, decoded) || decoded->raw.imm[0].is_relative)
        return false;
    decoded->length += shift;
    decoded->raw.modrm.offset += shift;
    decoded->raw.disp.offset += shift;
    return decoded->length <= MIN(size, ZYDIS_MAX_INSTRUCTION_LENGTH);
}

bool code_decode(const Code *code, uint64_t address, Instruction *instruction)
{
    ZydisDecodedInstruction *decoded = &instruction->decoded;
    if (address < code->low || address >= code->high)
        return false;
    instruction->bytes = code->bytes + (address - code->low);
    if (!decode_known(instruction->bytes, code->high - address, decoded) &&
        !decode_apx(instruction->bytes, code->high - address, decoded))
        return false;
    instruction->address = address;
    instruction->end = address + decoded->length;
    instruction->is_branch = decoded->raw.imm[0].is_relative;
    instruction->is_rip_relative = (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) &&
                                   decoded->raw.modrm.mod == 0 && decoded->raw.modrm.rm == 5 &&
                                   decoded->raw.disp.size == 32;
    instruction->target = instruction->end + (uint64_t)(instruction->is_branch ? decoded->raw.imm[0].value.s
                                                                               : decoded->raw.disp.value);
    return true;
}

GHashTable *code_find_addresses(const ModuleFile *file, uint64_t address, uint64_t size)
{
    GHashTable *addresses = g_hash_table_new(NULL, NULL);
    Code code;
    Instruction instruction = {.end = address};
    while (code_find(file, address, &code) && instruction.end - address < size &&
           code_decode(&code, instruction.end, &instruction)) {
        if (instruction_is(&instruction, ZYDIS_MNEMONIC_LEA) && instruction.is_rip_relative)
            g_hash_table_add(addresses, GSIZE_TO_POINTER(instruction.target));
        else if (instruction_is(&instruction, ZYDIS_MNEMONIC_MOV) &&
                 instruction.decoded.raw.imm[0].size >= 32)
            g_hash_table_add(addresses, GSIZE_TO_POINTER(instruction.decoded.raw.imm[0].value.u));
    }
    return addresses;
}

uint64_t code_plt_slot(const Code *code, uint64_t address)
{
    Instruction first;
    if (!code_decode(code, address, &first) ||
        (instruction_is(&first, ZYDIS_MNEMONIC_ENDBR64) && !code_decode(code, first.end, &first)))
        return 0;
    return instruction_is(&first, ZYDIS_MNEMONIC_JMP) && first.is_rip_relative ? first.target : 0;
}
