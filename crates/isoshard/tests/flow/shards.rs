//! Tasks on the shards of arrays, and on devices.

use isoshard::flow::{self, Link, Local, Tiled, read, rw};
use isoshard::layout::Device;
use isoshard::{Array, ErrorKind};

use crate::support::{sharding, threads};

fn counting(mesh: &str, spec: &str) -> Array {
    Array::from_fn(&[7, 4], &sharding(mesh, spec), |at| (4 * at[0] + at[1]) as f32).unwrap()
}

#[test]
fn writing_shards_changes_every_replica_and_no_clone() {
    for builder in [threads(2), threads(2).isolated(true), threads(2).memory(32 << 10)] {
        builder.build().unwrap().run(|| {
            let original = counting("x=3,y=2", "x").transpose([1, 0]);
            let mut array = original.clone();
            flow::run(|f| {
                let shards = f.bind_shards::<f32, 2>(&mut array)?;
                assert!(shards.iter().map(|shard| (shard.device.id(), shard.part.shape())).eq([
                    (0, [4, 3]),
                    (2, [4, 3]),
                    (4, [4, 1])
                ]));
                shards.iter().try_for_each(|shard| {
                    let first = shard.region.ranges()[1].start as f32;
                    f.spawn(rw(shard.part), move |mut view| view.row_mut(0).fill(-first))
                })
            })
            .unwrap();
            let before = original.to_vec::<f32>().unwrap();
            assert_eq!(before[..8], [0.0, 4.0, 8.0, 12.0, 16.0, 20.0, 24.0, 1.0]);
            assert_eq!(
                array.to_vec::<f32>().unwrap(),
                [&[0.0, 0.0, 0.0, -3.0, -3.0, -3.0, -6.0], &before[7..]].concat()
            );
            assert_eq!(
                (&array + &array).local_shards().unwrap()[5].data().to_vec(),
                Ok(vec![-12_f32, 50.0, 52.0, 54.0])
            );
        });
    }
}

#[test]
fn isolated_devices_are_sent_exactly_what_they_lack() {
    for is_isolated in [true, false] {
        let runtime = threads(2).isolated(is_isolated).build().unwrap();
        runtime.run(|| {
            let mut array = counting("x=2", "x");
            flow::run(|f| {
                let shards = f.bind_shards::<f32, 2>(&mut array)?;
                let (top, bottom) = (shards[0].part, shards[1].part);
                // One row comes, as a halo would.
                f.spawn(
                    (read(top.slice([3..4, 0..4])), rw(bottom.slice([0..1, 0..4]))),
                    |(halo, mut edge)| edge.copy_from(halo),
                )?;
                // Three elements go and come back.
                f.task()
                    .on(Device::cpu(0))
                    .spawn(rw(bottom.diagonal()), |mut view| view.for_each_mut(|_, x| *x += 0.5))?;
                // Eight bytes of length and five of text go; a local value does not.
                let (text, local) = (
                    f.future(read(top), |_| String::from("hello"))?,
                    f.future(read(top), |_| Local(1))?,
                );
                f.spawn((read(&text), read(&local), read(bottom)), |(text, ..)| {
                    assert_eq!(text, "hello")
                })
            })
            .unwrap();
            assert_eq!(
                array.to_vec::<f32>().unwrap()[16..22],
                [12.5, 13.0, 14.0, 15.0, 20.0, 21.5]
            );
        });
        assert_eq!(runtime.bytes_copied(), if is_isolated { 16 + 24 + 13 } else { 0 });
        assert_eq!(runtime.cost_model().link_seconds(Link::Devices, 64).is_some(), is_isolated);
    }
}

#[test]
fn a_nan_reaches_a_flow_as_the_one_nan() {
    let array = Array::from_slice(&[1], &[f32::from_bits(0xffc0_1234)], None).unwrap();
    let seen = flow::run(|f| f.get(f.bind_shards_ref::<f32, 1>(&array)?[0].part)).unwrap();
    let tiled = Tiled::<f32, 1>::from_array(&array, [1]).unwrap().to_vec().unwrap();
    assert_eq!([seen[0].to_bits(), tiled[0].to_bits()], [0x7fc0_0000; 2]);
}

#[test]
fn arrays_and_tiled_buffers_convert() {
    let array = counting("x=2,y=3", "x,y");
    let mut tiled = Tiled::<f32>::from_array(&array, [3, 3]).unwrap();
    let back = tiled.to_array(&sharding("x=5", "None,x")).unwrap();
    flow::run(|f| f.spawn(rw(f.bind_tiled(&mut tiled)), |mut view| view.fill(0.0))).unwrap();
    assert_eq!(
        (back.fingerprint(), back.sharding()),
        (array.fingerprint(), &sharding("x=5", "None,x"))
    );
    assert_eq!(Tiled::<f64>::from_array(&array, [3, 3]).unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(Tiled::<f32, 1>::from_array(&array, [3]).unwrap_err().kind(), ErrorKind::Shape);
}
