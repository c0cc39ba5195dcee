// Fills, hashes and compares large buffers on the device, for every backend. Each block handles one chunk of
// `chunk_length` elements, which is a power of two. The host defines BLOCK_SIZE, which is 1 on a CPU.
#ifdef __OPENCL_VERSION__
#define KERNEL __kernel void
#define FUNCTION static inline
#define GLOBAL __global
#define THREAD ((u32)get_local_id(0))
#define CHUNK ((u32)get_group_id(0))
#define ATOMIC_ADD atomic_add
#define FMA_F32 fma
typedef long i64;
typedef ulong u64;
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64
#endif
#else
#define KERNEL __global__ void
#define FUNCTION __device__ inline
#define GLOBAL
#define THREAD threadIdx.x
#define CHUNK blockIdx.x
#define ATOMIC_ADD atomicAdd
#define FMA_F32 fmaf
#define HAS_F64
typedef long long i64;
typedef unsigned long long u64;
#endif
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;

// The order is that of `Encoding` in kernels.rs. A table has the value of each code of a small type.
enum { F32, F64, TABLE_8, TABLE_16, I32, U32, I64, U64, INTEGER_8, INTEGER_16 };

#define DECLARE_CHUNK                                                                                                  \
    const u64 start = (u64)CHUNK * chunk_length;                                                                       \
    const u32 length = element_count - start < chunk_length ? (u32)(element_count - start) : chunk_length
#define FOR_EACH_ELEMENT for (u32 i = THREAD; i < length; i += BLOCK_SIZE)
#define ELEMENT(Type, buffer) ((GLOBAL Type *)buffer + start)[i]
#define MAGNITUDE(value) ((value) < 0 ? -(value) : (value))

// This and `fill_random` compute the same bits as random.rs.
FUNCTION u32 mix_bits(u32 bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return bits ^ bits >> 16;
}

// `scale` and `offset` have the bits of a float, a double or an integer, as `encoding` requires.
KERNEL fill_random(GLOBAL u8 *buffer, GLOBAL const u16 *table, u64 element_count, u32 chunk_length, int encoding,
                   u64 seed, u64 scale, u64 offset, int is_symmetric) {
    DECLARE_CHUNK;
    const u32 first_key = (u32)seed, second_key = (u32)(seed >> 32) + (u32)(start >> 32) * 0x9e3779b9u;
#define DRAW_32 mix_bits(mix_bits(((u32)start + i) ^ first_key) + second_key)
#define DRAW_64 ((u64)DRAW_32 << 32 | mix_bits(DRAW_32 + first_key))
#define FILL(Type, value)                                                                                              \
    FOR_EACH_ELEMENT ELEMENT(Type, buffer) = (Type)(value);                                                            \
    break
    union { u32 bits; float value; } scale_f32 = {(u32)scale}, offset_f32 = {(u32)offset};
#ifdef HAS_F64
    union { u64 bits; double value; } scale_f64 = {scale}, offset_f64 = {offset};
#endif
    switch (encoding) {
    case F32:
        if (is_symmetric) {
            FILL(float, (float)(int)(DRAW_32 | 1) * 0x1p-31f * scale_f32.value);
        }
        FILL(float, FMA_F32((float)(DRAW_32 | 1) * 0x1p-32f, scale_f32.value, offset_f32.value));
#ifdef HAS_F64
    case F64: FILL(double, fma((double)(DRAW_64 >> 11 | 1) * 0x1p-53, scale_f64.value, offset_f64.value));
#endif
    case TABLE_8: FILL(u8, table[DRAW_32 >> 16]);
    case TABLE_16: FILL(u16, table[DRAW_32 >> 16]);
    case INTEGER_8: FILL(u8, offset + DRAW_64 % scale);
    case INTEGER_16: FILL(u16, offset + DRAW_64 % scale);
    case I32: case U32: FILL(u32, offset + DRAW_64 % scale);
    case I64: case U64: FILL(u64, offset + DRAW_64 % scale);
    }
}

KERNEL fill_words(GLOBAL u8 *buffer, u64 element_count, u32 chunk_length, u32 word) {
    DECLARE_CHUNK;
    FOR_EACH_ELEMENT ELEMENT(u32, buffer) = word;
}

// Adds a 64-bit hash of each chunk's 32-bit words to `results`. A change of a single word always changes it.
KERNEL hash_words(GLOBAL const u8 *buffer, GLOBAL u32 *results, u64 element_count, u32 chunk_length) {
    DECLARE_CHUNK;
    u32 sum = 0, square_sum = 0;
    FOR_EACH_ELEMENT {
        const u32 bits = mix_bits(ELEMENT(const u32, buffer) + i * 0x9e3779b9u);
        sum += bits;
        square_sum += bits * bits;
    }
    ATOMIC_ADD(results + 2 * CHUNK, sum);
    ATOMIC_ADD(results + 2 * CHUNK + 1, square_sum);
}

// A limit near the ends of the range of a float proves nothing, because devices round differently there.
#define IS_CLOSE(error, expected)                                                                                      \
    (((error) <= absolute + relative * MAGNITUDE(expected)) & (absolute + relative * MAGNITUDE(expected) > 1e-30f) &   \
     (absolute + relative * MAGNITUDE(expected) < 1e38f))

#define COUNT_FLOATS(Bits, Float, expected_value, actual_value)                                                        \
    FOR_EACH_ELEMENT {                                                                                                 \
        const Bits expected_bits = ELEMENT(const Bits, expected), actual_bits = ELEMENT(const Bits, actual);           \
        const Float left = expected_value, right = actual_value;                                                       \
        const int has_same_origin = (expected_bits == (Bits)poison) == (actual_bits == (Bits)poison);                  \
        const int is_same_nan = (left != left) & (right != right) & has_same_origin;                                   \
        count += !((expected_bits == actual_bits) | IS_CLOSE(MAGNITUDE(left - right), left) | is_same_nan);            \
    }                                                                                                                  \
    break

#define COUNT_INTEGERS(Type, Unsigned)                                                                                 \
    FOR_EACH_ELEMENT {                                                                                                 \
        const Type left = ELEMENT(const Type, expected), right = ELEMENT(const Type, actual);                          \
        const Unsigned error = left > right ? (Unsigned)left - (Unsigned)right : (Unsigned)right - (Unsigned)left;     \
        count += !((error == 0) | IS_CLOSE((float)error, (float)left));                                                \
    }                                                                                                                  \
    break

// Counts the elements of each chunk that may be beyond the tolerance. The host decides about those.
KERNEL count_suspects(GLOBAL const u8 *expected, GLOBAL const u8 *actual, GLOBAL const float *table,
                      GLOBAL u32 *results, u64 element_count, u32 chunk_length, int encoding, u64 poison,
                      float relative, float absolute) {
    DECLARE_CHUNK;
    u32 count = 0;
    switch (encoding) {
    case F32: COUNT_FLOATS(u32, float, ELEMENT(const float, expected), ELEMENT(const float, actual));
#ifdef HAS_F64
    case F64: COUNT_FLOATS(u64, double, ELEMENT(const double, expected), ELEMENT(const double, actual));
#endif
    case TABLE_8: case INTEGER_8: COUNT_FLOATS(u8, float, table[expected_bits], table[actual_bits]);
    case TABLE_16: case INTEGER_16: COUNT_FLOATS(u16, float, table[expected_bits], table[actual_bits]);
    case I32: COUNT_INTEGERS(int, u32);
    case U32: COUNT_INTEGERS(u32, u32);
    case I64: COUNT_INTEGERS(i64, u64);
    case U64: COUNT_INTEGERS(u64, u64);
    // Without doubles, only equal bits prove anything.
    default: FOR_EACH_ELEMENT count += ELEMENT(const u64, expected) != ELEMENT(const u64, actual);
    }
    if (count > 0) ATOMIC_ADD(results + CHUNK, count);
}
