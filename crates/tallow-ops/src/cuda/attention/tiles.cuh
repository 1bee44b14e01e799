// Products of tiles on tensor cores, for heads of HEAD_WIDTH numbers in half precision.
//
// A tile is some tokens of one head, in shared memory. A block has one tile of its own, of which
// each warp has WARP_ROWS rows, and streams the other side's tiles past it.

constexpr int WARPS = 4;
constexpr int THREADS = WARPS * WARP;
// A tensor core's step is 16 x 16 times 16 x 8. A warp has ROW_STEPS of those one above the other,
// which share what they load of the streamed tile.
constexpr int ROW_STEPS = WARP_ROWS / 16;
constexpr int BLOCK_ROWS = WARPS * WARP_ROWS;

// A row is one pack longer than a head, so that a column's packs lie in different banks.
constexpr int ROW_PACKS = HEAD_WIDTH / PACK;
typedef Element TileRow[HEAD_WIDTH + PACK];

// The tokens of one head in one row of the batch, in global memory.
struct Head {
  Element *first;
  i64 token_stride;
  int length;

  INLINE Element *token(int index) const { return first + index * token_stride; }
};

INLINE u32 shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// Starts a copy to shared memory. It writes zeros unless `is_there`.
template <int BYTES> INLINE void start_copy(void *to, const void *from, bool is_there) {
  int read_bytes = is_there ? BYTES : 0;
  if constexpr (BYTES == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared_address(to)), "l"(from), "r"(read_bytes) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                 :: "r"(shared_address(to)), "l"(from), "r"(read_bytes) : "memory");
  }
}

// After this all the block's copies have landed, and no warp still reads an earlier tile.
INLINE void finish_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

// The row of a tile that a thread moves a pack of, when neighbouring threads take neighbouring packs.
// Eight threads access shared memory together. With heads of 32 those span two rows, which must lie
// four apart to miss each other's banks.
INLINE int row_of_thread(int thread) {
  int row = thread / ROW_PACKS;
  if (ROW_PACKS >= 8) return row;
  return row / 8 * 8 + row % 2 * 4 + row % 8 / 2;
}

// The whole block starts to copy ROWS tokens. Those past the head's end become zeros.
template <int ROWS> INLINE void start_tile(TileRow *tile, const Head &head, int first_token) {
  constexpr int ROWS_AT_ONCE = THREADS / ROW_PACKS;
  int column = threadIdx.x % ROW_PACKS * PACK;
  FOR_EACH(pass, ROWS / ROWS_AT_ONCE) {
    int row = pass * ROWS_AT_ONCE + row_of_thread(threadIdx.x);
    int token = first_token + row;
    start_copy<16>(&tile[row][column], head.token(min(token, head.length - 1)) + column,
                   token < head.length);
  }
}

// A warp's sums, WARP_ROWS x COLUMNS, spread over its lanes as the tensor cores have them. A lane
// holds LANE_ROWS rows, and of each two neighbouring columns in every eight.
constexpr int LANE_ROWS = 2 * ROW_STEPS;

template <int COLUMNS> struct Sums {
  static constexpr int LANE_COLUMNS = COLUMNS / 4;
  float steps[ROW_STEPS][COLUMNS / 8][4] = {};

  INLINE float &at(int lane_row, int lane_column) {
    return steps[lane_row / 2][lane_column / 2][lane_row % 2 * 2 + lane_column % 2];
  }
};

INLINE int row_in_warp(int lane_row) { return lane_row * 8 + lane_index() / 4; }

INLINE int column_in_tile(int lane_column) {
  return lane_column / 2 * 8 + lane_index() % 4 * 2 + lane_column % 2;
}

// The four lanes that hold one row.
template <class Reduction> INLINE float reduce_row(float value) {
  return reduce_warp<Reduction, 4>(value);
}

// Four 8 x 8 matrices as a step takes them. Each lane gives the address of one of their 32 rows.
INLINE void load_matrices(u32 (&matrices)[4], const Element *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(shared_address(row)) : "memory");
}

INLINE void load_matrices_transposed(u32 (&matrices)[4], const Element *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(shared_address(row)) : "memory");
}

#define QUOTED(word) #word
#define NAME_OF(macro) QUOTED(macro)

INLINE void add_step(float (&sums)[4], const u32 (&left)[4], u32 right_upper, u32 right_lower) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." NAME_OF(ELEMENT) "." NAME_OF(ELEMENT) ".f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_upper), "r"(right_lower));
}

// Adds `left` times 16 x 16 of the right side to the 16 columns that `band` numbers.
template <int COLUMNS>
INLINE void add_band(Sums<COLUMNS> &sums, int band, const u32 (&left)[ROW_STEPS][4],
                     const u32 (&right)[4]) {
  FOR_EACH(step, ROW_STEPS) {
    add_step(sums.steps[step][2 * band], left[step], right[0], right[1]);
    add_step(sums.steps[step][2 * band + 1], left[step], right[2], right[3]);
  }
}

// The dot product of each of the warp's own rows with each row of a streamed tile.
template <int TOKENS> INLINE Sums<TOKENS> dot_products(const TileRow *own, const TileRow *streamed) {
  Sums<TOKENS> sums;
  int lane = lane_index();
  FOR_EACH(depth, HEAD_WIDTH / 16) {
    u32 left[ROW_STEPS][4];
    FOR_EACH(step, ROW_STEPS) {
      // Upper left, lower left, upper right and lower right of 16 rows by 16 numbers.
      load_matrices(left[step], &own[step * 16 + lane % 16][depth * 16 + lane / 16 * 8]);
    }
    FOR_EACH(band, TOKENS / 16) {
      u32 right[4];
      // Both halves of the 16 numbers for the band's first eight tokens, then for its last eight.
      int row = band * 16 + lane / 16 * 8 + lane % 8;
      load_matrices(right, &streamed[row][depth * 16 + lane / 8 % 2 * 8]);
      add_band(sums, band, left, right);
    }
  }
  return sums;
}

// Adds the rows of a streamed tile, each times its factor. The factors never leave their registers:
// sums lie in the lanes just as a step's left side must.
template <int TOKENS>
INLINE void add_weighted_rows(Sums<HEAD_WIDTH> &sums, Sums<TOKENS> &factors, const TileRow *streamed) {
  int lane = lane_index();
  FOR_EACH(depth, TOKENS / 16) {
    u32 left[ROW_STEPS][4];
    FOR_EACH(step, ROW_STEPS) {
      FOR_EACH(matrix, 4) {
        int row = 2 * step + matrix % 2;
        int column = 4 * depth + matrix / 2 * 2;
        float first = factors.at(row, column);
        left[step][matrix] = round_pair_to<Element>(first, factors.at(row, column + 1));
      }
    }
    FOR_EACH(band, HEAD_WIDTH / 16) {
      u32 right[4];
      // Both halves of the 16 tokens for the band's first eight numbers, then for its last eight.
      load_matrices_transposed(right, &streamed[depth * 16 + lane % 16][band * 16 + lane / 16 * 8]);
      add_band(sums, band, left, right);
    }
  }
}

// Writes a warp's rows to a head. They go through the warp's own rows of a tile, which it must be
// done with, so that the writes to global memory are whole packs.
INLINE void store_rows(Sums<HEAD_WIDTH> &sums, TileRow *own, const Head &head, int first_token) {
  __syncwarp();
  FOR_EACH(row, LANE_ROWS) {
    FOR_EACH(pair, HEAD_WIDTH / 8) {
      u32 rounded = round_pair_to<Element>(sums.at(row, 2 * pair), sums.at(row, 2 * pair + 1));
      *(u32 *)&own[row_in_warp(row)][column_in_tile(2 * pair)] = rounded;
    }
  }
  __syncwarp();
  constexpr int ROWS_AT_ONCE = WARP / ROW_PACKS;
  int column = lane_index() % ROW_PACKS * PACK;
  FOR_EACH(pass, WARP_ROWS / ROWS_AT_ONCE) {
    int row = pass * ROWS_AT_ONCE + row_of_thread(lane_index());
    if (first_token + row < head.length) {
      *(uint4 *)(head.token(first_token + row) + column) = *(const uint4 *)&own[row][column];
    }
  }
}
