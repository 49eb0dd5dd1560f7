// One thread takes ROWS x COLUMNS pairs from their factors to their bins, all in registers, and
// one block takes several tiles of one labelling. A product is summed in sample order wherever its
// pair falls, and one kernel both counts and picks, so a pair has the same bin in every pass.

#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < count; ++index)

// Aligned, so that it is read by one load.
template <int N>
struct alignas(4 * N) Floats {
  float at[N];
};

// Most pairs fall in a few bins, where additions to global memory would queue. So a block counts
// in a table of its own. Bins TABLE apart share an entry, which goes to the first to arrive, and
// so mostly to the busiest. Above its COUNT_BITS, an entry holds 1 + bin / TABLE.
__device__ __forceinline__ bool count_in_table(unsigned* table, unsigned bin) {
  unsigned* entry = table + bin % TABLE;
  const unsigned owner = 1 + bin / TABLE;
  if (owner >> (32 - COUNT_BITS)) return false;
  unsigned held = *(volatile unsigned*)entry;
  if (held == 0) held = atomicCAS(entry, 0u, owner << COUNT_BITS);
  if (held != 0 && held >> COUNT_BITS != owner) return false;
  atomicAdd(entry, 1u);
  return true;
}

// Count each bin's pairs if `counts` is given. Otherwise append the pairs whose bin is wanted.
extern "C" __global__ void __launch_bounds__(THREADS) sweep_pairs(
    const float* __restrict__ lefts,   // [labelling][each product's samples, the terms][left_stride]
    const float* __restrict__ rights,  // The same, for the columns.
    const int* __restrict__ depths,    // Each product's number of samples.
    const float* __restrict__ constants,  // [labelling][CONSTANTS]
    const bool* __restrict__ wanted,
    long long n_lines,  // The samples and terms of one labelling.
    int left_stride,
    int right_stride,
    int top,
    int bottom,
    int n_columns,
    int upper,
    unsigned tiles_across,
    unsigned n_tiles,
    unsigned n_bins,
    unsigned room,
    unsigned long long* __restrict__ counts,  // [labelling][n_bins]
    unsigned long long* __restrict__ n_hits,  // It goes on counting past `room`.
    int* __restrict__ hits,                   // [row, column, bin][room]
    float* __restrict__ hit_products          // [PRODUCTS][room]
) {
  static_assert(SIDE * SIDE == THREADS, "A block is a square of threads.");
  const long long labelling = blockIdx.y;
  lefts += labelling * n_lines * left_stride;
  rights += labelling * n_lines * right_stride;
  constants += labelling * CONSTANTS;
  __shared__ unsigned table[TABLE];
  if (counts) {
    counts += labelling * n_bins;
    for (int entry = threadIdx.x; entry < TABLE; entry += THREADS) table[entry] = 0;
    __syncthreads();  // The table is empty.
  }

  for (unsigned tile = blockIdx.x; tile < n_tiles; tile += gridDim.x) {
    const int first_row = top + (tile / tiles_across * SIDE + threadIdx.x / SIDE) * ROWS;
    const int first_column = (tile % tiles_across * SIDE + threadIdx.x % SIDE) * COLUMNS;
    if (first_row >= bottom || first_column >= n_columns) continue;
    if (upper && first_row >= first_column + COLUMNS) continue;
    const float *my_rows = lefts + first_row, *my_columns = rights + first_column;

    float products[ROWS][COLUMNS][PRODUCTS] = {};
    EACH(p, PRODUCTS) {
      const int depth = depths[p];
#pragma unroll 4
      for (int sample = 0; sample < depth; ++sample) {
        const Floats<ROWS> left = *(const Floats<ROWS>*)my_rows;
        const Floats<COLUMNS> right = *(const Floats<COLUMNS>*)my_columns;
        my_rows += left_stride;
        my_columns += right_stride;
        EACH(i, ROWS) EACH(j, COLUMNS) {
          products[i][j][p] = fmaf(left.at[i], right.at[j], products[i][j][p]);
        }
      }
    }

    float row_terms[ROWS][TERMS], column_terms[COLUMNS][TERMS];
    EACH(t, TERMS) {
      EACH(i, ROWS) row_terms[i][t] = my_rows[t * left_stride + i];
      EACH(j, COLUMNS) column_terms[j][t] = my_columns[t * right_stride + j];
    }
    EACH(i, ROWS) EACH(j, COLUMNS) {
      const int row = first_row + i, column = first_column + j;
      int bin;
      locate(products[i][j], row_terms[i], column_terms[j], constants, &bin);
      const bool is_pair = row < bottom && column < n_columns && (!upper || row < column);
      if (!is_pair || bin == 0 || (unsigned)bin >= n_bins) continue;
      if (counts) {
        if (!count_in_table(table, bin)) atomicAdd(counts + bin, 1ull);
      } else if (wanted[bin]) {
        const unsigned long long place = atomicAdd(n_hits, 1ull);
        if (place < room) {
          hits[place] = row;
          hits[place + room] = column;
          hits[place + 2ull * room] = bin;
          EACH(p, PRODUCTS) hit_products[place + (long long)p * room] = products[i][j][p];
        }
      }
    }
  }

  if (counts) {
    __syncthreads();  // The table is complete.
    for (int entry = threadIdx.x; entry < TABLE; entry += THREADS) {
      const unsigned owner = table[entry] >> COUNT_BITS;
      const unsigned long long count = table[entry] % (1u << COUNT_BITS);
      if (owner) atomicAdd(counts + (owner - 1) * TABLE + entry, count);
    }
  }
}
