// Stands in for `gather.wgsl` where `ahead/gather.wgsl` has left the features in scratch.

var<private> gathered_$ID: array<f32, 2u * $WORDS>;

fn fetch_features_$ID(is_live: bool) {
    gathered_$ID = array<f32, 2u * $WORDS>();
    if is_live {
        #repeat word $WORDS
            let at = word_index(SCRATCH_COLUMNS, $SCRATCH_COLUMN, word, batch + own_row);
            let pair = unpack2x16float(scratch[SCRATCH_START + at / 4u][own_row % 4u]);
            gathered_$ID[2u * word] = pair.x;
            gathered_$ID[2u * word + 1u] = pair.y;
        #end
    }
}
