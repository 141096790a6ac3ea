include!("../setup.rs");

#[derive(Clone, Copy, Debug, Default)]
struct Mine;

impl Axis for Mine {
    type Name = Batch;
    type Over = ();
}

struct Other;

impl isoshard::shape::Agree<Batch> for Other {}

impl isoshard::shape::WellSharded for Mine {}

fn main() {}
