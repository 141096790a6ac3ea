//! The math functions stay within their documented errors, and keep their bits.

mod exact;
mod special;
mod survey;
mod wide;

use isoshard_kernels::Isa;
use isoshard_kernels::expression::Op;

use self::survey::{BOUNDS, Number, Worst, apply, samples, survey};

#[test]
fn errors_are_within_bounds() {
    for (op, bounds) in BOUNDS {
        for (worst, bound) in survey(op, 20_000, 32_767).into_iter().zip(bounds) {
            // Less than a correct rounding loses would mean that nothing was measured.
            assert!(
                (0.49..=bound).contains(&worst.error),
                "{op:?}: {} at {:?}",
                worst.error,
                worst.at
            );
        }
    }
}

/// In each format, these come nearest to a multiple of `π/2`, so that the most digits cancel.
#[test]
fn the_hardest_angles_are_within_bounds() {
    let singles = [16_367_173.0 * 2_f32.powi(72), 252.898_21, f32::MAX];
    let doubles = [6_381_956_970_095_103.0 * 2_f64.powi(797), 45.553_093_477_052, f64::MAX];
    for (op, bounds) in BOUNDS.into_iter().filter(|(op, _)| matches!(op, Op::Sin | Op::Cos)) {
        let mut worst = [Worst::default(); 2];
        for factor in [1.0, -2.0_f32] {
            worst[0]
                .of_singles(op, [&singles.map(|x| (x * factor).max(f32::MIN)); 2].map(|x| &x[..]));
            let doubles = doubles.map(|x| (x * f64::from(factor)).max(f64::MIN));
            worst[1].of_doubles(op, [&doubles; 2].map(|x| &x[..]));
        }
        assert!(worst[0].error <= bounds[0] && worst[1].error <= bounds[1], "{op:?}: {worst:?}");
    }
}

fn fingerprint<T: Number>(isa: Isa, op: Op) -> u64 {
    let [x, y] = samples::<T>(op, 0..30_000);
    let bits = |y: f64| if y.is_nan() { 1 } else { y.to_bits() };
    let mix = |digest: u64, bits: u64| (digest.rotate_left(23) ^ bits).wrapping_mul(0x1_0000_01b3);
    apply(isa, op, [&x, &y]).into_iter().map(|y| bits(y.into())).fold(0, mix)
}

#[test]
fn bits_never_change_on_any_instruction_set() {
    const GOLDEN: [[u64; 2]; BOUNDS.len()] = [
        [0x835d_e1b3_9fd9_3fc6, 0x5e99_de9c_8f98_d65e],
        [0xbfd8_987e_9b89_e9a6, 0x2b78_e424_675e_b6f4],
        [0x5f36_9f37_0f45_6fbe, 0x220a_333f_fda5_4105],
        [0xeb3e_306c_f7d9_4b1e, 0x2a70_d8d0_249b_f811],
        [0xa066_36ad_61dd_c90d, 0x115a_c9cf_3d68_613d],
        [0x5b37_0c63_e7e7_88c9, 0x23c4_a087_c6f6_5f4f],
        [0xf829_8f36_94d7_db99, 0x1612_5ea5_fc45_3966],
        [0x398a_3781_3151_3d10, 0xed8f_3750_2b7a_90d8],
        [0x36ae_5371_896e_c30c, 0x486c_15c6_3894_76f2],
        [0x9cd0_2168_768c_ac7f, 0x8036_bcd8_29ce_b91e],
        [0x6deb_411c_4ed5_ad31, 0x5951_5daa_c2b0_6cf1],
        [0xdc78_59f2_12ff_a580, 0x6151_3d6d_8ba4_c128],
    ];
    for isa in Isa::available() {
        let found =
            BOUNDS.map(|(op, _)| [fingerprint::<f32>(isa, op), fingerprint::<f64>(isa, op)]);
        assert!(found == GOLDEN, "on {isa}: {found:#x?}");
    }
}
