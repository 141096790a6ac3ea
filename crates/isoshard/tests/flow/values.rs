//! Whole values and futures.

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::Barrier;
use std::sync::mpsc;

use isoshard::flow::{self, Transfer, read, rw};

use crate::support::{everywhere, threads};

#[test]
fn values_are_updated_in_program_order() {
    everywhere(|| {
        let (mut text, mut longest) = (String::new(), Cell::new(0));
        flow::run(|f| {
            let (text, longest) = (f.bind_value(&mut text), f.bind_local(&mut longest));
            for letter in 'a'..='z' {
                f.spawn(rw(text), move |text| text.push(letter))?;
                f.spawn((read(text), rw(longest)), |(text, longest)| {
                    assert_eq!(longest.replace(text.len()) + 1, text.len())
                })?;
            }
            Ok(())
        })
        .unwrap();
        assert_eq!((text, longest.get()), (('a'..='z').collect(), 26));
    });
}

#[test]
fn futures_feed_a_tree() {
    everywhere(|| {
        let joined = flow::run(|f| {
            let mut level =
                (0..27).map(|n| f.future((), move |()| vec![n])).collect::<Result<Vec<_>, _>>()?;
            let first = level.remove(0);
            while level.len() > 1 {
                let join = |three: &[_]| {
                    f.future(three.iter().map(read).collect::<Vec<_>>(), |lists: Vec<&Vec<u8>>| {
                        lists.into_iter().flatten().copied().collect::<Vec<u8>>()
                    })
                };
                level = level.chunks(3).map(join).collect::<Result<_, _>>()?;
            }
            let both = f.future([read(&first), read(&level[0])], |[a, b]| [&a[..], b].concat())?;
            // Its reader may not have run yet.
            assert_eq!(f.take(first)?, [0]);
            f.wait(&both).cloned()
        });
        assert_eq!(joined, Ok((0..27).collect()));
    });
}

#[test]
fn waiting_for_one_region_leaves_the_others_running() {
    threads(3).build().unwrap().run(|| {
        let ((release, released), mut data) = (mpsc::channel(), [0_u8; 2]);
        flow::run(|f| {
            let all = f.bind(&mut data, [2]);
            f.task().on_thread(1).spawn(rw(all.slice(0..1)), move |mut slow| {
                released.recv().map(|value| slow[0] = value)
            })?;
            f.spawn(rw(all.slice(1..2)), |mut quick| quick[0] = 4)?;
            release.send(f.get(all.slice(1..2))?[0] + 1).unwrap();
            Ok(())
        })
        .unwrap();
        assert_eq!(data, [5, 4]);
    });
}

#[test]
fn triangles_and_strides_of_one_matrix_are_written_at_once() {
    threads(4).build().unwrap().run(|| {
        let (meeting, mut data) = (&Barrier::new(4), [0_u8; 9]);
        flow::run(|f| {
            let a = f.bind(&mut data, [3, 3]);
            let parts = [
                a.strictly_lower(),
                a.strictly_upper(),
                a.step_by([2, 2]).diagonal(),
                a.slice([1..2, 1..2]),
            ];
            (1..).zip(parts).try_for_each(|(value, part)| {
                f.task().on_thread(value.into()).spawn(rw(part), move |mut view| {
                    meeting.wait();
                    view.fill(value);
                })
            })
        })
        .unwrap();
        assert_eq!(data, [3, 2, 2, 1, 4, 2, 1, 1, 3]);
    });
}

#[test]
fn transfers_read_back_exactly_what_they_wrote() {
    fn check<V: Transfer + PartialEq + Debug>(value: V) {
        let mut bytes = Vec::new();
        value.encode(&mut bytes).unwrap();
        assert!(bytes.is_empty() || V::decode(&mut &bytes[..bytes.len() - 1]).is_err());
        bytes.push(9);
        let mut rest = &bytes[..];
        assert_eq!((V::decode(&mut rest).unwrap(), rest), (value, &[9][..]));
    }
    check(());
    check((-1.5_f32, u128::MAX, true, 'é'));
    check(vec![Some(String::from("größer")), None]);
    check([vec![1_i16], vec![], vec![2, 3]]);
}

#[test]
fn derived_values_survive_their_bytes() {
    #[derive(Debug, PartialEq, Transfer)]
    enum Shape<T> {
        Point,
        Circle(T),
        Polygon { corners: Vec<[T; 2]>, name: String },
    }
    #[derive(Debug, PartialEq, Transfer)]
    struct Scene(Vec<Shape<f32>>, u8);

    let polygon = Shape::Polygon { corners: vec![[1.0, 2.0]], name: "one".into() };
    let (scene, mut bytes) =
        (Scene(vec![polygon, Shape::Point, Shape::Circle(3.0)], 7), Vec::new());
    scene.encode(&mut bytes).unwrap();
    let mut rest = &bytes[..];
    assert_eq!((Scene::decode(&mut rest).unwrap(), rest.len()), (scene, 0));
    assert!(Shape::<u8>::decode(&mut &[3, 0, 0, 0][..]).is_err());
}
