//! Vectors as arrays, for the compiler to turn into what every processor of the target has: NEON or SSE2.

use super::{Isa, Lanes, Octet, WIDTH, array};

#[derive(Clone, Copy)]
pub struct Portable;

/// Defines operations by what they do to one lane.
macro_rules! lanewise {
    ($($name:ident($($operand:ident: $ty:ty),*) = $result:expr;)*) => {$(
        #[inline]
        fn $name(self, $($operand: Octet),*) -> Octet {
            array(|lane| {
                $(let $operand: $ty = bytemuck::cast($operand[lane]);)*
                bytemuck::cast($result)
            })
        }
    )*};
}

#[inline(always)]
fn mask(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

impl Isa for Portable {
    const NAME: &str = if cfg!(target_arch = "aarch64") { "neon" } else { "portable" };
    const WIDE: bool = false;
    type Vector = Octet;
    type Line = [Octet; 2];

    #[inline(never)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    lanewise! {
        add(a: f32, b: f32) = a + b;
        sub(a: f32, b: f32) = a - b;
        mul(a: f32, b: f32) = a * b;
        div(a: f32, b: f32) = a / b;
        min(a: f32, b: f32) = if a < b { a } else { b };
        max(a: f32, b: f32) = if a > b { a } else { b };
        lt(a: f32, b: f32) = mask(a < b);
        le(a: f32, b: f32) = mask(a <= b);
        eq(a: f32, b: f32) = mask(a == b);
        int_add(a: u32, b: u32) = a.wrapping_add(b);
        int_sub(a: u32, b: u32) = a.wrapping_sub(b);
        int_mul(a: u32, b: u32) = a.wrapping_mul(b);
        int_min(a: u32, b: u32) = a.min(b);
        int_max(a: u32, b: u32) = a.max(b);
        int_eq(a: u32, b: u32) = mask(a == b);
        bitand(a: u32, b: u32) = a & b;
        bitor(a: u32, b: u32) = a | b;
        bitxor(a: u32, b: u32) = a ^ b;
        shl(a: u32, b: u32) = a.wrapping_shl(b);
        shr(a: u32, b: u32) = a.wrapping_shr(b);
        mul_add(a: f32, b: f32, c: f32) = if cfg!(target_arch = "aarch64") { a.mul_add(b, c) } else { a * b + c };
        fused(a: f32, b: f32, c: f32) = a.mul_add(b, c);
        select(mask: u32, a: u32, b: u32) = (mask & a) | (!mask & b);
        floor(a: f32) = a.floor();
        sqrt(a: f32) = a.sqrt();
        truncate(a: f32) = a as i32;
        signed_to_real(a: i32) = a as f32;
    }

    #[inline(always)]
    fn int(self, value: u32) -> Lanes<Self> {
        Lanes(self, [value; WIDTH])
    }

    #[inline(always)]
    fn mul_add_line(self, a: f32, b: Self::Line, c: Self::Line) -> Self::Line {
        let a = [a.to_bits(); WIDTH];
        [self.mul_add(a, b[0], c[0]), self.mul_add(a, b[1], c[1])]
    }

    #[inline]
    fn permute(self, a: Octet, lanes: Octet) -> Octet {
        array(|lane| a[lanes[lane] as usize % WIDTH])
    }

    #[inline]
    fn bits(self, mask: Octet) -> u8 {
        (0..WIDTH).fold(0, |bits, lane| bits | (mask[lane] & (1 << lane))) as u8
    }

    #[inline]
    fn columns<const N: usize>(self, rows: [&[u32; N]; WIDTH]) -> [Octet; N] {
        array(|column| array(|lane| rows[lane][column]))
    }

    #[inline]
    fn rows<const N: usize>(self, columns: [Octet; N]) -> [[u32; N]; WIDTH] {
        array(|lane| array(|column| columns[column][lane]))
    }

    #[inline]
    fn prefetch(self, _: *const u32) {}
}
