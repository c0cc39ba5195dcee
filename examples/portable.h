// Macros that let one kernel source compile as HIP, CUDA and OpenCL.
#pragma once

#ifdef __OPENCL_VERSION__
#define KERNEL __kernel void
#define GLOBAL __global
#define SHARED __local
#define THREAD_X ((int)get_local_id(0))
#define THREAD_Y ((int)get_local_id(1))
#define BLOCK_X ((int)get_group_id(0))
#define BLOCK_Y ((int)get_group_id(1))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define KERNEL __global__ void
#define GLOBAL
#define SHARED __shared__
#define THREAD_X ((int)threadIdx.x)
#define THREAD_Y ((int)threadIdx.y)
#define BLOCK_X ((int)blockIdx.x)
#define BLOCK_Y ((int)blockIdx.y)
#define SYNC() __syncthreads()
#endif
