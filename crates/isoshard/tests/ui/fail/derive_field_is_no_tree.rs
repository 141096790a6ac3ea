use isoshard::Tree;

struct Opaque;

#[derive(Tree)]
struct Plain(Opaque);

#[derive(Tree)]
struct Marked(#[tree(constant)] Opaque);

fn main() {}
