use isoshard::Tree;

#[derive(Tree)]
enum Choice {}

#[derive(Tree)]
struct Borrowed<'a>(&'a f32);

#[derive(Tree)]
struct Unknown(#[tree(skip)] f32);

#[derive(Tree)]
#[tree(constant)]
struct Misplaced;

fn main() {}
