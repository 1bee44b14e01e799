// Which keys a query sees, and so which tiles attention can pass over.

// Tokens from `start` to before `end`.
struct Range {
  int start;
  int end;
};

// The queries, or the keys, of one row of the batch.
struct Side {
  int length;
  // Null without segments.
  const i64 *segments;
  // For each WARP_ROWS of these tokens, a range of the other side that holds all their segments.
  const Range *extents;
};

// For each WARP_ROWS own tokens, finds the first and the last token of the other side that is in one
// of their segments. A warp takes one such group, and goes through the other side once for each run
// of equal ids in it.
KERNEL(WARP) attention_extents(const i64 *own_segments, const i64 *other_segments, Range *extents,
                               i64 own_length, i64 other_length) {
  int groups = (own_length + WARP_ROWS - 1) / WARP_ROWS;
  i64 batch_row = blockIdx.x / groups;
  own_segments += batch_row * own_length;
  other_segments += batch_row * other_length;
  int first_token = blockIdx.x % groups * WARP_ROWS;
  int end_token = min(first_token + WARP_ROWS, (int)own_length);

  Range extent = {(int)other_length, 0};
  for (int token = first_token; token < end_token; token++) {
    i64 id = own_segments[token];
    if (token > first_token && id == own_segments[token - 1]) continue;
    for (int other = lane_index(); other < other_length; other += WARP) {
      if (other_segments[other] != id) continue;
      extent.start = min(extent.start, other);
      extent.end = max(extent.end, other + 1);
    }
  }
  extent.start = __reduce_min_sync(ALL_LANES, extent.start);
  extent.end = __reduce_max_sync(ALL_LANES, extent.end);
  if (lane_index() == 0) extents[blockIdx.x] = extent;
}

// Seen from the side that a block owns, which is the queries or else the keys.
template <bool OWNS_QUERIES> struct Visibility {
  Side own;
  Side other;
  // Under a causal mask, the most keys that a query sees, its own included. Without one it is 0.
  int window;

  INLINE bool is_causal() const { return window > 0; }

  // The last query is at the last key.
  INLINE bool is_in_window(int own_token, int other_token) const {
    int own_from_end = own.length - own_token;
    int other_from_end = other.length - other_token;
    int key_age = OWNS_QUERIES ? other_from_end - own_from_end : own_from_end - other_from_end;
    // Without its sign, a later key's age is greater than any window.
    return (u32)key_age < (u32)window;
  }

  // The other side's tokens outside this range have nothing to do with these ROWS own ones.
  template <int ROWS> INLINE Range partners(int first_token) const {
    if (first_token >= own.length) return {0, 0};
    int end_token = min(first_token + ROWS, own.length);
    Range range = {0, other.length};
    if (own.segments) {
      range = {other.length, 0};
      for (int group = first_token / WARP_ROWS; group * WARP_ROWS < end_token; group++) {
        range.start = min(range.start, own.extents[group].start);
        range.end = max(range.end, own.extents[group].end);
      }
    }
    if (!is_causal()) return range;
    int offset = other.length - own.length;
    range.start = max(range.start, first_token + offset - (OWNS_QUERIES ? window - 1 : 0));
    range.end = min(range.end, end_token + offset + (OWNS_QUERIES ? 0 : window - 1));
    return range;
  }

  // Sets the scores of a warp's pairs that do not see each other to minus infinity.
  template <int TOKENS> INLINE void hide(Sums<TOKENS> &scores, int first_own, int first_other) const {
    // These two corners have the tile's oldest key and its latest.
    bool is_all_in_window = is_in_window(first_own, first_other + TOKENS - 1) &&
                            is_in_window(first_own + WARP_ROWS - 1, first_other);
    bool is_past_end = first_other + TOKENS > other.length;
    if (is_past_end || (is_causal() && !is_all_in_window)) {
      hide_by_position(scores, first_own, first_other);
    }
    if (own.segments) hide_by_segment(scores, first_own, first_other);
  }

  template <int TOKENS>
  INLINE void hide_by_position(Sums<TOKENS> &scores, int first_own, int first_other) const {
    FOR_EACH(row, LANE_ROWS) {
      FOR_EACH(column, scores.LANE_COLUMNS) {
        int other_token = first_other + column_in_tile(column);
        bool is_outside = is_causal() && !is_in_window(first_own + row_in_warp(row), other_token);
        if (is_outside || other_token >= other.length) scores.at(row, column) = -infinity();
      }
    }
  }

  template <int TOKENS>
  INLINE void hide_by_segment(Sums<TOKENS> &scores, int first_own, int first_other) const {
    i64 own_ids[LANE_ROWS];
    FOR_EACH(row, LANE_ROWS) {
      own_ids[row] = own.segments[min(first_own + row_in_warp(row), own.length - 1)];
    }
    FOR_EACH(column, scores.LANE_COLUMNS) {
      i64 other_id = other.segments[min(first_other + column_in_tile(column), other.length - 1)];
      FOR_EACH(row, LANE_ROWS) {
        if (own_ids[row] != other_id) scores.at(row, column) = -infinity();
      }
    }
  }
};

INLINE bool overlaps(Range range, int start, int tokens) {
  return range.start < start + tokens && start < range.end;
}
