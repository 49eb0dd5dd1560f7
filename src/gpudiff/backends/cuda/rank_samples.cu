// One thread takes one sample of one feature under one labelling. Distinct mid-ranks are at least
// 1 apart, so their whole parts are distinct levels. The first launch counts the samples at each
// level. The second is given the running totals of those counts, and `ranks` to fill.

extern "C" __global__ void __launch_bounds__(THREADS) rank_samples(
    const float* __restrict__ pooled,  // [feature][n_pooled]
    const int* __restrict__ features,  // [labelling][n_features]
    const int* __restrict__ samples,   // [labelling][width], with negative padding
    long long n_rows,                  // Labellings x features.
    int n_features,
    int n_pooled,
    int width,
    int* __restrict__ counts,  // [n_rows][n_pooled + 1]
    float* __restrict__ ranks  // [n_rows][width], centred on 0
) {
  const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x, row = thread / width;
  if (row >= n_rows) return;
  const int sample = samples[row / n_features * width + thread % width];
  const float rank = sample < 0 ? 0.0f : pooled[(long long)features[row] * n_pooled + sample];
  counts += row * (n_pooled + 1);
  if (rank >= 1.0f) {
    int* level = counts + (int)rank;
    if (ranks) ranks[thread] = 0.5f * (float)(level[-1] + level[0] - counts[n_pooled]);
    else atomicAdd(level, 1);
  } else if (ranks) {
    ranks[thread] = __int_as_float(0x7FC00000);  // NaN: it is missing, or padding.
  }
}
