// Uses mip.h. Also compiles as C.
#include "mip.h"

#include "program.h"

KEEP void hooked(void)
{
    MIP_SCOPE("inner");
}

#ifdef __cplusplus
static void throws()
{
    MIP_SCOPE("throws");
    throw 1;
}
#endif

int main(void)
{
    mip_begin("before the reset");
    mip_end();
    mip_reset();
    char label[16];
    for (int i = 0; i < 6; i++) {
        snprintf(label, sizeof label, "étape %d", i % 2);
        mip_begin(label);
        hooked();
        if (i == 0)
            mip_fail();
        mip_end();
    }
    mip_end(); /* one too many */
    mip_snapshot();
    fflush(stdout);
    CHECK(system("cat mip-*.json 2>/dev/null | grep -c '\"ended\": *\"running\"'") >= 0);
#ifdef __cplusplus
    try {
        throws();
    } catch (int) {
    }
#endif
    return 0;
}
