//! Eight words at a time, on whichever instruction set the processor has.
//!
//! Code that is generic over [`Isa`] gets that set's instructions only if it is inlined into [`Isa::enable`]. Hence
//! `#[inline(always)]` on everything that handles [`Lanes`], closures included.

#[cfg(target_arch = "x86_64")]
mod avx;
mod math;
mod portable;
#[cfg(test)]
mod tests;

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Not, Shl, Shr, Sub};

#[cfg(target_arch = "x86_64")]
pub use avx::{Avx2, Avx512};
pub use portable::Portable;

/// Words in a vector.
pub const WIDTH: usize = 8;

/// A vector in memory.
pub type Octet = [u32; WIDTH];

/// Declares the operations on two vectors, each for [`Isa`] to implement and for [`Lanes`] to offer.
macro_rules! instruction_set {
    ($($(#[$doc:meta])* $method:ident),*; $($operator:ident $function:ident),*) => {
        /// Proof that the processor has an instruction set, and the operations that are spelled differently in each.
        pub trait Isa: Copy + Send + Sync + 'static {
            const NAME: &str;
            /// Whether there are 32 registers that each hold a [`Line`](Self::Line).
            const WIDE: bool;
            type Vector: bytemuck::Pod;
            /// Two vectors side by side. Only dense layers compute with them.
            type Line: bytemuck::Pod;

            /// Runs `work`, compiled for this instruction set.
            fn enable<T>(self, work: impl FnOnce() -> T) -> T;

            $(fn $method(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;)*
            $(fn $function(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;)*
            fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
            fn mul_add_line(self, a: f32, b: Self::Line, c: Self::Line) -> Self::Line;
            fn fused(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
            fn select(self, mask: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
            fn permute(self, a: Self::Vector, lanes: Self::Vector) -> Self::Vector;
            fn floor(self, a: Self::Vector) -> Self::Vector;
            fn sqrt(self, a: Self::Vector) -> Self::Vector;
            fn truncate(self, a: Self::Vector) -> Self::Vector;
            fn signed_to_real(self, a: Self::Vector) -> Self::Vector;
            fn bits(self, mask: Self::Vector) -> u8;
            fn columns<const N: usize>(self, rows: [&[u32; N]; WIDTH]) -> [Self::Vector; N];
            fn rows<const N: usize>(self, columns: [Self::Vector; N]) -> [[u32; N]; WIDTH];

            #[inline(always)]
            fn load(self, words: &Octet) -> Lanes<Self> {
                Lanes(self, bytemuck::cast(*words))
            }

            /// Starts to bring `word` closer, where the instruction set can. It need not exist.
            fn prefetch(self, word: *const u32);

            fn int(self, value: u32) -> Lanes<Self>;

            #[inline(always)]
            fn real(self, value: f32) -> Lanes<Self> {
                self.int(value.to_bits())
            }

            /// `start`, `start + 1`, and so on.
            #[inline(always)]
            fn count_from(self, start: u32) -> Lanes<Self> {
                self.int(start).int_add(self.load(&[0, 1, 2, 3, 4, 5, 6, 7]))
            }

            /// A vector for each of the 1, 2 or 4 columns of `rows`.
            #[inline(always)]
            fn load_rows<const N: usize>(self, rows: [&[u32; N]; WIDTH]) -> [Lanes<Self>; N] {
                let columns = self.columns(rows);
                array(#[inline(always)] |column| Lanes(self, columns[column]))
            }

            /// The inverse of [`load_rows`](Self::load_rows).
            #[inline(always)]
            fn to_rows<const N: usize>(self, columns: [Lanes<Self>; N]) -> [[u32; N]; WIDTH] {
                self.rows(array(#[inline(always)] |column| columns[column].1))
            }
        }

        impl<I: Isa> Lanes<I> {$(
            $(#[$doc])*
            #[inline(always)]
            pub fn $method(self, other: impl Operand<I>) -> Self {
                Self(self.0, self.0.$method(self.1, other.lanes(self.0).1))
            }
        )*}

        $(impl<I: Isa, B: Operand<I>> $operator<B> for Lanes<I> {
            type Output = Self;

            #[inline(always)]
            fn $function(self, other: B) -> Self {
                Self(self.0, self.0.$function(self.1, other.lanes(self.0).1))
            }
        })*
    };
}

instruction_set! {
    /// `other`, unless `self` is less.
    min,
    /// `other`, unless `self` is greater.
    max,
    lt, le, eq, int_add, int_sub, int_mul, int_min, int_max, int_eq;
    Add add, Sub sub, Mul mul, Div div, BitAnd bitand, BitOr bitor, BitXor bitxor, Shl shl, Shr shr
}

/// Eight words. Arithmetic takes them for `f32`, and shifts (by less than 32) and `int_` methods for `u32`. Comparisons
/// give masks, whose lanes have all bits set or none.
#[derive(Clone, Copy)]
pub struct Lanes<I: Isa>(I, I::Vector);

/// A vector, or a number that stands for eight of itself.
pub trait Operand<I: Isa> {
    fn lanes(self, isa: I) -> Lanes<I>;
}

impl<I: Isa> Operand<I> for Lanes<I> {
    #[inline(always)]
    fn lanes(self, _: I) -> Self {
        self
    }
}

impl<I: Isa> Operand<I> for f32 {
    #[inline(always)]
    fn lanes(self, isa: I) -> Lanes<I> {
        isa.real(self)
    }
}

impl<I: Isa> Operand<I> for u32 {
    #[inline(always)]
    fn lanes(self, isa: I) -> Lanes<I> {
        isa.int(self)
    }
}

impl<I: Isa> Not for Lanes<I> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ u32::MAX
    }
}

impl<I: Isa> Lanes<I> {
    #[inline(always)]
    pub fn words(self) -> Octet {
        bytemuck::cast(self.1)
    }

    /// `self · factor + term`, rounded once or twice, whichever is faster.
    #[inline(always)]
    pub fn mul_add(self, factor: impl Operand<I>, term: impl Operand<I>) -> Self {
        Self(self.0, self.0.mul_add(self.1, factor.lanes(self.0).1, term.lanes(self.0).1))
    }

    /// `self · factor + term`, rounded once.
    #[inline(always)]
    pub fn fused(self, factor: impl Operand<I>, term: impl Operand<I>) -> Self {
        Self(self.0, self.0.fused(self.1, factor.lanes(self.0).1, term.lanes(self.0).1))
    }

    /// `then` where this mask is set, else `otherwise`.
    #[inline(always)]
    pub fn select(self, then: impl Operand<I>, otherwise: impl Operand<I>) -> Self {
        Self(self.0, self.0.select(self.1, then.lanes(self.0).1, otherwise.lanes(self.0).1))
    }

    #[inline(always)]
    pub fn floor(self) -> Self {
        Self(self.0, self.0.floor(self.1))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt(self.1))
    }

    /// The reals as `i32`. Those that are out of range give anything.
    #[inline(always)]
    pub fn truncate(self) -> Self {
        Self(self.0, self.0.truncate(self.1))
    }

    /// The `i32`s as reals.
    #[inline(always)]
    pub fn signed_to_real(self) -> Self {
        Self(self.0, self.0.signed_to_real(self.1))
    }

    /// A bit for each lane of this mask.
    #[inline(always)]
    pub fn bits(self) -> u8 {
        self.0.bits(self.1)
    }

    /// The lanes whose bits are set in `mask`, followed by anything.
    #[inline(always)]
    pub fn compress(self, mask: u8) -> Self {
        /// For each mask, the positions of its bits, four bits apiece.
        static ORDERS: [u32; 256] = {
            let (mut orders, mut mask) = ([0; 256], 1usize);
            while mask < 256 {
                orders[mask] = orders[mask & (mask - 1)] << 4 | mask.trailing_zeros();
                mask += 1;
            }
            orders
        };
        let lanes = self.0.int(ORDERS[mask as usize]) >> (self.0.count_from(0) << 2);
        Self(self.0, self.0.permute(self.1, lanes.1))
    }

    /// `function` of each word, one at a time.
    #[inline(always)]
    pub fn map(self, function: impl Fn(u32) -> u32) -> Self {
        let words = self.words();
        self.0.load(&array(
            #[inline(always)]
            |lane| function(words[lane]),
        ))
    }

    /// `function` of each pair of words, one at a time.
    #[inline(always)]
    pub fn zip(self, other: Self, function: impl Fn(u32, u32) -> u32) -> Self {
        let (a, b) = (self.words(), other.words());
        self.0.load(&array(
            #[inline(always)]
            |lane| function(a[lane], b[lane]),
        ))
    }
}

/// [`std::array::from_fn`] for up to eight elements, sure to be inlined. It has no loop, which would keep the elements in
/// memory and, repeated for every operation, take the compiler a minute.
#[inline(always)]
pub fn array<T: Copy, const N: usize>(element: impl Fn(usize) -> T) -> [T; N] {
    const { assert!(N <= 8) };
    let mut elements = [element(0); N];
    macro_rules! fill {
        ($($index:literal)*) => {$(
            if const { $index < N } {
                elements[$index % N] = element($index);
            }
        )*};
    }
    fill!(1 2 3 4 5 6 7);
    elements
}

/// The indices of the bits that are set in `mask`, lowest first.
#[inline(always)]
pub fn ones(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        index
    })
}
