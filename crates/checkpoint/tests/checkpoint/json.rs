//! Values and states as JSON.

use isoshard_checkpoint::model::{Group, Object, Role, State, Value};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

fn random_value(random: &mut SmallRng, depth: usize) -> Value {
    let several = |random: &mut SmallRng| -> Vec<_> {
        (0..random.random_range(0..3)).map(|_| random_value(random, depth - 1)).collect()
    };
    let pairs = |random: &mut SmallRng| -> Vec<_> {
        several(random).into_iter().zip(several(random)).collect()
    };
    let word = ["", "z", "a", "$tuple", "é\n\""][random.random_range(0..5)];
    match random.random_range(0..if depth == 0 { 10 } else { 15 }) {
        0 => Value::None,
        1 => Value::Bool(random.random()),
        2 => Value::Int(random.random()),
        3 => Value::BigInt(random.random::<[u8; 11]>().into()),
        4 => Value::Float(f64::from_bits(random.random::<u64>() >> 2)),
        5 => Value::Float(
            [1.0, -0.0, 1e300, f64::INFINITY, f64::NEG_INFINITY][random.random_range(0..5)],
        ),
        6 => word.into(),
        7 => Value::Bytes(word.as_bytes().into()),
        8 => Value::tensor(word),
        9 => Value::Cycle(random.random()),
        10 => Value::list(several(random)),
        11 => Value::tuple(several(random)),
        12 => Value::dict(pairs(random)),
        13 => Value::dict([word, "b"].into_iter().zip(several(random))),
        _ => Value::from(Object {
            is_new: random.random(),
            appended: several(random),
            items: pairs(random),
            state: several(random).pop(),
            identity: random.random::<bool>().then_some(3),
            ..Object::call(Value::global("module", word), several(random))
        }),
    }
}

#[test]
fn states_come_back_as_they_were() {
    let mut random = SmallRng::seed_from_u64(5);
    for _ in 0..500 {
        let mut value = || random_value(&mut random, 4);
        let settings = vec![("lr".into(), value()), ("$odd".into(), value())];
        let groups = vec![Group { parameters: vec!["w".into()], settings, step: Some(u64::MAX) }];
        let state = State {
            nest: Some(value()),
            groups,
            extras: vec![("z".into(), value()), ("a".into(), value())],
        };
        let read: State = serde_json::from_str(&serde_json::to_string(&state).unwrap()).unwrap();
        // The two zeros are equal, but print differently.
        assert_eq!(format!("{read:?}"), format!("{state:?}"));
    }
}

#[test]
fn plain_values_are_plain_and_every_nan_keeps_its_bits() {
    let value = Value::dict([
        ("lr", Value::from(1.0)),
        ("betas", Value::tuple([0.9, 0.999])),
        ("n", 3.into()),
    ]);
    let text = r#"{"lr":1.0,"betas":{"$tuple":[0.9,0.999]},"n":3}"#;
    assert_eq!(serde_json::to_string(&value).unwrap(), text);
    for bits in [f64::NAN.to_bits(), 0xfff8_0000_0000_0001] {
        let text = serde_json::to_string(&Value::Float(f64::from_bits(bits))).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&text).unwrap().as_float().map(f64::to_bits),
            Some(bits)
        );
    }
    let role = Role::Optimizer("exp_avg".into());
    assert_eq!(serde_json::from_str::<Role>(r#""optimizer.exp_avg""#).unwrap(), role);
}

#[test]
fn whatever_is_written_can_be_read_and_the_rest_is_refused() {
    let nested = |depth| (0..depth).fold(Value::None, |inner, _| Value::dict([(0, inner)]));
    let written: Vec<_> =
        (1..60).map_while(|depth| serde_json::to_string(&nested(depth)).ok()).collect();
    assert!((30..59).contains(&written.len()));
    assert_eq!(
        serde_json::from_str::<Value>(written.last().unwrap()).unwrap(),
        nested(written.len())
    );

    let text = Value::from("x".repeat(1 << 20));
    let shared = (0..50).fold(text, |inner, _| Value::list([inner.clone(), inner]));
    assert!(serde_json::to_writer(std::io::sink(), &shared).is_err());
    for text in
        [r#"{"$bytes":"abc"}"#, r#"{"$what":1}"#, r#"{"$tuple":[],"more":1}"#, &"[".repeat(9999)]
    {
        assert!(serde_json::from_str::<Value>(text).is_err(), "{text}");
    }
}
