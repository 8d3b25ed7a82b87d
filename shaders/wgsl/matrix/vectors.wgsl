// Loads and stores a vec4 of `$ARRAY`, an array that cooperative matrices are loaded from or stored to. Its elements
// are vec4s, or scalars where the device's matrices need that. The calling thread works alone.

#if SCALARS
fn load_$ARRAY(vector: u32) -> vec4<$SCALAR> {
    return vec4($ARRAY[4u * vector], $ARRAY[4u * vector + 1u], $ARRAY[4u * vector + 2u], $ARRAY[4u * vector + 3u]);
}
#else
fn load_$ARRAY(vector: u32) -> vec4<$SCALAR> {
    return $ARRAY[vector];
}
#endif

#if WRITTEN
fn store_$ARRAY(vector: u32, value: vec4<$SCALAR>) {
#if SCALARS
    #repeat i 4u
        $ARRAY[4u * vector + i] = value[i];
    #end
#else
    $ARRAY[vector] = value;
#endif
}
#endif
