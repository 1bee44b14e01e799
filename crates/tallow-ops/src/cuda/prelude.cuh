// What every source starts with. There are no headers, so NVRTC needs no include path.
//
// A source is compiled once for each type of number, which ELEMENT names: f32, bf16 or f16.
// Arithmetic is in f32. No sum uses an atomic, and each is taken in an order that the shapes alone
// decide, so results repeat bit for bit.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

typedef float f32;
struct bf16 { u16 bits; };
struct f16 { u16 bits; };

typedef ELEMENT Element;

#define INLINE __device__ __forceinline__
// With the most threads of a block, and perhaps the fewest blocks that a multiprocessor should hold.
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
// A loop that is unrolled, so that the arrays which it indexes stay in registers.
#define FOR_EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

// The index of a row that a mask leaves out. Any other index that is out of range is a fault.
constexpr u32 MASKED = 0xffffffff;

INLINE float infinity() { return __uint_as_float(0x7f800000); }
INLINE float not_a_number() { return __uint_as_float(0x7fffffff); }
INLINE int lane_index() { return threadIdx.x % WARP; }
INLINE int warp_index() { return threadIdx.x / WARP; }
INLINE i64 thread_in_grid() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// Conversions

INLINE float widen(f32 number) { return number; }
INLINE float widen(bf16 number) { return __uint_as_float((u32)number.bits << 16); }

INLINE float widen(f16 number) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(number.bits));
  return wide;
}

template <class Number> INLINE Number round_to(float wide);

template <> INLINE f32 round_to<f32>(float wide) { return wide; }

template <> INLINE f16 round_to<f16>(float wide) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(wide));
  return narrow;
}

template <> INLINE bf16 round_to<bf16>(float wide) {
  bf16 narrow;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(wide));
#else
  u32 bits = __float_as_uint(wide);
  u32 is_odd = bits >> 16 & 1;
  narrow.bits = wide != wide ? 0x7fff : (bits + 0x7fff + is_odd) >> 16;
#endif
  return narrow;
}

// Two neighbours in half precision, as the word that holds them.
template <class Half> INLINE u32 round_pair_to(float first, float second) {
  return round_to<Half>(first).bits | (u32)round_to<Half>(second).bits << 16;
}

#if __CUDA_ARCH__ >= 800
template <> INLINE u32 round_pair_to<bf16>(float first, float second) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

template <> INLINE u32 round_pair_to<f16>(float first, float second) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}
#endif

// Packs. A thread moves eight neighbouring numbers at a time: in 16-byte accesses where they are
// all there and aligned, and else one by one.

constexpr int PACK = 8;

struct Pack {
  float numbers[PACK];

  INLINE float &operator[](int index) { return numbers[index]; }
  INLINE float operator[](int index) const { return numbers[index]; }
};

INLINE Pack pack_of(float number) {
  Pack pack;
  FOR_EACH(i, PACK) pack[i] = number;
  return pack;
}

INLINE Pack load_aligned(const f32 *from) {
  float4 low = ((const float4 *)from)[0];
  float4 high = ((const float4 *)from)[1];
  return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

template <class Half> INLINE Pack load_aligned(const Half *from) {
  uint4 loaded = *(const uint4 *)from;
  u32 pairs[] = {loaded.x, loaded.y, loaded.z, loaded.w};
  Pack pack;
  FOR_EACH(i, PACK / 2) {
    pack[2 * i] = widen(Half{(u16)pairs[i]});
    pack[2 * i + 1] = widen(Half{(u16)(pairs[i] >> 16)});
  }
  return pack;
}

INLINE void store_aligned(f32 *to, const Pack &pack) {
  ((float4 *)to)[0] = make_float4(pack[0], pack[1], pack[2], pack[3]);
  ((float4 *)to)[1] = make_float4(pack[4], pack[5], pack[6], pack[7]);
}

template <class Half> INLINE void store_aligned(Half *to, const Pack &pack) {
  u32 pairs[PACK / 2];
  FOR_EACH(i, PACK / 2) pairs[i] = round_pair_to<Half>(pack[2 * i], pack[2 * i + 1]);
  *(uint4 *)to = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

INLINE bool is_whole_pack(const void *address, i64 available) {
  return available >= PACK && (u64)address % 16 == 0;
}

// `available` numbers lie at `from`. If those are too few, `filler` stands for the rest.
template <class Number> INLINE Pack load(const Number *from, i64 available, float filler = 0) {
  if (is_whole_pack(from, available)) return load_aligned(from);
  Pack pack;
  FOR_EACH(i, PACK) pack[i] = i < available ? widen(from[i]) : filler;
  return pack;
}

// Writes no more than `available` numbers.
template <class Number> INLINE void store(Number *to, i64 available, const Pack &pack) {
  if (is_whole_pack(to, available)) return store_aligned(to, pack);
  FOR_EACH(i, PACK) {
    if (i < available) to[i] = round_to<Number>(pack[i]);
  }
}

// Reductions. Every thread takes part, and every thread gets the result.

struct Sum {
  INLINE static float neutral() { return 0; }
  INLINE static float join(float one, float other) { return one + other; }
};

struct Maximum {
  INLINE static float neutral() { return -infinity(); }
  INLINE static float join(float one, float other) { return fmaxf(one, other); }
};

// Over each run of LANES neighbouring lanes.
template <class Reduction, int LANES = WARP> INLINE float reduce_warp(float value) {
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2) {
    value = Reduction::join(value, __shfl_xor_sync(ALL_LANES, value, distance));
  }
  return value;
}

template <class Reduction> INLINE float reduce_block(float value) {
  __shared__ float by_warp[WARP];
  value = reduce_warp<Reduction>(value);
  // An earlier reduction may still be reading.
  __syncthreads();
  if (lane_index() == 0) by_warp[warp_index()] = value;
  __syncthreads();
  int warps = blockDim.x / WARP;
  return reduce_warp<Reduction>(lane_index() < warps ? by_warp[lane_index()] : Reduction::neutral());
}
