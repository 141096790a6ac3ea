//! `isoshard layout`.

use serde_json::json;

use crate::sandbox::{Sandbox, column};

#[test]
fn lists_uneven_shards_in_the_order_of_the_mesh() {
    let report = Sandbox::new().json("layout --mesh x=2,y=2 --spec P('y','x') --shape 5,4");
    let shards = json!([
        { "device": "cpu:0", "ranges": [[0, 3], [0, 2]] },
        { "device": "cpu:1", "ranges": [[3, 5], [0, 2]] },
        { "device": "cpu:2", "ranges": [[0, 3], [2, 4]] },
        { "device": "cpu:3", "ranges": [[3, 5], [2, 4]] },
    ]);
    let expected =
        json!({ "mesh": "x=2,y=2", "spec": "P('y', 'x')", "shape": [5, 4], "shards": shards });
    assert_eq!(report, expected);
}

#[test]
fn reads_shapes_as_people_type_them() {
    let sandbox = Sandbox::new();
    let shape = |text| sandbox.json(&format!("layout --mesh x=2 --spec P() --shape={text}"));
    for text in ["8,4", "8x4", "(8,\t4)", "[8,4]", "8,4,"] {
        assert_eq!(shape(text)["shape"], json!([8, 4]), "{text}");
    }
    assert_eq!(shape("(8,)")["shape"], json!([8]));
    for text in ["", "()"] {
        assert_eq!(column(&shape(text)["shards"], "ranges"), json!([[], []]));
    }
}

#[test]
fn draws_for_the_terminal_and_as_svg() {
    let sandbox = Sandbox::new();
    let text = sandbox.text("layout --mesh x=2,y=2 --spec x --shape 8,4 --svg rows.svg");
    assert!(text.contains("0:4 │ 0,1 │") && text.contains("4:8 │ 2,3 │"), "{text}");
    let svg = std::fs::read_to_string(sandbox.path("rows.svg")).unwrap();
    assert!(svg.contains("<svg") && svg.contains("2,3"), "{svg}");
}
