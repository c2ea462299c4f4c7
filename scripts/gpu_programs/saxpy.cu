/* 100 launches of one kernel, through the runtime or, with -DDIRECT, through the driver. Prints a checksum.
 */
#include <cstdio>
#include <cuda.h>

#define OK(call)                                                                                             \
    if (int error = (call)) {                                                                                \
        printf("%s failed with %d\n", #call, error);                                                         \
        return 1;                                                                                            \
    }

__global__ void saxpy(float *values)
{
    float &value = values[blockIdx.x * blockDim.x + threadIdx.x];
    for (int i = 0; i < 1000; i++)
        value = 0.999f * value + threadIdx.x;
}

int main()
{
    enum { BLOCKS = 4096, THREADS = 256, LAUNCHES = 100 };
    float *values, last;
    OK(cudaMalloc(&values, sizeof(float) * BLOCKS * THREADS));
    OK(cudaMemset(values, 0, sizeof(float) * BLOCKS * THREADS));
    for (int i = 0; i < LAUNCHES; i++) {
#ifdef DIRECT
        cudaFunction_t function;
        void *parameters[] = {&values};
        OK(cudaGetFuncBySymbol(&function, (const void *)saxpy));
        OK(cuLaunchKernel(function, BLOCKS, 1, 1, THREADS, 1, 1, 0, nullptr, parameters, nullptr));
#else
        saxpy<<<BLOCKS, THREADS>>>(values);
#endif
    }
    OK(cudaMemcpy(&last, values + THREADS - 1, sizeof last, cudaMemcpyDeviceToHost));
    printf("%a\n", last);
    return 0;
}
