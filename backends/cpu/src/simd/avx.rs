//! AVX2 and FMA, through pulp's safe intrinsics. AVX-512 differs only in holding a line in one register, and gives the
//! same bits.

use std::arch::x86_64::{__m128, __m256, __m512, _CMP_EQ_OQ, _CMP_LE_OQ, _CMP_LT_OQ, _MM_HINT_T1};

use bytemuck::{cast, cast_slice, pod_read_unaligned};
use pulp::x86::{V3, V4};

use super::{Isa, Lanes, WIDTH, array};

#[derive(Clone, Copy)]
pub struct Avx<L>(V3, L);

pub type Avx2 = Avx<V3>;
pub type Avx512 = Avx<V4>;

/// The part of [`Isa`] in which the two levels of x86-64 differ.
pub trait Level: Copy + Send + Sync + 'static {
    const NAME: &str;
    const WIDE: bool;
    type Line: bytemuck::Pod;

    fn detect() -> Option<Self>;
    fn enable<T>(self, work: impl FnOnce() -> T) -> T;
    fn mul_add_line(self, a: f32, b: Self::Line, c: Self::Line) -> Self::Line;
}

impl Level for V3 {
    const NAME: &str = "avx2";
    const WIDE: bool = false;
    type Line = [__m256; 2];

    fn detect() -> Option<Self> {
        Self::try_new()
    }

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        self.vectorize(work)
    }

    #[inline(always)]
    fn mul_add_line(self, a: f32, b: Self::Line, c: Self::Line) -> Self::Line {
        let a = self.avx._mm256_set1_ps(a);
        [self.fma._mm256_fmadd_ps(a, b[0], c[0]), self.fma._mm256_fmadd_ps(a, b[1], c[1])]
    }
}

impl Level for V4 {
    const NAME: &str = "avx512";
    const WIDE: bool = true;
    type Line = __m512;

    fn detect() -> Option<Self> {
        Self::try_new()
    }

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        self.vectorize(work)
    }

    #[inline(always)]
    fn mul_add_line(self, a: f32, b: __m512, c: __m512) -> __m512 {
        self.avx512f._mm512_fmadd_ps(self.avx512f._mm512_set1_ps(a), b, c)
    }
}

/// Defines operations that are one intrinsic each.
macro_rules! intrinsics {
    ($($name:ident($($operand:ident),*) = $set:ident.$intrinsic:ident$(::<$mode:ident>)?;)*) => {$(
        #[inline(always)]
        fn $name(self, $($operand: __m256),*) -> __m256 {
            cast(self.0.$set.$intrinsic$(::<$mode>)?($(cast($operand)),*))
        }
    )*};
}

impl<L: Level> Avx<L> {
    pub fn detect() -> Option<Self> {
        V3::try_new().zip(L::detect()).map(|(avx2, level)| Self(avx2, level))
    }

    /// Transposes the 4 × 4 matrix in each half of the vectors.
    #[inline(always)]
    fn transpose_halves(self, [a, b, c, d]: [__m256; 4]) -> [__m256; 4] {
        let avx = self.0.avx;
        let (ab_low, ab_high) = (avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b));
        let (cd_low, cd_high) = (avx._mm256_unpacklo_ps(c, d), avx._mm256_unpackhi_ps(c, d));
        [
            avx._mm256_shuffle_ps::<0b01_00_01_00>(ab_low, cd_low),
            avx._mm256_shuffle_ps::<0b11_10_11_10>(ab_low, cd_low),
            avx._mm256_shuffle_ps::<0b01_00_01_00>(ab_high, cd_high),
            avx._mm256_shuffle_ps::<0b11_10_11_10>(ab_high, cd_high),
        ]
    }
}

impl<L: Level> Isa for Avx<L> {
    const NAME: &str = L::NAME;
    const WIDE: bool = L::WIDE;
    type Vector = __m256;
    type Line = L::Line;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        self.1.enable(work)
    }

    intrinsics! {
        add(a, b) = avx._mm256_add_ps;
        sub(a, b) = avx._mm256_sub_ps;
        mul(a, b) = avx._mm256_mul_ps;
        div(a, b) = avx._mm256_div_ps;
        min(a, b) = avx._mm256_min_ps;
        max(a, b) = avx._mm256_max_ps;
        lt(a, b) = avx._mm256_cmp_ps::<_CMP_LT_OQ>;
        le(a, b) = avx._mm256_cmp_ps::<_CMP_LE_OQ>;
        eq(a, b) = avx._mm256_cmp_ps::<_CMP_EQ_OQ>;
        int_add(a, b) = avx2._mm256_add_epi32;
        int_sub(a, b) = avx2._mm256_sub_epi32;
        int_mul(a, b) = avx2._mm256_mullo_epi32;
        int_min(a, b) = avx2._mm256_min_epu32;
        int_max(a, b) = avx2._mm256_max_epu32;
        int_eq(a, b) = avx2._mm256_cmpeq_epi32;
        bitand(a, b) = avx._mm256_and_ps;
        bitor(a, b) = avx._mm256_or_ps;
        bitxor(a, b) = avx._mm256_xor_ps;
        shl(a, b) = avx2._mm256_sllv_epi32;
        shr(a, b) = avx2._mm256_srlv_epi32;
        mul_add(a, b, c) = fma._mm256_fmadd_ps;
        fused(a, b, c) = fma._mm256_fmadd_ps;
        permute(a, lanes) = avx2._mm256_permutevar8x32_ps;
        floor(a) = avx._mm256_floor_ps;
        sqrt(a) = avx._mm256_sqrt_ps;
        truncate(a) = avx._mm256_cvttps_epi32;
        signed_to_real(a) = avx._mm256_cvtepi32_ps;
    }

    #[inline(always)]
    fn int(self, value: u32) -> Lanes<Self> {
        Lanes(self, self.0.avx._mm256_set1_ps(f32::from_bits(value)))
    }

    #[inline(always)]
    fn mul_add_line(self, a: f32, b: L::Line, c: L::Line) -> L::Line {
        self.1.mul_add_line(a, b, c)
    }

    #[inline(always)]
    fn select(self, mask: __m256, a: __m256, b: __m256) -> __m256 {
        self.0.avx._mm256_blendv_ps(b, a, mask)
    }

    #[inline(always)]
    fn bits(self, mask: __m256) -> u8 {
        self.0.avx._mm256_movemask_ps(mask) as u8
    }

    #[inline(always)]
    fn columns<const N: usize>(self, rows: [&[u32; N]; WIDTH]) -> [__m256; N] {
        let avx = self.0.avx;
        match N {
            2 => {
                let [a, b, c, d, e, f, g, h] = array(|lane| pod_read_unaligned(cast_slice(rows[lane])));
                let first = cast(avx._mm256_setr_pd(a, b, e, f));
                let second = cast(avx._mm256_setr_pd(c, d, g, h));
                let columns = [
                    avx._mm256_shuffle_ps::<0b10_00_10_00>(first, second),
                    avx._mm256_shuffle_ps::<0b11_01_11_01>(first, second),
                ];
                array(|column| columns[column])
            }
            4 => {
                let rows: [__m128; WIDTH] = array(|lane| pod_read_unaligned(cast_slice(rows[lane])));
                let columns = self.transpose_halves(array(
                    #[inline(always)]
                    |lane| avx._mm256_setr_m128(rows[lane], rows[lane + 4]),
                ));
                array(|column| columns[column])
            }
            _ => array(|column| cast::<[u32; WIDTH], _>(array(|lane| rows[lane][column]))),
        }
    }

    #[inline(always)]
    fn rows<const N: usize>(self, columns: [__m256; N]) -> [[u32; N]; WIDTH] {
        let avx = self.0.avx;
        match columns[..] {
            [a, b] => {
                let pairs = [avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b)];
                let [[a, b], [c, d]]: [[__m128; 2]; 2] = cast(pairs);
                pod_read_unaligned(cast_slice(&[a, c, b, d]))
            }
            [a, b, c, d] => {
                let halves: [[__m128; 2]; 4] = cast(self.transpose_halves([a, b, c, d]));
                let rows: [__m128; WIDTH] = array(|lane| halves[lane % 4][lane / 4]);
                pod_read_unaligned(cast_slice(&rows))
            }
            _ => array(|lane| array(|column| cast::<_, [u32; WIDTH]>(columns[column])[lane])),
        }
    }

    #[inline(always)]
    fn prefetch(self, word: *const u32) {
        self.0.sse._mm_prefetch::<_MM_HINT_T1>(word.cast());
    }
}
