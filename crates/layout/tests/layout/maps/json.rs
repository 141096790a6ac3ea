//! DeepSpeed's serialised form.

use isoshard_layout::affine::{
    AffineMap, Fault, MapWriter, Segment, StatedMap, escape_pattern, unescape_pattern,
};
use serde_json::{Value, json};

const BARE: &str = r#"{"logical_shape": [2], "ranks": {"10": {"shard_shape": [2], "pieces": [
    {"shape": [2], "source": [1, [-1]], "dest": [0, [1]], "locations": [10], "scale": 0.5}]}}}"#;

fn written(maps: &[(&str, &AffineMap)]) -> String {
    let mut writer = MapWriter::new(Vec::new()).unwrap();
    maps.iter().for_each(|(name, map)| writer.add(name, map).unwrap());
    String::from_utf8(writer.finish().unwrap()).unwrap()
}

fn only(text: &str) -> StatedMap {
    let [map] = StatedMap::read_json(text).unwrap().try_into().unwrap();
    map
}

#[test]
fn a_piece_is_split_where_its_holders_change() {
    let segments = [Segment::Split(vec![1, 1]), Segment::Replicated(2)];
    let map = AffineMap::segmented(&[4], 0, 2, &segments).unwrap().scaled(0.25).unwrap();
    let shard = |rank: usize| {
        json!({"shard_shape": [3], "pieces": [
            {"shape": [], "source": [rank, []], "dest": [0, []], "locations": [rank], "scale": 0.25},
            {"shape": [2], "source": [2, [1]], "dest": [1, [1]], "locations": [0, 1], "scale": 0.25},
        ]})
    };
    let document: Value = serde_json::from_str(&written(&[("a.b", &map)])).unwrap();
    assert_eq!(document["version"], 1);
    assert_eq!(document["params"][r"^a\.b$"]["logical_shape"], json!([4]));
    assert_eq!(document["params"][r"^a\.b$"]["ranks"]["1"], shard(1));
}

#[test]
fn what_is_written_is_read() {
    let first = AffineMap::flat_even(&[3, 5], 12).unwrap().scaled(1.0 / 3.0).unwrap();
    let maps = [("z \"NaN\" 1: é\\", &first), ("a$", &AffineMap::replicated(&[], 2))];
    let read = StatedMap::read_json(&written(&maps)).unwrap();
    assert_eq!(read.len(), 2);
    for (stated, (name, map)) in read.into_iter().zip(maps) {
        assert_eq!(stated.name(), Some(name));
        assert_eq!(stated.into_map().unwrap(), map.located().unwrap());
    }
    assert_eq!(StatedMap::read_json(&written(&[])), Ok(Vec::new()));
}

#[test]
fn every_wrapping_and_spelling_is_read() {
    let expected = only(BARE).into_map().unwrap();
    assert_eq!(expected.shards()[0].rank, 10);
    assert_eq!(expected.shards()[0].pieces[0].full.strides[..], [-1]);
    let document = format!(r#"{{"params": {{"^w.*$": {BARE}}}, "version": 1}}"#);
    assert_eq!(only(&document).name(), Some("^w.*$"));
    let info = format!(r#"{{"affine_map": {document}, "universal_checkpoint_version": 0.4}}"#);
    let file = format!(r#"{{"loss": NaN, "universal_checkpoint_info": {info}}}"#);
    let spellings = [BARE.replace(r#""10""#, "10"), BARE.replace("[10]", r#"["10"]"#)];
    for text in [document, info, file].iter().chain(&spellings) {
        assert_eq!(only(text).into_map().unwrap(), expected);
    }
}

#[test]
fn pythons_words_for_a_bad_scale_are_a_fault_of_the_map() {
    for word in ["NaN", "Infinity", "-Infinity", "0"] {
        assert_eq!(only(&BARE.replace("0.5", word)).validate().unwrap_err().fault(), Fault::Scale);
    }
}

#[test]
fn other_text_is_refused_in_one_line() {
    let refusals = [
        ("{}".to_owned(), "just one of"),
        ("3".to_owned(), "expected an object"),
        (format!(r#"{{"version": 2, "params": {{"^w$": {BARE}}}}}"#), "version 2"),
        (BARE.replace("dest", "target"), "missing field `dest`"),
        (BARE.replace("0.5", "null"), "at line 2"),
        (BARE.replace("[10]", "[-1]"), "-1"),
        (BARE.replace(r#""10""#, &format!(r#""\n{}""#, "x".repeat(999))), "at line 1"),
        (r#"{"affine_map":"#.repeat(100_000), "recursion limit"),
    ];
    for (text, cause) in refusals {
        let message = StatedMap::read_json(&text).unwrap_err().to_string();
        assert!(
            message.contains(cause) && !message.contains('\n') && message.len() < 200,
            "{message}"
        );
    }
    for end in 0..BARE.len() {
        assert!(StatedMap::read_json(&BARE[..end]).is_err());
    }
}

#[test]
fn patterns_are_escaped_as_python_does() {
    assert_eq!(escape_pattern("h.0-a_b[c] é"), r"^h\.0\-a_b\[c\]\ é$");
    let all: String = (0..128).map(char::from).collect();
    assert_eq!(unescape_pattern(&escape_pattern(&all)), Some(all));
    for pattern in ["a", "^a", "^a.b$", r"^a\d$", r"^a\$", "^a|b$"] {
        assert_eq!(unescape_pattern(pattern), None);
    }
}
