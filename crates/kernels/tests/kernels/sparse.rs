//! The sparse product, against `dot` as it is defined.

use isoshard_kernels::{Isa, sparse};

#[test]
fn each_row_is_leaves_of_64_and_then_the_tree() {
    let lens = [0, 1, 63, 64, 65, 0, 128, 129, 200, 449, 3].repeat(100);
    let starts: Vec<u32> =
        (0..=lens.len()).map(|row| 5 + lens[..row].iter().sum::<u32>()).collect();
    let value = |n: usize| ((n * n % 1009) as f32 - 500.0) / (1 + n % 97) as f32;
    let columns: Vec<u32> = (0..starts[lens.len()]).map(|entry| entry * 7 % 50).collect();
    let weights: Vec<_> = (0..columns.len()).map(value).collect();
    for (width, weights) in [(1, None), (1, Some(&weights[..])), (9, None), (9, Some(&weights[..]))]
    {
        let x: Vec<_> = (1000..1000 + 50 * width).map(value).collect();
        let expected = |at: usize| {
            let entries =
                Vec::from_iter(starts[at / width] as usize..starts[at / width + 1] as usize);
            let add = |sum, &entry: &usize| {
                weights
                    .map_or(1.0_f32, |all| all[entry])
                    .mul_add(x[columns[entry] as usize * width + at % width], sum)
            };
            let mut level: Vec<f32> =
                entries.chunks(64).map(|leaf| leaf.iter().fold(0.0, add)).collect();
            while level.len() > 1 {
                level = level.chunks(2).map(|pair| pair.iter().sum()).collect();
            }
            level.first().map_or(0, |root| (root + 0.0).to_bits())
        };
        for isa in Isa::available() {
            let mut out = vec![f32::NAN; lens.len() * width];
            sparse::dot(
                isa,
                sparse::Rows { starts: &starts, columns: &columns, weights },
                (&x, width),
                &mut out,
            );
            assert!(
                out.iter().map(|sum| sum.to_bits()).eq((0..out.len()).map(expected)),
                "{isa}, {width}"
            );
        }
    }
}
