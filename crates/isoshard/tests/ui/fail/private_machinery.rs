use isoshard::type_level::list::Cons;

fn main() {}
