// A dense layer before its activation. The weights are row-major, a row to an output.

fn dense_$ID(operand: array<f32, $COLUMNS>) -> array<f32, $ROWS> {
    var x = operand;
    var y: array<f32, $ROWS>;
    for (var row = 0u; row < $ROWS; row++) {
        let at = $OFFSET + row * $COLUMNS;
#if BIASED
        var sum = parameter($BIAS + row);
#else
        var sum = 0.0;
#endif
#if ALIGNED
        #repeat vector $VECTORS
            let i = 4u * vector;
            sum += dot(bitcast<vec4f>(parameters[at / 4u + vector]), vec4f(x[i], x[i + 1u], x[i + 2u], x[i + 3u]));
        #end
#else
        for (var column = 0u; column < $COLUMNS; column++) {
            sum += parameter(at + column) * x[column];
        }
#endif
        y[row] = sum;
    }
    return y;
}
