// Ids, labels, positions, segments and masks, of any type and strides. A thread takes one number.

// The codes of `Strided::type`.
enum Type { U8, I16, I32, U32, I64, HALF, SINGLE, DOUBLE };

struct Axis {
  i64 size;
  i64 stride;
};

struct Strided {
  const void *first;
  i64 type;
  // The last axis comes first. Those that the tensor lacks have a size of 1.
  Axis axes[MOST_AXES];
};

// Of a float it gives the bits without the sign, which are 0 only for a zero.
INLINE i64 number_at(const Strided &tensor, i64 position) {
  i64 offset = 0;
  FOR_EACH(axis, MOST_AXES) {
    offset += position % tensor.axes[axis].size * tensor.axes[axis].stride;
    position /= tensor.axes[axis].size;
  }
  if (tensor.type == U8) return ((const unsigned char *)tensor.first)[offset];
  if (tensor.type == I16) return ((const short *)tensor.first)[offset];
  if (tensor.type == I32) return ((const int *)tensor.first)[offset];
  if (tensor.type == U32) return ((const u32 *)tensor.first)[offset];
  if (tensor.type == I64) return ((const i64 *)tensor.first)[offset];
  if (tensor.type == HALF) return ((const u16 *)tensor.first)[offset] & 0x7fff;
  if (tensor.type == SINGLE) return ((const u32 *)tensor.first)[offset] & 0x7fffffff;
  return ((const i64 *)tensor.first)[offset] & 0x7fffffffffffffff;
}

// In host memory. `role` is written last, and is 0 while there is no report.
struct Report {
  i64 role;
  i64 count;
  i64 position;
  i64 index;
};

constexpr u32 BAD_INDEX = MASKED - 1;

// The first thread to find an index out of range raises `has_fault`, and writes the report.
KERNEL(256) check_indices(Strided indices, Strided mask, u32 *checked, i64 length, i64 count,
                          i64 role, u32 *has_fault, volatile Report *report) {
  i64 position = thread_in_grid();
  if (position >= length) return;
  if (mask.first && number_at(mask, position) == 0) {
    checked[position] = MASKED;
    return;
  }
  i64 index = number_at(indices, position);
  bool is_in_range = index >= 0 && index < count;
  checked[position] = is_in_range ? index : BAD_INDEX;
  if (is_in_range || atomicExch(has_fault, 1) != 0) return;
  report->count = count;
  report->position = position;
  report->index = index;
  __threadfence_system();
  report->role = role;
}

KERNEL(256) widen_integers(Strided integers, i64 *wide, i64 length) {
  if (thread_in_grid() < length) wide[thread_in_grid()] = number_at(integers, thread_in_grid());
}

KERNEL(256) count_up(u32 *numbers, i64 length) {
  if (thread_in_grid() < length) numbers[thread_in_grid()] = thread_in_grid();
}
