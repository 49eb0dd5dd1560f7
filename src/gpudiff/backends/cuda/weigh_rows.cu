// One thread weighs one pattern's rows under one permutation, as weights.weigh does.
// Its sums are few beside a walk's, so they can afford double precision.

extern "C" __global__ void __launch_bounds__(THREADS) weigh_rows(
    const unsigned char* __restrict__ labels,  // [slab][pattern][slot][width]
    const int* __restrict__ slots,
    const int* __restrict__ edges,
    const float* __restrict__ groups,
    const float* __restrict__ numbers,
    const float* __restrict__ basis,
    int contrast,
    int n_contrasts,
    int n_terms,
    int n_patterns,
    int n_slots,
    int n_rows,
    int n_strata,
    int n_covariates,
    int width,
    float* __restrict__ weights,  // [slab][pattern][row][width]
    float* __restrict__ squares   // [slab][pattern][width]
) {
  const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x;
  const long long pattern = thread / width;
  if (pattern >= n_patterns) return;
  const int lane = thread % width;
  const long long sheet = (long long)blockIdx.y * n_patterns + pattern;
  labels += sheet * n_slots * width + lane;
  weights += sheet * n_rows * width + lane;
  slots += pattern * n_rows;
  edges += pattern * (n_strata + 1);
  groups += contrast * n_terms;
  numbers += (pattern * n_contrasts + contrast) * n_terms;
  basis += pattern * n_covariates * n_rows;

  const auto predictor = [&](long long row) {
    const float label = labels[(long long)slots[row] * width];
    float x = 0.0f;
    for (int term = 0; term < n_terms; ++term) place(label, groups[term], numbers[term], x, &x);
    return x;
  };
  double sum_of_squares = 0;
  for (int stratum = 0; stratum < n_strata; ++stratum) {
    const long long first = edges[stratum], last = edges[stratum + 1];
    double total = 0;
    for (long long row = first; row < last; ++row) total += predictor(row);
    const float mean = total / (double)(last - first);
    // Reading a label again moves an eighth of the bytes that storing and reloading x would.
    for (long long row = first; row < last; ++row) {
      const float x = weights[row * width] = predictor(row) - mean;
      sum_of_squares += x * x;
    }
  }
  const long long length = edges[n_strata];
  for (int column = 0; column < n_covariates; ++column, basis += n_rows) {
    double slope = 0;
    for (long long row = 0; row < length; ++row) slope += basis[row] * weights[row * width];
    sum_of_squares = 0;
    for (long long row = 0; row < length; ++row) {
      const float x = weights[row * width] -= (float)slope * basis[row];
      sum_of_squares += x * x;
    }
  }
  squares[sheet * width + lane] = sum_of_squares;
}
