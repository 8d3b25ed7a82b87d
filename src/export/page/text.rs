//! Bytes and names as the text of a page.

/// What HTML would change or take for markup, and what some tools would rewrite. `web/player/unpack.js` has the same.
const UNSAFE: [u8; 4] = [0, b'\n', b'\r', b'<'];

/// `bytes` in a seventh more of UTF-8, where base64 takes a third more (Albertson's base-122).
///
/// Each 7 bits, from the lowest up, are an ASCII character. An unsafe one shares a character of two bytes with the next.
pub(super) fn base122(bytes: &[u8]) -> String {
    let mut groups = (0..8 * bytes.len()).step_by(7).map(|bit| {
        let pair = [bytes[bit / 8], bytes.get(bit / 8 + 1).copied().unwrap_or(0)];
        (u16::from_le_bytes(pair) >> (bit % 8)) as u8 & 0x7f
    });
    let mut text = String::with_capacity(bytes.len() / 7 * 8 + 16);
    while let Some(group) = groups.next() {
        text.extend(match UNSAFE.iter().position(|&other| other == group) {
            Some(index) => char::from_u32((index as u32 + 2) << 7 | u32::from(groups.next().unwrap_or(0))),
            None => Some(group.into()),
        });
    }
    text
}

/// `text` as the content of an element.
pub(super) fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_take_a_seventh_more_and_are_never_markup() {
        assert_eq!(base122(&[0xc1, 0x01]), "A\u{3}\u{100}");
        assert_eq!(base122(b"<\x01"), "\u{282}\u{100}");
        for byte in 0..=255 {
            let text = base122(&[byte; 700]);
            assert!(text.len() <= 801 && !text.contains(UNSAFE.map(char::from)), "{byte}");
        }
    }
}
