/* A language of its own, whose handler finds its frame through the unwinder, as LuaJIT's does. */
#include <setjmp.h>
#include <stdint.h>
#include <unwind.h>

#include "program.h"

static jmp_buf caught;
static uintptr_t handlers_frame;

KEEP _Unwind_Reason_Code personality(int version, _Unwind_Action actions, uint64_t class,
                                     struct _Unwind_Exception *exception, struct _Unwind_Context *context)
{
    (void)version, (void)class, (void)exception;
    printf("%lu bytes below\n", handlers_frame - _Unwind_GetCFA(context));
    if (actions & _UA_CLEANUP_PHASE)
        longjmp(caught, 1);
    return _URC_HANDLER_FOUND;
}

KEEP void thrower(void)
{
    static struct _Unwind_Exception exception = {.exception_class = 0x4f574e4c414e4700};
    _Unwind_RaiseException(&exception);
    abort();
}

KEEP void catcher(void)
{
    __asm__(".cfi_personality 0x1b, personality");
    handlers_frame = (uintptr_t)__builtin_frame_address(0);
    if (!setjmp(caught))
        thrower();
}

int main(void)
{
    for (int i = 0; i < 3; i++)
        catcher();
    return 0;
}
