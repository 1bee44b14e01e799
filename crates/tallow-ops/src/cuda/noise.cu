// Random numbers, and dropout. A thread draws one pack, from two blocks of Philox4x32-10.
//
// This takes the steps of noise/philox.rs, box_muller.rs and draw.rs, and gives the same bits. The
// intrinsics that end in `_rn` keep the compiler from fusing a product with a sum.

struct Stream {
  u64 key;
  u64 step;
};

INLINE void draw_block(const Stream &stream, u64 number, u32 *words) {
  constexpr u64 MULTIPLIERS[] = {0xd2511f53, 0xcd9e8d57};
  constexpr u32 KEY_STEPS[] = {0x9e3779b9, 0xbb67ae85};
  words[0] = number;
  words[1] = number >> 32;
  words[2] = stream.step;
  words[3] = stream.step >> 32;
  u32 key[] = {(u32)stream.key, (u32)(stream.key >> 32)};
  FOR_EACH(round, 10) {
    u64 first = MULTIPLIERS[0] * words[0];
    u64 third = MULTIPLIERS[1] * words[2];
    words[0] = (u32)(third >> 32) ^ words[1] ^ key[0];
    words[1] = third;
    words[2] = (u32)(first >> 32) ^ words[3] ^ key[1];
    words[3] = first;
    FOR_EACH(half, 2) key[half] += KEY_STEPS[half];
  }
}

INLINE void draw_own_words(const Stream &stream, u32 (&words)[PACK]) {
  FOR_EACH(block, 2) draw_block(stream, 2 * thread_in_grid() + block, words + 4 * block);
}

constexpr float WORD_VALUES = 4294967296.0f;

// The highest power's coefficient comes first.
INLINE float series(const float (&coefficients)[5], float x) {
  float value = coefficients[0];
  FOR_EACH(i, 4) value = __fadd_rn(__fmul_rn(value, x), coefficients[i + 1]);
  return value;
}

INLINE float logarithm(float x) {
  constexpr float ROOT_OF_HALF = 0.7071067811865476f;
  constexpr float LN_2 = 0.6931471805599453f;
  int twos = (__float_as_int(x) - __float_as_int(ROOT_OF_HALF)) >> 23;
  float rest = __int_as_float(__float_as_int(x) - twos * (1 << 23));
  float ratio = __fdiv_rn(__fsub_rn(rest, 1), __fadd_rn(rest, 1));
  float sum = series({2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2}, __fmul_rn(ratio, ratio));
  return __fadd_rn(__fmul_rn(twos, LN_2), __fmul_rn(ratio, sum));
}

struct Point {
  float cos;
  float sin;
};

INLINE Point point_on_circle(u32 word) {
  constexpr float TAU = 6.283185307179586f;
  u32 quarters = (word + (1 << 29)) >> 30;
  float angle = __fmul_rn((int)(word - (quarters << 30)), TAU / WORD_VALUES);
  float square = __fmul_rn(angle, angle);
  float cos = series({1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1}, square);
  float sin = __fmul_rn(angle, series({1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1}, square));
  Point point = quarters & 1 ? Point{-sin, cos} : Point{cos, sin};
  return quarters & 2 ? Point{-point.cos, -point.sin} : point;
}

KERNEL(256) noise_normal(Element *output, i64 count, Stream stream) {
  i64 first = thread_in_grid() * PACK;
  if (first >= count) return;

  u32 words[PACK];
  draw_own_words(stream, words);
  Pack numbers;
  FOR_EACH(pair, PACK / 2) {
    float uniform = __fmul_rn(words[2 * pair] | 1, 1 / WORD_VALUES);
    float distance = __fsqrt_rn(__fmul_rn(-2, logarithm(uniform)));
    Point point = point_on_circle(words[2 * pair + 1]);
    numbers[2 * pair] = __fmul_rn(distance, point.cos);
    numbers[2 * pair + 1] = __fmul_rn(distance, point.sin);
  }
  store(output + first, count - first, numbers);
}

KERNEL(256) noise_uniform(Element *output, i64 count, Stream stream, i64 bits) {
  i64 first = thread_in_grid() * PACK;
  if (first >= count) return;

  u32 words[PACK];
  draw_own_words(stream, words);
  float unit = __fdiv_rn(1, 1 << bits);
  Pack numbers;
  FOR_EACH(i, PACK) numbers[i] = (words[i] >> (32 - bits)) * unit;
  store(output + first, count - first, numbers);
}

// Multiplies `x` by dropout's mask.
KERNEL(256) noise_mask(Element *output, i64 count, Stream stream, const Element *x, i64 threshold,
                       float factor) {
  i64 first = thread_in_grid() * PACK;
  if (first >= count) return;

  u32 words[PACK];
  draw_own_words(stream, words);
  Pack numbers = load(x + first, count - first);
  FOR_EACH(i, PACK) numbers[i] *= words[i] < (u32)threshold ? 0 : factor;
  store(output + first, count - first, numbers);
}
