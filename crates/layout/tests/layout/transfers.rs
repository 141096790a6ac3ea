//! Transfer plans between random shardings, checked element by element.

use isoshard_layout::{Device, Mesh, NamedSharding, PartitionSpec, Placement, Region, Traffic};
use rand::prelude::*;

use crate::sharding;

fn random_placement(rng: &mut SmallRng, shape: &[usize]) -> Placement {
    let mut axes: Vec<_> = ["a", "b", "c"].map(|name| (name, rng.random_range(1..=4))).into();
    axes.truncate(rng.random_range(0..=3));
    let mut ids: Vec<u32> =
        (0..axes.iter().map(|axis| axis.1 as u32).product::<u32>() + 2).collect();
    ids.shuffle(rng);
    let mesh = Mesh::with_devices(axes.clone(), ids[2..].iter().copied().map(Device::cpu)).unwrap();
    let mut dims = vec![Vec::new(); shape.len() + 1];
    axes.shuffle(rng);
    axes.iter().for_each(|axis| dims.choose_mut(rng).unwrap().push(axis.0));
    dims.pop();
    Placement::of(&NamedSharding::new(&mesh, PartitionSpec::new(dims)).unwrap(), shape).unwrap()
}

#[test]
fn each_wanted_element_comes_once_and_travels_only_if_it_must() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for _ in 0..1000 {
        let shape: Vec<usize> =
            (0..rng.random_range(0..=3)).map(|_| rng.random_range(0..9)).collect();
        let (source, target) = (random_placement(rng, &shape), random_placement(rng, &shape));
        let mut moved = 0;
        for (to, wanted) in target.blocks() {
            let device = target.mesh().devices()[to];
            let own = source.mesh().position(device).and_then(|own| source.block(own));
            let transfers = source.transfers_to(&target, to);
            assert_eq!(transfers.iter().map(|t| t.region.len()).sum::<usize>(), wanted.len());
            for (index, transfer) in transfers.iter().enumerate() {
                let region = &transfer.region;
                assert!(
                    wanted.contains(region)
                        && source.block(transfer.from).unwrap().contains(region)
                );
                assert!(transfers[..index].iter().all(|other| !other.region.overlaps(region)));
                assert_eq!(transfer.is_local, source.mesh().devices()[transfer.from] == device);
                assert_eq!(transfer.is_local, own.is_some_and(|own| own.overlaps(region)));
                moved += if transfer.is_local { 0 } else { region.len() as u64 };
            }
        }
        assert_eq!(source.elements_moved(&target), moved);
    }
}

#[test]
fn traffic_is_the_sum_of_the_transfers() {
    let rng = &mut SmallRng::seed_from_u64(2);
    for _ in 0..2000 {
        let shape: Vec<usize> =
            (0..rng.random_range(0..=3)).map(|_| rng.random_range(0..9)).collect();
        let (even, plain) = (random_placement(rng, &shape), random_placement(rng, &shape));
        // Steps inside an operation have blocks with unequal numbers of replicas, and with halos.
        let source = Placement::new(even.mesh(), |position| {
            let is_kept = even.replicas(position).first() == Some(&position) || rng.random();
            even.block(position).filter(|_| is_kept).cloned()
        });
        let halo = rng.random_range(0..3);
        let target = Placement::overlapping(plain.mesh(), |position| {
            let ranges = plain.block(position)?.ranges().iter();
            Some(ranges.map(|range| range.start.saturating_sub(halo)..range.end).collect())
        });
        let [mut sent, mut received] =
            [&source, &target].map(|it| vec![0; it.mesh().devices().len()]);
        for transfer in source.transfers(&target).filter(|transfer| !transfer.is_local) {
            sent[transfer.from] += transfer.region.len() as u128;
            received[transfer.to] += transfer.region.len() as u128;
        }
        assert_eq!(source.traffic(&target), Traffic { sent, received });
    }
}

#[test]
fn rows_to_columns_is_an_all_to_all() {
    let placement = |spec| Placement::of(&sharding("x=2", spec), &[4, 6]).unwrap();
    let (rows, columns) = (placement("x"), placement("None,x"));
    let remote = rows.transfers(&columns).filter(|transfer| !transfer.is_local);
    let remote: Vec<_> = remote.map(|t| (t.from, t.to, t.region)).collect();
    assert_eq!(
        remote,
        [(1, 0, Region::from_iter([2..4, 0..3])), (0, 1, Region::from_iter([0..2, 3..6]))]
    );
}

#[test]
fn seventeen_rows_over_eight_devices() {
    let regions = sharding("x=8", "x").regions(&[17, 16]).unwrap();
    let rows: Vec<_> = regions.iter().map(|region| region.ranges()[0].len()).collect();
    assert_eq!(rows, [3, 3, 3, 3, 3, 2, 0, 0]);
}
