// The gradients' norm and AdamW's step, for up to TABLE_TENSORS tensors in a launch. Their table is
// a parameter of the kernel, so nothing is uploaded.
//
// A block takes BLOCK_NUMBERS numbers of one tensor, and a thread every so many packs of those.

#define FOR_PACKS_OF_BLOCK(first, share) \
  for (i64 first = share.start + threadIdx.x * PACK; first < share.end; first += blockDim.x * PACK)

struct Gradient {
  // Of Element, unless it is wide.
  const void *numbers;
  i64 is_wide;
  i64 count;
  // The launch's blocks up to this one belong to this tensor or to earlier ones.
  i64 end_block;

  INLINE Pack load_at(i64 first) const {
    if (is_wide) return load((const float *)numbers + first, count - first);
    return load((const Element *)numbers + first, count - first);
  }
};

struct Gradients {
  Gradient tensors[TABLE_TENSORS];
};

// Which numbers of which tensor a block has.
struct Share {
  int tensor;
  i64 start;
  i64 end;
};

INLINE Share share_of_block(const Gradients &gradients) {
  int tensor = 0;
  i64 first_block = 0;
  while (gradients.tensors[tensor].end_block <= blockIdx.x) {
    first_block = gradients.tensors[tensor].end_block;
    tensor++;
  }
  i64 start = (blockIdx.x - first_block) * BLOCK_NUMBERS;
  return {tensor, start, min(start + BLOCK_NUMBERS, gradients.tensors[tensor].count)};
}

// Each block leaves the sum of its squares.
KERNEL(256) joint_norm_parts(const __grid_constant__ Gradients gradients, float *parts) {
  Share share = share_of_block(gradients);
  Gradient gradient = gradients.tensors[share.tensor];
  float squares = 0;
  FOR_PACKS_OF_BLOCK(first, share) {
    Pack pack = gradient.load_at(first);
    FOR_EACH(i, PACK) squares += pack[i] * pack[i];
  }
  squares = reduce_block<Sum>(squares);
  if (threadIdx.x == 0) parts[blockIdx.x] = squares;
}

// One block. If `scale` is given, it gets the factor that clips to `max_norm`. A norm that is NaN
// gives NaN, as in PyTorch.
KERNEL(1024) joint_norm_total(const float *parts, i64 count, float *norm, float *scale,
                              float max_norm, float clipping_eps) {
  float squares = 0;
  for (i64 part = threadIdx.x; part < count; part += blockDim.x) squares += parts[part];
  squares = reduce_block<Sum>(squares);
  if (threadIdx.x > 0) return;
  *norm = sqrtf(squares);
  float factor = max_norm / (*norm + clipping_eps);
  if (scale) *scale = factor > 1 ? 1 : factor;
}

struct Parameter {
  // The master, or else the weight itself.
  float *wide;
  // The weight if it has a master, and else null.
  Element *narrow;
  float *first_moment;
  float *second_moment;
  i64 is_decayed;
};

struct Parameters {
  Parameter tensors[TABLE_TENSORS];
};

// While a bad index waits to be reported the gradients hold NaN, so then nothing moves.
KERNEL(256) adamw_step(const __grid_constant__ Gradients gradients,
                       const __grid_constant__ Parameters parameters, const float *scale,
                       const u32 *has_fault, float beta1, float one_less_beta1, float beta2,
                       float one_less_beta2, float decayed_share, float rate, float root_correction,
                       float eps) {
  if (*has_fault) return;
  Share share = share_of_block(gradients);
  Gradient gradient = gradients.tensors[share.tensor];
  Parameter parameter = parameters.tensors[share.tensor];
  float factor = scale ? *scale : 1;
  float kept = parameter.is_decayed ? decayed_share : 1;

  FOR_PACKS_OF_BLOCK(first, share) {
    i64 available = share.end - first;
    Pack terms = gradient.load_at(first);
    Pack firsts = load(parameter.first_moment + first, available);
    Pack seconds = load(parameter.second_moment + first, available);
    Pack weights = load(parameter.wide + first, available);
    if (parameter.narrow) {
      // Where the weight is not the master rounded, it has been set from outside, and leads.
      Pack narrow = load(parameter.narrow + first, available);
      FOR_EACH(i, PACK) {
        if (widen(round_to<Element>(weights[i])) != narrow[i]) weights[i] = narrow[i];
      }
    }
    FOR_EACH(i, PACK) {
      float term = terms[i] * factor;
      firsts[i] = beta1 * firsts[i] + one_less_beta1 * term;
      seconds[i] = beta2 * seconds[i] + one_less_beta2 * term * term;
      weights[i] = kept * weights[i] - rate * firsts[i] / (sqrtf(seconds[i]) * root_correction + eps);
    }
    store(parameter.first_moment + first, available, firsts);
    store(parameter.second_moment + first, available, seconds);
    store(parameter.wide + first, available, weights);
    if (parameter.narrow) store(parameter.narrow + first, available, weights);
  }
}
