//! What the drawings show.

use isoshard_layout::{Drawing, Mesh, NamedSharding};

use crate::sharding;

fn draw(mesh: &str, spec: &str, shape: &[usize]) -> Drawing {
    Drawing::new(&sharding(mesh, spec), shape).unwrap()
}

#[test]
fn a_grid_shows_ranges_replicas_and_empty_shards() {
    let expected = "\
[3, 5] as P('x', 'y') on x=4,y=2,z=2
      0:3   3:5
    ┌─────┬─────┐
0:1 │ 0,1 │ 2,3 │
    ├─────┼─────┤
1:2 │ 4,5 │ 6,7 │
    ├─────┼─────┤
2:3 │ 8,9 │10,11│
    └─────┴─────┘
empty shards: 12-15";
    let squeeze = |text: &str| text.replace([' ', '─'], "");
    let drawn = draw("x=4,y=2,z=2", "x,y", &[3, 5]).to_string();
    assert_eq!(squeeze(&drawn), squeeze(expected));
    let widths: Vec<_> = drawn.lines().skip(2).take(7).map(|line| line.chars().count()).collect();
    assert_eq!(widths, [21; 7]);
}

#[test]
fn every_rank_is_drawn() {
    assert!(draw("x=4", "", &[]).to_string().contains("│ 0-3 │"));
    assert!(draw("x=2", "x", &[5]).to_string().contains("│  0  │  1  │"));
    assert!(draw("x=2", "x", &[0, 3]).to_string().ends_with("x=2\nempty shards: 0,1"));
    let panels = draw("x=2,y=2", "x,None,y", &[4, 3, 2]).to_string();
    let (_, second) = panels.split_once("[2:4, :, :]").unwrap();
    assert!(second.contains("0:3 │  2  │  3  │"), "{panels}");
}

#[test]
fn a_large_mesh_is_abridged_on_a_terminal_and_whole_in_svg() {
    let drawing = draw("x=64,y=64", "x,y", &[64, 64]);
    assert!(drawing.to_string().contains("showing the first 16 of 64 columns"));
    let svg = drawing.to_svg();
    assert_eq!(svg.matches("<title>").count(), 4096);
    assert!(svg.contains("<title>cpu:4095</title>") && svg.contains(">63:64</text>"));
}

#[test]
fn the_titles_in_svg_name_each_kind_of_device_once() {
    let mesh = "x=2".parse::<Mesh>().unwrap().on("cuda,cpu").unwrap();
    let svg =
        |spec| Drawing::new(&NamedSharding::parse(&mesh, spec).unwrap(), &[4]).unwrap().to_svg();
    assert!(
        svg("x").contains("<title>cuda:0</title>") && svg("x").contains("<title>cpu:0</title>")
    );
    assert!(svg("").contains("<title>cuda:0,cpu:0</title>"));
}
