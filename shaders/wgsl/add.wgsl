// Adds a real to an element of `$ARRAY`, atomically.

fn add_to_$ARRAY(index: u32, value: f32) {
#if FLOAT_ATOMICS
    atomicAdd(&$ARRAY[index], value);
#else
    // Leave the value in the word. Whatever that displaces, merge with what the word holds by then, and leave that.
    // Unlike a compare-and-swap, which lets one contender through per round trip, contenders merge each other's sums.
    var displaced = atomicExchange(&$ARRAY[index], to_bits(value));
    while displaced != 0u {
        let sum = from_bits(displaced) + from_bits(atomicExchange(&$ARRAY[index], 0u));
        displaced = atomicExchange(&$ARRAY[index], to_bits(sum));
    }
#endif
}
