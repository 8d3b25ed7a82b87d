// What a field needs as a function in an application's own kernel. The calling thread does it all, in f32, so any
// threads may be active. It comes before grid.cu, whose use of shared memory it does not call.

extern __shared__ u32 dynamic_shared[];

// A dense layer before its activation. The weights are row-major, a row to an output. `bias` may be null.
template <class Real, int ROWS, int COLUMNS>
DEVICE void dense(const Real *weights, const Real *bias, const float (&x)[COLUMNS], float (&y)[ROWS]) {
    UNROLL_BY(1) for (int row = 0; row < ROWS; row++) {
        float sum = bias ? float(bias[row]) : 0.0f;
        UNROLL_BY(128) for (int column = 0; column < COLUMNS; column++) {
            sum = fmaf(float(weights[row * COLUMNS + column]), x[column], sum);
        }
        y[row] = sum;
    }
}
