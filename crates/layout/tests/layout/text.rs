//! Meshes and specs as people type them, and what they are told when it is wrong.

use isoshard_layout::{Device, Mesh, NamedSharding, PartitionSpec};

use crate::sharding;

#[test]
fn specs_parse_in_every_spelling() {
    for (text, expected) in [
        ("x,None", "P('x', None)"),
        (" (x, y) , None, ", "P(('x', 'y'), None)"),
        ("(x,y)", "P(('x', 'y'))"),
        ("jax.sharding.PartitionSpec(['x', \"y\"], ())", "P(('x', 'y'), None)"),
        ("jax.P(x)", "P('x')"),
        ("P(‘x’, “y”)", "P('x', 'y')"),
        ("P", "P('P')"),
        ("None", "P(None)"),
        ("", "P()"),
    ] {
        assert_eq!(text.parse::<PartitionSpec>().unwrap().to_string(), expected);
    }
}

#[test]
fn refused_specs_name_the_axis_and_the_remedy() {
    let mesh: Mesh = "data=2,model=2".parse().unwrap();
    for (spec, expected) in [
        ("modle", "the mesh data=2,model=2 has no axis 'modle'; did you mean 'model'?"),
        ("DATA", "did you mean 'data'?"),
        ("none", "to leave a dimension whole, write None"),
        ("P('data', 'None')", "'None' for dimension 1; write None without quotes"),
        ("data,(model,data)", "uses mesh axis 'data' twice; a mesh axis can split only one"),
        ("data,None,None", "too long for the shape [4, 4]: there is no dimension 2; give at most"),
        ("P('data'", "expected ',' or ')' at the end"),
        ("P('data) ", "a quote is not closed"),
        ("data model", "expected ',' at `model`"),
        ("data,,model", "expected a mesh axis or None at `,model`"),
        ("((data))", "expected a mesh axis or None at `(data))`"),
        ("(data,None)", "None cannot be one of"),
        ("P(data) x", "expected the end at `x`"),
        ("'\x1b[2J'", "no axis '\\u{1b}[2J'"),
        (&"None,".repeat(100_000), "...`: it has more than 64 entries"),
    ] {
        let error = NamedSharding::parse(&mesh, spec).and_then(|s| s.check(&[4, 4])).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn refused_meshes_say_why() {
    for (text, expected) in [
        ("4x2", "as in x=4,y=2"),
        ("", "as in x=4,y=2"),
        ("x=-1", "the size of 'x' must be a whole number"),
        ("x=0", "'x' has size 0"),
        ("x=2,x=2", "'x' is named twice"),
        ("<b>=2", "needs a name made of letters"),
        ("None=2", "needs another name"),
        ("x=4097", "at most 4096 devices"),
        ("x=4294967296,y=4294967296", "at most 4096 devices"),
        ("x=99999999999999999999999", "at most 4096 devices"),
    ] {
        let error = text.parse::<Mesh>().unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn chosen_devices_fill_the_mesh_once() {
    let mesh = |ids: &[u32]| {
        let mesh = Mesh::with_devices([("x", 4)], ids.iter().copied().map(Device::cpu));
        mesh.map_or_else(|error| error.to_string(), |mesh| mesh.to_string())
    };
    assert_eq!(mesh(&[7, 2, 3, 4]), "x=4 (cpu:7,2-4)");
    assert!(mesh(&[0, 1]).contains("4 positions and needs one device for each, not 2"));
    assert!(mesh(&[0, 1, 2, 1]).contains("cpu:1 is listed twice"));
}

#[test]
fn trailing_nones_do_not_tell_shardings_apart() {
    assert_eq!(sharding(" x = 2, ", "x"), sharding("x=2", "x,None"));
    assert_ne!(sharding("x=2", "x"), sharding("x=2", "None,x"));
    assert_ne!(sharding("x=2", "x"), sharding("x=3", "x"));
}
