include!("../setup.rs");

use isoshard::random::{Categorical, Distribution, Normal};

fn main() {
    let (key, data) = (isoshard::Key::new(0), data());
    let _ = Normal::new(&0.0_f32, &data);
    let _ = Categorical::new(&data, "Feature");
    let _ = Normal::new(&data, &data).log_prob(&data.sum(Batch));
    let _ = Normal::new(&data, &data).sample(&key, &[8, 4]);
    let _ = Normal::new(&data, &data).log_prob(data.as_array());
}
