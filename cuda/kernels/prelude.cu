// What every kernel starts with: the scalar functions that printed formulas call, and warp helpers.
//
// No header is included anywhere, so that NVRTC needs no toolkit and compiles in a fraction of a second.

using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE static __device__ __forceinline__
#define METHOD __device__ __forceinline__
// For a lambda that may be too long for the compiler to inline unasked.
#define INLINED __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
#define UNROLL PRAGMA(unroll)
#define UNROLL_BY(times) PRAGMA(unroll times)

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

DEVICE u32 lane() { return threadIdx.x % WARP; }
DEVICE u32 warp() { return threadIdx.x / WARP; }

DEVICE u32 to_bits(float x) { return __float_as_uint(x); }
DEVICE float from_bits(u32 bits) { return __uint_as_float(bits); }
DEVICE u32 to_int(float x) { return __float2uint_rz(x); }
DEVICE float to_real(u32 i) { return __uint2float_rn(i); }
DEVICE bool is_finite(float x) { return (to_bits(x) & 0x7f800000u) != 0x7f800000u; }
DEVICE u32 int_div(u32 a, u32 b) { return a / max(b, 1u); }

DEVICE float real_abs(float x) { return fabsf(x); }
DEVICE float real_floor(float x) { return floorf(x); }
DEVICE float real_sqrt(float x) { return sqrtf(x); }
DEVICE float real_exp(float x) { return expf(x); }
DEVICE float real_ln(float x) { return logf(x); }
DEVICE float real_tanh(float x) { return tanhf(x); }
DEVICE float real_min(float a, float b) { return fminf(a, b); }
DEVICE float real_max(float a, float b) { return fmaxf(a, b); }
DEVICE float real_atan2(float y, float x) { return atan2f(y, x); }

// The hardware's sine is good to 2^-21 within one turn. sinf would bring a slow path in local memory to every call.
DEVICE float within_one_turn(float x) {
    const float turns = rintf(x * 0.159154943f);
    return fmaf(turns, 1.74845553e-7f, fmaf(turns, -6.28318548f, x));
}
DEVICE float real_sin(float x) { return __sinf(within_one_turn(x)); }
DEVICE float real_cos(float x) { return __cosf(within_one_turn(x)); }

DEVICE float from_half(u32 word) {
    float x;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, low; }" : "=f"(x) : "r"(word));
    return x;
}

DEVICE float from_high_half(u32 word) {
    float x;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, high; }" : "=f"(x) : "r"(word));
    return x;
}

DEVICE u32 pack_halves(float low, float high) {
    u32 word;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
    asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
        : "=r"(word)
        : "f"(low), "f"(high));
#endif
    return word;
}

// N words that move in as few instructions as can be. Their address is a multiple of min(N, 4) words.
template <int N> struct alignas(N >= 4 ? 16 : 4 * N) Words {
    u32 at[N];
};

template <int N> DEVICE Words<N> load(const u32 *from) { return *reinterpret_cast<const Words<N> *>(from); }
template <int N> DEVICE void store(u32 *to, Words<N> words) { *reinterpret_cast<Words<N> *>(to) = words; }

// The rows of an op: as many as the device-side count says, if there is one, and never more than there is room for.
DEVICE u32 live_rows(u32 capacity, const u32 *live) { return live ? min(*live, capacity) : capacity; }

struct Span {
    u32 start, count;
};

// A ray's span, cut short to a buffer of `rows` rows.
DEVICE Span load_span(const u32 *spans, u32 ray, u32 rows) {
    const auto words = load<2>(spans + 2 * u64(ray));
    const u32 start = min(words.at[0], rows);
    return {start, min(words.at[1], rows - start)};
}

// The sum of `value` over this lane and those before it. All lanes take part.
template <class T> DEVICE T inclusive_sum(T value) {
    UNROLL for (u32 distance = 1; distance < WARP; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane() >= distance) value += earlier;
    }
    return value;
}

// `value` combined over the warp, in every lane. All lanes take part.
template <class T, class Combine> DEVICE T warp_reduce(T value, Combine combine) {
    UNROLL for (u32 distance = WARP / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

template <class T> DEVICE T warp_sum(T value) {
    return warp_reduce(value, [](T a, T b) { return a + b; });
}

DEVICE u32 warp_max(u32 value) {
    return warp_reduce(value, [](u32 a, u32 b) { return max(a, b); });
}

// Calls `body(item)` for each item below `count`, a whole warp to an item.
template <class Body> DEVICE void for_each_by_warp(u32 count, Body body) {
    const u32 warps = blockDim.x / WARP;
    for (u32 item = blockIdx.x * warps + warp(); item < count; item += gridDim.x * warps) body(item);
}
