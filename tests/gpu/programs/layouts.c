/* Compiles only if the library's declarations, and the stand-in CUPTI's, agree with the toolkit's headers.
 * It prints the table of wrapped functions. */
#if __has_include(<cupti.h>) && __has_include("cuda/cupti_api.h")
#include <cuda.h>
#include <cupti.h>
#include <stdio.h>

#include "cuda/cupti_api.h"
#include "cuda/functions.h"
#include "cupti_records.h"

#define SAME(a, b) _Static_assert((long)(a) == (long)(b), #a " is not " #b);
#define AT(ours, field, theirs, their_field) SAME(offsetof(ours, field), offsetof(theirs, their_field))
#define FIELD(ours, field, theirs, their_field)                                                              \
    AT(ours, field, theirs, their_field) SAME(sizeof((ours *)0)->field, sizeof((theirs *)0)->their_field)

/* clang-format off */
SAME(DRIVER_NOT_READY, CUDA_ERROR_NOT_READY) SAME(CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED)
SAME(RESOLVE_PER_THREAD, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) SAME(0, CU_STREAM_CAPTURE_STATUS_NONE)
SAME(POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) SAME(OPERAND_POINTER, CU_MEMCPY_OPERAND_TYPE_POINTER)
SAME(TYPE_HOST, CU_MEMORYTYPE_HOST) SAME(TYPE_UNIFIED, CU_MEMORYTYPE_UNIFIED) SAME(0, CU_EVENT_DEFAULT)
SAME(ERROR_SUBSCRIBED, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) SAME(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API)
SAME(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) SAME(RECORD_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
SAME(RECORD_COPY, CUPTI_ACTIVITY_KIND_MEMCPY) SAME(RECORD_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2)
SAME(RECORD_MEMSET, CUPTI_ACTIVITY_KIND_MEMSET) SAME(KIND_PAGEABLE, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
SAME(KIND_PINNED, CUPTI_ACTIVITY_MEMORY_KIND_PINNED) SAME(1, CUPTI_DRIVER_TRACE_CBID_SIZE < 2000)

AT(LaunchConfig, grid, CUlaunchConfig, gridDimX) AT(LaunchConfig, block, CUlaunchConfig, blockDimX)
FIELD(LaunchConfig, stream, CUlaunchConfig, hStream)
#define SIDE(ours, side, theirs, prefix) FIELD(ours, side.place.type, theirs, prefix##MemoryType) \
    FIELD(ours, side.place.host, theirs, prefix##Host) FIELD(ours, side.place.device, theirs, prefix##Device)
#define COPY(ours, theirs) SIDE(ours, source, theirs, src) SIDE(ours, destination, theirs, dst) \
    FIELD(ours, width, theirs, WidthInBytes) FIELD(ours, height, theirs, Height) SAME(sizeof(ours), sizeof(theirs))
COPY(Copy2D, CUDA_MEMCPY2D) COPY(Copy3D, CUDA_MEMCPY3D) COPY(Copy3D, CUDA_MEMCPY3D_PEER)
FIELD(Copy3D, depth, CUDA_MEMCPY3D, Depth) SAME(sizeof(BatchCopy3D), sizeof(CUDA_MEMCPY3D_BATCH_OP))
FIELD(BatchCopy3D, source.pointer, CUDA_MEMCPY3D_BATCH_OP, src.op.ptr.ptr)
FIELD(BatchCopy3D, destination.type, CUDA_MEMCPY3D_BATCH_OP, dst.type)
FIELD(BatchCopy3D, width, CUDA_MEMCPY3D_BATCH_OP, extent.width)

#define WORK(ours, theirs) FIELD(ours, start, theirs, start) FIELD(ours, end, theirs, end) \
    FIELD(ours, device, theirs, deviceId) FIELD(ours, stream, theirs, streamId)
#define KERNEL(n) WORK(KernelRecord, CUpti_ActivityKernel##n) AT(KernelRecord, grid, CUpti_ActivityKernel##n, gridX) \
    AT(KernelRecord, block, CUpti_ActivityKernel##n, blockX) FIELD(KernelRecord, name, CUpti_ActivityKernel##n, name) \
    FIELD(KernelRecord, correlation, CUpti_ActivityKernel##n, correlationId)
#define TRANSFER(theirs, id) WORK(CopyRecord, theirs) FIELD(CopyRecord, bytes, theirs, bytes) \
    FIELD(CopyRecord, id, theirs, correlationId)
#define MEMCPY(theirs, id) TRANSFER(theirs, id) FIELD(CopyRecord, source, theirs, srcKind) \
    FIELD(CopyRecord, destination, theirs, dstKind)
KERNEL(6) KERNEL(7) KERNEL(8) KERNEL(9) KERNEL(10)
MEMCPY(CUpti_ActivityMemcpy4, correlation) MEMCPY(CUpti_ActivityMemcpy5, correlation) MEMCPY(CUpti_ActivityMemcpy6, correlation)
MEMCPY(CUpti_ActivityMemcpyPtoP3, peer_correlation) MEMCPY(CUpti_ActivityMemcpyPtoP4, peer_correlation)
TRANSFER(CUpti_ActivityMemset3, correlation) TRANSFER(CUpti_ActivityMemset4, correlation)
FIELD(CallbackData, correlation, CUpti_CallbackData, correlationId)

#define K(field) offsetof(CUpti_ActivityKernel10, field)
#define C(field) offsetof(CUpti_ActivityMemcpy6, field)
SAME(RECORD_START, K(start)) SAME(RECORD_END, C(end)) SAME(RECORD_SIZE, sizeof(CUpti_ActivityKernel10))
SAME(KERNEL_DEVICE, K(deviceId)) SAME(KERNEL_STREAM, K(streamId)) SAME(KERNEL_GRID, K(gridX)) SAME(KERNEL_BLOCK, K(blockX))
SAME(KERNEL_CORRELATION, K(correlationId)) SAME(KERNEL_NAME, K(name)) SAME(COPY_SOURCE, C(srcKind))
SAME(COPY_DESTINATION, C(dstKind)) SAME(COPY_BYTES, C(bytes)) SAME(COPY_DEVICE, C(deviceId)) SAME(COPY_STREAM, C(streamId))
SAME(COPY_CORRELATION, C(correlationId)) SAME(CALLBACK_CORRELATION, offsetof(CUpti_CallbackData, correlationId))
    /* clang-format on */

    int main(void)
{
    for (const DriverFunction *f = driver_functions; f->name; f++)
        printf("%s,%s,%d,%s,%s\n", f->name, f->suffix, f->since, f->arguments, function_per_thread_suffix(f));
    return (uintptr_t)CU_STREAM_LEGACY != STREAM_LEGACY ||
           (uintptr_t)CU_STREAM_PER_THREAD != STREAM_PER_THREAD;
}
#endif
