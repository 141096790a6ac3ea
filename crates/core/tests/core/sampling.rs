//! Integers, truncated normals, masks and permutations: their frequencies, their bits, and what moves.

use isoshard_core::random::Law;
use isoshard_core::transform::{Function, vmap};
use isoshard_core::{Array, DType, ErrorKind, Key, bf16};
use isoshard_kernels::math::erfc;

use crate::support::{assert_holds, isolated, run_and_explain, sharding};

const KEY: Key = Key::new(11);

/// Checks that `outcomes` hit each of `count` values about equally often, by Pearson's test.
#[track_caller]
fn assert_even(outcomes: impl IntoIterator<Item = usize>, count: usize) {
    let mut hits = vec![0.0; count];
    outcomes.into_iter().for_each(|outcome| hits[outcome] += 1.0);
    let (expected, freedom) = (hits.iter().sum::<f64>() / count as f64, (count - 1) as f64);
    let statistic: f64 = hits.iter().map(|hits| (hits - expected).powi(2) / expected).sum();
    assert!(statistic < freedom + 5.0 * (2.0 * freedom).sqrt(), "{hits:?}");
}

#[test]
fn integers_are_even_over_any_range() {
    let small = Array::randint(KEY, &[7000], -100..120_i8, None).unwrap().to_vec::<i8>().unwrap();
    assert_even(small.iter().map(|&x| (i32::from(x) + 100) as usize), 220);

    // A remainder would favour the first third of this range, and one product every third number.
    let count = 3_u64 << 62;
    let large = Array::randint(KEY, &[3000], 0..count, None).unwrap().to_vec::<u64>().unwrap();
    assert_even(large.iter().map(|x| (3 * (x >> 62) + x % 3) as usize), 9);

    let [high, low] = [0, 1].map(|number| {
        Array::random_bits(KEY.fold_in(number), &[500], DType::U64, None)
            .unwrap()
            .to_vec::<u64>()
            .unwrap()
    });
    let all = Array::randint(KEY, &[500], i64::MIN + 5..i64::MAX - 1234, None).unwrap();
    for ((x, high), low) in all.to_vec::<i64>().unwrap().into_iter().zip(high).zip(low) {
        let times = |bits| u128::from(bits) * u128::from(u64::MAX - 1239);
        assert_eq!(u128::from(x.abs_diff(i64::MIN + 5)), (times(high) + (times(low) >> 64)) >> 64);
    }
}

#[test]
fn truncated_normals_fit_in_the_centre_and_in_tails() {
    let above = |x: f64| erfc(x / std::f64::consts::SQRT_2);
    for (low, high) in [(-2.0, 2.0), (0.0, f32::INFINITY), (-6.0, -5.0), (4.0, f32::INFINITY)] {
        let draws = Array::truncated_normal(KEY, &[4000], low..high, None).unwrap();
        let draws = draws.to_vec::<f32>().unwrap();
        assert!(draws.iter().all(|x| (low..=high).contains(x) && x.is_finite()));
        let [start, end] = [low, high].map(|x| above(x.into()));
        let bin = |&x: &f32| ((start - above(x.into())) / (start - end) * 19.999_999) as usize;
        assert_even(draws.iter().map(bin), 20);
    }
}

#[test]
fn dropout_keeps_what_the_mask_says_and_the_mean() {
    let x = Array::full(&[40, 100], 3.0_f32, None).unwrap();
    let mask = Array::bernoulli(KEY, x.shape(), 0.75, None).unwrap();
    let dropped = x.dropout(KEY, 0.25);
    assert_eq!(dropped.to_vec::<f32>(), mask.select(4.0_f32, 0.0).to_vec());
    assert!((dropped.mean(..).item::<f32>().unwrap() - 3.0).abs() < 0.12);
    assert_eq!(x.dropout(KEY, 0.0).fingerprint(), x.fingerprint());
    assert_eq!((x * f64::NAN).dropout(KEY, 1.0).abs().max(..).item(), Ok(0.0_f32));
}

#[test]
fn permutations_are_even_and_shuffle_alike() {
    let keys = Array::random_bits(KEY, &[1200], DType::U64, None).unwrap();
    let orders = vmap(&[keys], &[Some(0)], |mut keys| {
        vec![Array::permutation(Key::from_array(keys.remove(0)), 4, None).unwrap()]
    });
    let orders = orders[0].to_vec::<i64>().unwrap();
    let number = |order: &[i64]| {
        assert_eq!(order.iter().map(|index| 1 << index).sum::<i32>(), 15);
        let smaller_after = |at: usize| order[at..].iter().filter(|&&x| x < order[at]).count();
        6 * smaller_after(0) + 2 * smaller_after(1) + smaller_after(2)
    };
    assert_even(orders.chunks(4).map(number), 24);

    for len in [0, 1, 50] {
        let x = Array::from_fn(&[len], &sharding("x=3", "x"), |at| at[0] as i64).unwrap();
        let shuffled = x.shuffle(0, KEY);
        assert_eq!(shuffled.sharding(), x.sharding());
        assert_eq!(shuffled.to_vec::<i64>(), Array::permutation(KEY, len, None).unwrap().to_vec());
    }
}

#[test]
fn no_device_holds_all_the_rows_that_are_shuffled() {
    let (shape, rows) = ([64, 256], sharding("x=8", "x"));
    let x = Array::iota(&shape, 0, DType::I64, &rows).unwrap();
    let order = Array::permutation(KEY, 64, None).unwrap().repeat(0, 256).to_vec::<i64>().unwrap();
    let (shuffled, plan) = isolated()
        .run(|| run_and_explain(std::slice::from_ref(&x), true, |x| x[0].shuffle(0, KEY)));
    assert_eq!(shuffled.sharding(), &rows);
    assert_holds(&shuffled, &shape, &order, "shuffled");
    let whole = 64 * 256 * 8;
    assert!(plan.bytes_moved() < 2 * whole && plan.peak_memory() < whole * 3 / 4, "{plan}");
}

#[test]
fn a_draw_is_one_pass_that_moves_nothing() {
    let (runtime, tiled, shape) = (isolated(), sharding("x=2,y=3", "x,y"), [200, 300]);
    runtime.run(|| {
        let (x, one) = (Array::ones(&shape, DType::F32, &tiled).unwrap(), sharding("x=2,y=3", ""));
        let one = Array::ones(&[], DType::F32, &one).unwrap();
        let draws: [&dyn Fn(&Key) -> Array; 5] = [
            &|key| Array::normal(key, &shape, DType::F32, &tiled).unwrap(),
            &|key| Array::truncated_normal(key, &shape, -2.0..2.0_f32, &tiled).unwrap(),
            &|key| Array::randint(key, &shape, 0..10_i32, &tiled).unwrap(),
            &|key| x.dropout(key, 0.5),
            &|key| Law::Cauchy.sample(key, &[one.clone(), one.clone()], &shape, &tiled),
        ];
        for draw in draws {
            draw(&KEY).wait().unwrap();
            assert_eq!(runtime.bytes_copied(), 0);
            let body = |mut key: Vec<Array>| vec![draw(&Key::from_array(key.remove(0)))];
            let plan = Function::trace("jit", &[KEY.to_array()], body).explain().unwrap();
            // A traced key is sent to the other devices.
            assert_eq!(plan.bytes_moved(), 5 * 8, "{plan}");
            assert!(plan.peak_memory() < 2 * 100 * 100 * 4 + 100, "{plan}");
        }
    });
}

#[test]
fn what_cannot_be_drawn_is_refused() {
    let refusals = [
        Array::randint(KEY, &[2], 3..3_u8, None),
        Array::bernoulli(KEY, &[2], f64::NAN, None),
        Array::truncated_normal(KEY, &[2], 7.0..8.0, None),
        Array::truncated_normal(KEY, &[2], 1.0..0.0, None),
    ];
    assert!(
        refusals.iter().all(|refusal| refusal.as_ref().unwrap_err().kind() == ErrorKind::Argument)
    );
}

#[test]
fn bits_never_change() {
    let arrays = [
        Array::randint(KEY, &[300], -7..1000_i16, None),
        Array::truncated_normal(KEY, &[300], -2.0..2.0_f32, None),
        Array::truncated_normal(KEY, &[300], 1.5..9.0_f64, None),
        Array::uniform(KEY, &[300], bf16::NEG_ONE..bf16::ONE, None),
        Array::normal(KEY, &[300], DType::F16, None),
        Array::bernoulli(KEY, &[300], 0.3, None),
        Array::permutation(KEY, 300, None),
    ];
    let found = arrays.map(|array| array.unwrap().fingerprint().unwrap().to_string());
    let golden = [
        "e35d94edd6f091a02c380ffbd549c302",
        "361d094d18abe4d72045667980865478",
        "b458137629ecb916e8a8eb727931dc9a",
        "cf32c9fd630d1ea69911475ffa929e01",
        "6f1a309b9586244e67abcedb1de141a8",
        "2d9559efd126f2c72b6b61c7b4b6e75f",
        "dcb573d17f8e4f8a1dbfc40968120e25",
    ];
    assert_eq!(found, golden);
}
