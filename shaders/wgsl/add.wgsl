// Adds a real to an element of `$ARRAY`, atomically.

fn add_to_$ARRAY(index: u32, value: f32) {
#if FLOAT_ATOMICS
    atomicAdd(&$ARRAY[index], value);
#else
    // Take what the word holds, and leave the sum. Whatever that displaces is added in the same way. Unlike a
    // compare-and-swap, which lets one contender through per round trip, contenders merge each other's sums.
    var pending = to_bits(value);
    while pending != 0u {
        let sum = from_bits(pending) + from_bits(atomicExchange(&$ARRAY[index], 0u));
        pending = atomicExchange(&$ARRAY[index], to_bits(sum));
    }
#endif
}
