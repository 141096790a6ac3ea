//! Small inputs on which other systems have failed their users.

use isoshard_core::transform::{Function, value_and_grad, vmap};
use isoshard_core::{Array, DType, Key, Runtime};

use crate::support::{assert_holds, isolated, run_and_explain, sharding};

fn counting(shape: &[usize], mesh: &str, spec: &str) -> Array {
    let values: Vec<_> = (0..shape.iter().product()).map(|value: usize| value as f32).collect();
    Array::from_slice(shape, &values, &sharding(mesh, spec)).unwrap()
}

#[test]
fn splitting_the_contracted_axis_changes_no_bit() {
    let product = |mesh| {
        let normal = |seed, spec| {
            Array::normal(Key::new(seed), &[512, 512], DType::F32, &sharding(mesh, spec))
        };
        normal(1, "None,x").unwrap().matmul(&normal(2, "x").unwrap()).fingerprint().unwrap()
    };
    for runtime in [isolated(), Runtime::current()] {
        assert_eq!(runtime.run(|| ["x=3", "x=4"].map(product)), [product("x=1"); 2]);
    }
}

#[test]
fn a_row_does_not_depend_on_its_batch() {
    let weights = Array::normal(Key::new(1), &[512, 512], DType::F32, None).unwrap();
    // An element depends on its row-major index alone, so these batches start with the same rows.
    let rows = |count, mesh| {
        let batch =
            Array::normal(Key::new(2), &[count, 512], DType::F32, &sharding(mesh, "x")).unwrap();
        batch.matmul(&weights).to_vec::<f32>().unwrap()
    };
    let all = rows(8, "x=1");
    assert_eq!(isolated().run(|| rows(8, "x=8")), all);
    assert_eq!((rows(1, "x=1"), rows(2, "x=1")), (all[..512].to_vec(), all[..1024].to_vec()));
}

#[test]
fn cancellation_gives_what_the_tree_gives() {
    for mesh in ["x=1", "x=2", "x=4"] {
        let x = Array::from_slice(&[4], &[1e8_f32, 1.0, -1e8, 1.0], &sharding(mesh, "x")).unwrap();
        assert_holds(&isolated().run(|| x.sum(..)), &[], &[0_f32], mesh);
    }
}

#[test]
fn jit_does_not_fuse_a_product_into_a_sum() {
    let x = Array::normal(Key::new(0), &[1000], DType::F32, &sharding("x=3", "x")).unwrap();
    let values = x.to_vec::<f32>().unwrap();
    let expected: Vec<_> = values.iter().map(|x| x * x + x).collect();
    assert!(values.iter().zip(&expected).any(|(&x, &y)| x.mul_add(x, x) != y));

    let (x, body) = (vec![x], |x: Vec<Array>| vec![&x[0] * &x[0] + &x[0]]);
    assert_holds(&body(x.clone())[0], &[1000], &expected, "eager");
    assert_holds(&Function::trace("jit", &x, body).call(x)[0], &[1000], &expected, "jitted");
}

#[test]
fn each_example_has_its_own_gradient() {
    let arguments = [counting(&[3], "x=2", ""), counting(&[4, 3], "x=2", "x")];
    let gradient = |x: Vec<Array>| value_and_grad(&x[..1], |w| vec![w[0].matmul(&x[1])]).1;
    let gradients = isolated().run(|| vmap(&arguments, &[None, Some(0)], gradient));
    assert_holds(&gradients[0], &[4, 3], &arguments[1].to_vec::<f32>().unwrap(), "the rows");
}

#[test]
fn decoding_with_a_cache_gives_the_logits_of_a_prefill() {
    const LEN: usize = 70;
    let draw = |seed, shape: &[usize], spec| {
        Array::normal(Key::new(seed), shape, DType::F32, &sharding("x=2", spec)).unwrap()
    };
    let [q, k, v] = [0, 1, 2].map(|seed| draw(seed, &[LEN, 2, 8], "None,x"));
    let head = draw(3, &[2, 8, 11], "x");
    let logits = |q: &Array, k: &Array, v: &Array| {
        Array::einsum("shd,hdv->sv", &[&q.causal_attention(k, v, [0, 2]), &head]).unwrap()
    };
    let prefill = logits(&q, &k, &v).to_vec::<f32>().unwrap();
    for at in [0, 1, 6, 63, 64, LEN - 1] {
        let step = isolated()
            .run(|| logits(&q.subscript(at..=at), &k.subscript(..at + 1), &v.subscript(..at + 1)));
        assert_holds(&step, &[1, 11], &prefill[at * 11..][..11], &format!("position {at}"));
    }
}

#[test]
fn a_mean_over_uneven_shards_needs_no_gather() {
    for mesh in ["x=2", "x=4"] {
        let (mean, plan) = isolated()
            .run(|| run_and_explain(&[counting(&[3, 4], mesh, "x")], true, |x| x[0].mean(..)));
        assert_holds(&mean, &[], &[5.5_f32], mesh);
        assert!(plan.transfers().all(|transfer| transfer.bytes == 4), "{plan}");
    }
}

#[test]
fn seventeen_rows_over_eight_devices_are_not_replicated() {
    let shards = isolated().run(|| counting(&[17, 16], "x=8", "x").local_shards().unwrap());
    assert!(shards.iter().map(|shard| shard.data().shape()[0]).eq([3, 3, 3, 3, 3, 2, 0, 0]));
    assert_eq!(shards[5].data().min(..).item(), Ok(240_f32));
}

#[test]
fn shards_of_three_three_three_and_one_rows_make_ten() {
    let shard = |(rows, value)| Array::full::<f64>(&[rows, 1], value, None).unwrap();
    let shards = [(3, 0.0), (3, 1.0), (3, 2.0), (1, 3.0)].map(shard);
    let whole = Array::from_shards(&shards, &sharding("x=4", "x")).unwrap();
    assert_holds(
        &whole,
        &[10, 1],
        &[0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 3.0],
        "from_shards",
    );
}

#[test]
fn draws_on_a_mesh_are_those_of_one_device_and_none_builds_the_whole() {
    let (shape, tiled) = ([16, 16], sharding("x=4,y=2", "x,y"));
    for is_normal in [true, false] {
        let draw = |key: Key, on| match is_normal {
            true => Array::normal(key, &shape, DType::F32, on).unwrap(),
            false => Array::uniform(key, &shape, 0.0..1.0_f32, on).unwrap(),
        };
        let expected = draw(Key::new(3), None).to_vec::<f32>().unwrap();
        let (drawn, plan) = isolated().run(|| {
            let traced = |key: &[Array]| draw(Key::from_array(key[0].clone()), Some(&tiled));
            run_and_explain(&[Key::new(3).to_array()], true, traced)
        });
        assert_holds(&drawn, &shape, &expected, "a draw");
        assert!(plan.peak_memory() < 16 * 16 * 4 / 4, "{plan}");
    }
}

#[test]
fn mixed_floats_promote() {
    let (third, one) = (
        Array::full(&[1, 1], 1_f32 / 3.0, None).unwrap(),
        Array::ones(&[1, 1], DType::F64, None).unwrap(),
    );
    for result in
        [third.matmul(&one), &one * &third, Array::einsum("ij,kl", &[&third, &one]).unwrap()]
    {
        assert_eq!(result.item(), Ok(f64::from(1_f32 / 3.0)));
    }
    assert_eq!((&third * 0.1).item(), Ok(1_f32 / 3.0 * 0.1));
}

#[test]
fn every_nan_leaves_as_the_one_nan() {
    let odd = Array::from_slice(&[2], &[f32::from_bits(0xff80_0123), -0.0], &sharding("x=2", "x"))
        .unwrap();
    let plain = [f32::from_bits(0x7fc0_0000), -0.0];
    assert_holds(&odd, &[2], &plain, "NaN");
    assert_eq!(odd.fingerprint(), Array::from_slice(&[2], &plain, None).unwrap().fingerprint());
}

#[test]
fn matmul_and_einsum_follow_numpy() {
    let (cube, matrix, vector) = (
        counting(&[2, 2, 2], "x=2", "x"),
        counting(&[2, 2], "x=2", ""),
        counting(&[2], "x=2", "x"),
    );
    let einsum = |subscripts, operands: &[&Array]| Array::einsum(subscripts, operands).unwrap();
    let batched = [2_f32, 3., 6., 11., 10., 19., 14., 27.];
    assert_holds(&cube.matmul(&matrix), &[2, 2, 2], &batched, "batches");
    assert_holds(&einsum("...ij, jk", &[&cube, &matrix]), &[2, 2, 2], &batched, "ellipsis");
    assert_holds(&vector.matmul(&cube), &[2, 2], &[2_f32, 3., 6., 7.], "row");
    assert_holds(&cube.matmul(&vector), &[2, 2], &[1_f32, 3., 5., 7.], "column");
    assert_holds(&vector.matmul(&vector), &[], &[1_f32], "vectors");
    assert_holds(&einsum("bA", &[&matrix]), &[2, 2], &[0_f32, 2., 1., 3.], "implicit order");
    assert_holds(&einsum("i...i->...", &[&cube]), &[2], &[5_f32, 9.], "inner ellipsis");
    assert_holds(&cube.sum([-1, 0]), &[2], &[10_f32, 18.], "negative dimension");
}

#[test]
fn values_stream_through_several_chunks() {
    let shape = [3, 700, 401];
    let expected: Vec<u32> = (0..3 * 700 * 401).collect();
    let element = |index: &[usize]| ((index[0] * 700 + index[1]) * 401 + index[2]) as u32;
    let array = isolated()
        .run(|| Array::from_fn(&shape, &sharding("x=3,y=2,z=2", "None,x,y"), element))
        .unwrap();
    assert_holds(&array, &shape, &expected, "from_fn");
}
