//! Pickles as inert data, and the limits on them.

use isoshard_checkpoint::model::{Object, Value};
use isoshard_checkpoint::pickle::{read, write};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// What CPython gives for `sample()`, in protocols 2 to 5.
const SAMPLES: [&[u8]; 4] = [
    b"\x80\x02}q\x00(X\x01\x00\x00\x00nq\x01]q\x02(K\x00K\xffM\x00\x01J\xff\xff\xff\xff\x8a\x05\
      \x00\x00\x00\x80\x00\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x80\x8a\x09\x00\x00\x00\x00\x00\
      \x00\x00\x00@eX\x02\x00\x00\x00\xc3\xa9q\x03N\x88c_codecs\x0aencode\x0aq\x04X\x03\x00\x00\
      \x00\x00\xc3\xbfq\x05X\x06\x00\x00\x00latin1q\x06\x86q\x07Rq\x08\x87q\x09K\x03c__builtin__\
      \x0aset\x0aq\x0a]q\x0bK\x01a\x85q\x0cRq\x0dX\x01\x00\x00\x00oq\x0eccollections\x0aOrderedD\
      ict\x0aq\x0f)Rq\x10X\x01\x00\x00\x00aq\x11cargparse\x0aNamespace\x0aq\x12)\x81q\x13}q\x14X\
      \x02\x00\x00\x00lrq\x15G?\xe0\x00\x00\x00\x00\x00\x00sbsu.",
    b"\x80\x03}q\x00(X\x01\x00\x00\x00nq\x01]q\x02(K\x00K\xffM\x00\x01J\xff\xff\xff\xff\x8a\x05\
      \x00\x00\x00\x80\x00\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x80\x8a\x09\x00\x00\x00\x00\x00\
      \x00\x00\x00@eX\x02\x00\x00\x00\xc3\xa9q\x03N\x88C\x02\x00\xffq\x04\x87q\x05K\x03cbuiltins\
      \x0aset\x0aq\x06]q\x07K\x01a\x85q\x08Rq\x09X\x01\x00\x00\x00oq\x0accollections\x0aOrderedD\
      ict\x0aq\x0b)Rq\x0cX\x01\x00\x00\x00aq\x0dcargparse\x0aNamespace\x0aq\x0e)\x81q\x0f}q\x10X\
      \x02\x00\x00\x00lrq\x11G?\xe0\x00\x00\x00\x00\x00\x00sbsu.",
    b"\x80\x04\x95\xa3\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x01n\x94]\x94(K\x00K\xffM\x00\x01J\
      \xff\xff\xff\xff\x8a\x05\x00\x00\x00\x80\x00\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x80\x8a\
      \x09\x00\x00\x00\x00\x00\x00\x00\x00@e\x8c\x02\xc3\xa9\x94N\x88C\x02\x00\xff\x94\x87\x94K\
      \x03\x8f\x94(K\x01\x90\x8c\x01o\x94\x8c\x0bcollections\x94\x8c\x0bOrderedDict\x94\x93\x94)\
      R\x94\x8c\x01a\x94\x8c\x08argparse\x94\x8c\x09Namespace\x94\x93\x94)\x81\x94}\x94\x8c\x02l\
      r\x94G?\xe0\x00\x00\x00\x00\x00\x00sbsu.",
    b"\x80\x05\x95\xa3\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x01n\x94]\x94(K\x00K\xffM\x00\x01J\
      \xff\xff\xff\xff\x8a\x05\x00\x00\x00\x80\x00\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x80\x8a\
      \x09\x00\x00\x00\x00\x00\x00\x00\x00@e\x8c\x02\xc3\xa9\x94N\x88C\x02\x00\xff\x94\x87\x94K\
      \x03\x8f\x94(K\x01\x90\x8c\x01o\x94\x8c\x0bcollections\x94\x8c\x0bOrderedDict\x94\x93\x94)\
      R\x94\x8c\x01a\x94\x8c\x08argparse\x94\x8c\x09Namespace\x94\x93\x94)\x81\x94}\x94\x8c\x02l\
      r\x94G?\xe0\x00\x00\x00\x00\x00\x00sbsu.",
];

fn sample() -> Value {
    let big = Value::BigInt([0, 0, 0, 0, 0, 0, 0, 0, 0x40].into());
    let numbers = [0_i64, 255, 256, -1, 1 << 31, i64::MIN].map(Value::from);
    let namespace = Value::instance("argparse", "Namespace", Value::dict([("lr", 0.5)]));
    Value::dict([
        ("n".into(), Value::list(numbers.into_iter().chain([big]))),
        ("é".into(), Value::tuple([Value::None, true.into(), Value::Bytes([0, 255].into())])),
        (Value::Int(3), Value::call("__builtin__", "set", [Value::list([1])])),
        ("o".into(), Value::ordered_dict([("a", namespace)])),
    ])
}

#[track_caller]
fn refusal(bytes: &[u8]) -> String {
    read(bytes).map(drop).unwrap_err().to_string()
}

#[test]
fn every_protocol_gives_the_same_value() {
    for bytes in SAMPLES {
        assert_eq!(read(bytes).unwrap(), sample(), "protocol {}", bytes[1]);
    }
    assert_eq!(read(&write(&sample()).unwrap()).unwrap(), sample());
}

#[test]
fn errors_name_the_key() {
    let sample = sample();
    let inner: &Value = sample.field("o").unwrap();
    assert_eq!(inner.get("a").unwrap().field::<f64>("lr").unwrap(), 0.5);
    assert_eq!(sample.get_index(3).unwrap().to::<Vec<u64>>().unwrap(), [1]);
    assert_eq!(sample.optional::<bool>("absent").unwrap(), None);
    let message = |key| sample.field::<Vec<usize>>(key).unwrap_err().to_string();
    assert_eq!(message("absent"), "'absent' is missing");
    assert_eq!(message("n"), "'n': expected a count, found the integer -1");
}

#[test]
fn a_callable_is_only_a_name() {
    let folder = tempfile::tempdir().unwrap();
    let witness = folder.path().join("witness");
    let call = Value::call("os", "mkdir", [witness.to_str().unwrap().into()]);
    let bytes = write(&call).unwrap();
    assert!(bytes.starts_with(b"\x80\x02cos\nmkdir\n") && bytes.ends_with(b"\x85R."));
    assert_eq!(read(&bytes).unwrap(), call);
    assert!(!witness.exists());
}

#[test]
fn the_ordered_dictionaries_of_python_2_have_their_items() {
    let bytes = b"\x80\x02ccollections\nOrderedDict\n]](U\x01aI4294967296\nea\x85R.";
    assert_eq!(read(bytes).unwrap(), Value::ordered_dict([("a", 1_i64 << 32)]));
}

#[test]
fn a_child_keeps_the_reference_to_its_parent() {
    let child = Value::instance("m", "Node", Value::dict([("_parent", Value::Cycle(1))]));
    let state = Some(Value::dict([("left", child.clone()), ("right", child)]));
    let empty = Object::call(Value::global("m", "Config"), []);
    let parent = Value::from(Object { state, identity: Some(1), ..empty });
    assert_eq!(read(&write(&parent).unwrap()).unwrap(), parent);
    assert_eq!(read(b"\x80\x02]q\x00h\x00a.").unwrap(), Value::list([Value::Cycle(1)]));
}

#[test]
fn depth_is_bounded() {
    let nested = |depth| [&b"\x80\x02N"[..], &b"\x85".repeat(depth), b"."].concat();
    let deepest = read(&nested(Value::DEEPEST)).unwrap();
    assert_eq!(write(&deepest).unwrap(), nested(Value::DEEPEST));
    for depth in [Value::DEEPEST + 1, 500_000] {
        assert!(refusal(&nested(depth)).contains("nests over 256"));
    }
    // Each element wraps the one before, so that resolving any of them goes only a step down.
    let chain = [&b"\x80\x02(N"[..], &b"2\x85".repeat(1000), b"t."].concat();
    assert!(refusal(&chain).contains("nests over 256"));
}

#[test]
fn sharing_is_kept_and_bounded() {
    let doubled = |times| [&b"\x80\x02N"[..], &b"2\x86".repeat(times), b"."].concat();
    assert!(write(&read(&doubled(20)).unwrap()).unwrap().len() < 200);
    assert!(refusal(&doubled(100)).contains("repeats its shared values"));
    let text = [&b"X\x00\x00\x01\x00"[..], &[b'a'; 1 << 16]].concat();
    let repeated = [&b"\x80\x02("[..], &text, &b"2".repeat(10_000), b"t."].concat();
    assert!(refusal(&repeated).contains("repeats its shared values"));
}

#[test]
fn lengths_and_indices_are_not_trusted() {
    assert!(refusal(b"\x80\x04\x8e\xff\xff\xff\xff\xff\xff\xff\xff.").contains("truncated"));
    assert!(refusal(b"\x80\x02Nr\xff\xff\xff\x7f.").contains("memo"));
    assert!(refusal(b"\x80\x02h\x07.").contains("memo"));
    assert!(refusal(b"\x80\x02N(\x85.").contains("operand"));
    assert!(refusal(b"(dp0\n.").contains("protocol 2 to 5"));
}

#[test]
fn damage_gives_an_error_or_a_value_that_can_be_written() {
    let mut random = SmallRng::seed_from_u64(1);
    for sound in SAMPLES {
        assert!((0..sound.len()).all(|len| read(&sound[..len]).is_err()));
        for _ in 0..2000 {
            let mut bytes = sound.to_vec();
            bytes[random.random_range(0..sound.len())] = random.random();
            if let Ok(again) = read(&bytes).and_then(|value| write(&value)) {
                assert!(read(&again).is_ok(), "{bytes:?}");
            }
        }
    }
}
