// What softmax and cross-entropy share. A block takes a row, and a thread every so many packs of it.

#define FOR_PACKS_OF_ROW(column, width) \
  for (i64 column = threadIdx.x * PACK; column < (width); column += blockDim.x * PACK)

// A row's softmax is exp(x - shift) / total.
struct Exponentials {
  float shift;
  float total;
};

// Keeps exp(x - shift) from overflowing, and from being NaN where all so far is minus infinity.
INLINE float shift_for(float largest) { return largest == -infinity() ? 0 : largest; }

// In one pass over the row: a thread scales its sum down whenever it meets a larger number.
INLINE Exponentials sum_exponentials(const Element *row, i64 width) {
  float largest = -infinity();
  float total = 0;
  FOR_PACKS_OF_ROW(column, width) {
    Pack numbers = load(row + column, width - column, -infinity());
    float earlier_largest = largest;
    FOR_EACH(i, PACK) largest = fmaxf(largest, numbers[i]);
    float shift = shift_for(largest);
    total *= __expf(earlier_largest - shift);
    FOR_EACH(i, PACK) total += __expf(numbers[i] - shift);
  }
  float shift = shift_for(reduce_block<Maximum>(largest));
  return {shift, reduce_block<Sum>(total * __expf(largest - shift))};
}
