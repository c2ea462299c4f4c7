/* Marks ranges with NVTX's own headers. With -DTOOL, it is another tool that NVTX can be given to. */
#if defined(TOOL)
#include <stdio.h>

int InitializeInjectionNvtx2(void *get_table)
{
    return get_table && puts("the other tool was initialized") > 0;
}
#elif __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include "program.h"
#include "stand_in.h"

static void *end_range(void *range)
{
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

int main(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("engine");
    nvtxEventAttributes_t layer = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = nvtxDomainRegisterStringA(domain, "layer")};
    CUcontext context;
    CHECK(!cuInit(0) && !cuCtxCreate_v2(&context, 0, 0));
    CUfunction kernel = stand_in_kernel("gemm");
    for (int i = 0; i < 3; i++) {
        char numbered[64];
        snprintf(numbered, sizeof numbered, "aten::mm, seq = %d, op_id = %d", i, i);
        nvtxRangeId_t request = nvtxRangeStartA("request");
        int outer = nvtxRangePushW(L"décode 語"), inner = nvtxRangePushA(numbered);
        CHECK(!cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&(double){100}}, NULL));
        int popped = nvtxRangePop();
        nvtxDomainRangePushEx(domain, &layer);
        nvtxRangePop();
        nvtxDomainRangePop(domain);
        printf("%d %d %d %d\n", outer, inner, popped, nvtxRangePop() < 0);
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, end_range, &request) && !pthread_join(thread, NULL));
    }
    return 0;
}
#endif
