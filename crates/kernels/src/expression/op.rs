//! The operations on single elements.

macro_rules! ops {
    ($($(#[$doc:meta])* $op:ident $name:literal $arity:literal;)*) => {
        /// A function of up to three elements.
        ///
        /// Operands and result have one type unless it says otherwise. The 16-bit floats take part
        /// only in `Cast`, `Bitcast` and `Select`. Integers wrap.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($(#[$doc])* $op,)*
        }

        impl Op {
            /// Every operation.
            pub const ALL: &[Op] = &[$(Op::$op),*];

            /// Its name, which is NumPy's where that has one.
            pub const fn name(self) -> &'static str {
                match self { $(Op::$op => $name,)* }
            }

            /// The number of its operands.
            pub const fn arity(self) -> usize {
                match self { $(Op::$op => $arity,)* }
            }
        }
    };
}
ops! {
    /// From any type to any other, rounding once. Floats saturate as integers, where NaN gives 0.
    /// All but zero is true.
    Cast "cast" 1;
    /// The same bits in a type of the same size. A NaN reads as the one NaN.
    Bitcast "bitcast" 1;
    /// The second operand where the first, a `bool`, is true, and else the third.
    Select "select" 3;

    /// `-a`, of numbers.
    Neg "negative" 1;
    /// The magnitude of a number.
    Abs "absolute" 1;
    /// `a + b`, of numbers.
    Add "add" 2;
    /// `a - b`, of numbers.
    Sub "subtract" 2;
    /// `a * b`, of numbers.
    Mul "multiply" 2;
    /// `a / b`. That of integers rounds towards zero, and is 0 if `b` is.
    Div "divide" 2;
    /// What `Div` leaves of an integer. It is 0 if `b` is.
    Rem "remainder" 2;
    /// The larger. NaN wins, -0 is less than +0, and false than true.
    Maximum "maximum" 2;
    /// The smaller, in the order of `Maximum`. NaN wins here too.
    Minimum "minimum" 2;

    /// `a < b` as a `bool`, false if either is NaN.
    Less "less" 2;
    /// `a <= b` as a `bool`, false if either is NaN.
    LessEqual "less_equal" 2;
    /// `a == b` as a `bool`, false if either is NaN.
    Equal "equal" 2;

    /// `!a`, of integers and `bool`.
    Not "not" 1;
    /// `a & b`, of integers and `bool`.
    And "and" 2;
    /// `a | b`, of integers and `bool`.
    Or "or" 2;
    /// `a ^ b`, of integers and `bool`.
    Xor "xor" 2;
    /// `a << b`, of integers. `b` counts as unsigned, and may exceed the width.
    ShiftLeft "shift_left" 2;
    /// `a >> b`, likewise. A signed `a` keeps its sign.
    ShiftRight "shift_right" 2;
    /// Threefry2x32 of a key and a counter. Each `u64` has its first word in its upper half.
    Threefry "threefry" 2;

    /// `a * b + c`, rounded once. This and all below take floats.
    Fma "fma" 3;
    /// The square root.
    Sqrt "sqrt" 1;
    /// The largest whole number that is not above it.
    Floor "floor" 1;
    /// The nearest whole number, ties to even.
    Round "round" 1;
    /// [`Float::binade`](crate::Float::binade).
    Binade "binade" 1;
    /// `eᵃ`.
    Exp "exp" 1;
    /// `eᵃ - 1`.
    Expm1 "expm1" 1;
    /// The natural logarithm.
    Log "log" 1;
    /// `log(1 + a)`.
    Log1p "log1p" 1;
    /// `aᵇ`, with the special cases of C's `pow`.
    Pow "power" 2;
    /// The sine.
    Sin "sin" 1;
    /// The cosine.
    Cos "cos" 1;
    /// The hyperbolic tangent.
    Tanh "tanh" 1;
    /// `1 / (1 + e⁻ᵃ)`.
    Sigmoid "sigmoid" 1;
    /// The error function.
    Erf "erf" 1;
    /// `1 - erf(a)`.
    Erfc "erfc" 1;
    /// The inverse of `Erf`.
    Erfinv "erfinv" 1;
    /// The standard normal deviate that a number in `[0, 1)` stands for.
    Deviate "deviate" 1;
    /// The Gaussian error linear unit, by `tanh`.
    Gelu "gelu" 1;
    /// The derivative of `Gelu`.
    GeluSlope "gelu_slope" 1;
}
