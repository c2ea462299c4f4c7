#include "plan/code.h"
#include "unit.h"

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

/* Encoded from Intel's APX specification. */
static const struct {
    const uint8_t *bytes;
    size_t length;
    unsigned displacement_at; /* of a rip-relative operand, which is 0x10 here; or 0 */
} apx[] = {
    {BYTES("\xd5\x08\x55"), 0},                                       /* pushp rbp */
    {BYTES("\xd5\x48\x8d\x05\x10\0\0\0"), 4},                         /* lea r16, [rip + 0x10] */
    {BYTES("\xd5\xc8\xaf\xc1"), 0},                                   /* imul r16, rcx */
    {BYTES("\x66\xd5\x10\x81\xc0\x34\x12"), 0},                       /* add r16w, 0x1234 */
    {BYTES("\x62\xd4\x8c\x18\xff\xf7"), 0},                           /* push2p r14, r15 */
    {BYTES("\x62\xf4\xfc\x10\x83\xc1\x08"), 0},                       /* add r16, rcx, 8 */
    {BYTES("\x62\xf4\xfc\x10\x81\x05\x10\0\0\0\x78\x56\x34\x12"), 6}, /* add r16, [rip + 0x10], imm32 */
    {BYTES("\x62\xf9\x7c\x48\x10\x40\x01"), 0},                       /* vmovups zmm0, [r16 + 64] */
};

START_TEST(apx_instructions_have_their_length_and_operand)
{
    uint8_t bytes[32] = {0};
    memcpy(bytes, apx[_i].bytes, apx[_i].length);
    Instruction instruction;
    ck_assert(code_decode(&(Code){bytes, 0x1000, 0x1000 + sizeof bytes}, 0x1000, &instruction));
    ck_assert_uint_eq(instruction.end, 0x1000 + apx[_i].length);
    ck_assert(instruction.is_rip_relative == (apx[_i].displacement_at != 0));
    if (instruction.is_rip_relative) {
        ck_assert_uint_eq(instruction.decoded.raw.disp.offset, apx[_i].displacement_at);
        ck_assert_uint_eq(instruction.target, instruction.end + 0x10);
    }
    ck_assert(!code_decode(&(Code){bytes, 0x1000, 0x1000 + apx[_i].length - 1}, 0x1000, &instruction));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, apx_instructions_have_their_length_and_operand, 0, G_N_ELEMENTS(apx));
}
