// What attention needs of compute capability 8.0, beyond tensor_cores.h.
#pragma once
#include "tensor_cores.h"

#ifdef __CUDACC__  // The tests supply the same names for a CPU.

// c += a (16 x 32) * b (32 x 8), both signed
GK_DEVICE void mma_signed_bytes(int (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9},"
      " {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// `load_matrices`, with each matrix transposed.
GK_DEVICE Words<4> load_transposed(const void* shared) {
  Words<4> m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m.w[0]), "=r"(m.w[1]), "=r"(m.w[2]), "=r"(m.w[3])
               : "r"(shared_address(shared)) : "memory");
  return m;
}

// Starts copying 16 aligned bytes that will not be read again, or zeros.
GK_DEVICE void copy_once_async(void* shared, const void* global, bool exists) {
  Offset policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, %3;"
               :: "r"(shared_address(shared)), "l"(global), "r"(exists ? 16 : 0), "l"(policy)
               : "memory");
}

// `sync_block` for a block of `Threads` threads whose warps call it from different places. That
// is undefined for `bar.sync`, which promises that all threads are at one instruction.
template <int Threads>
GK_DEVICE void sync_branches() { asm volatile("barrier.sync 2, %0;" :: "n"(Threads) : "memory"); }

// Starts copying 4, 8 or 16 aligned bytes, or zeros.
template <int Bytes>
GK_DEVICE void copy_few_async(void* shared, const void* global, bool exists) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
               :: "r"(shared_address(shared)), "l"(global), "n"(Bytes), "r"(exists ? Bytes : 0)
               : "memory");
}
#endif

// Two signed bytes of a word, as FP16, times a pair of scales. `selector` takes them to bytes 0
// and 2, with byte 4 above each: under 0x64, a byte reads as 1024 more than itself.
GK_DEVICE uint32_t scaled_pair(uint32_t bytes, uint32_t selector, uint32_t scales) {
  constexpr uint32_t one = 0x3c003c00, minus_1152 = 0xe480e480, minus_zero = 0x80008000;
  const uint32_t biased = permute(bytes ^ 0x80808080, 0x64, selector);
  return multiply_add_pairs<FLOAT16>(multiply_add_pairs<FLOAT16>(biased, one, minus_1152), scales,
                                     minus_zero);
}

// Where chunk `chunk` of row `row` goes among rows of `Chunks` 16-byte chunks, so that the same
// chunk of eight rows covers all banks. With eight chunks, this is Hopper's 128-byte swizzle.
template <int Chunks>
GK_DEVICE int swizzled(int row, int chunk) {
  return 16 * (row * Chunks + (chunk ^ (Chunks < 8 ? row / 2 % 4 : row % 8)));
}
