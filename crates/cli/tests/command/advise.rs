//! `isoshard advise`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, column};

const CALIBRATION: &str = include_str!("../../../../tests/data/calibration.json");
const SQUARE: &str = "advise ij,jk->ik --shape 8192,8192 --shape 8192,8192";
const FIXED: &str = "--calibration machine.json --threads 2";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("machine.json"), CALIBRATION).unwrap();
    sandbox
}

fn layouts(advice: &Value) -> &[Value] {
    advice["layouts"].as_array().unwrap()
}

#[test]
fn einsum_takes_the_specs_and_moves_the_bytes() {
    let sandbox = sandbox();
    sandbox.save("wide.npy", &[1.0_f32; 5 * 200], &[5, 200]);
    sandbox.save("tall.npy", &[1.0_f32; 200 * 7], &[200, 7]);
    let line = "advise ij,jk->ik --shape 5,200 --shape 200x7 --mesh x=2,y=3 --isolated";
    let advice = sandbox.json(&format!("{line} {FIXED}"));
    assert_eq!((layouts(&advice).len(), &advice["exhaustive"]), (81, &json!(true)));
    let seconds: Vec<f64> =
        serde_json::from_value(column(&advice["layouts"], "estimated_seconds")).unwrap();
    assert!(seconds[0] > 0.0 && seconds.is_sorted());

    let mut moved = Vec::new();
    for layout in layouts(&advice).iter().step_by(4) {
        let mut einsum =
            sandbox.command("einsum ij,jk->ik wide.npy tall.npy --mesh x=2,y=3 --json");
        for spec in layout["specs"].as_array().unwrap() {
            einsum.args(["--spec", spec.as_str().unwrap()]);
        }
        let run: Value = serde_json::from_slice(&einsum.output().unwrap().stdout).unwrap();
        assert_eq!(
            (&run["specs"], &run["bytes_moved"]),
            (&layout["specs"], &layout["bytes_moved"])
        );
        moved.push(run["bytes_moved"].as_u64().unwrap());
    }
    assert!(moved.iter().filter(|&&bytes| bytes > 0).count() > 10, "{moved:?}");
}

#[test]
fn says_why_rows_by_columns_beats_tiling_both() {
    let (sandbox, line) = (sandbox(), format!("{SQUARE} --mesh x=4,y=2 {FIXED}"));
    let advice = sandbox.json(&line);
    assert_eq!(layouts(&advice)[0]["specs"], json!(["P('x', None)", "P(None, 'y')"]));
    assert_eq!(layouts(&advice)[80]["specs"], json!(["P(None, None)", "P(None, None)"]));
    assert_eq!(column(&advice["studies"], "bytes_moved"), json!([0, 1 << 30]));
    let text = sandbox.text(&line);
    for words in [
        "[8192, 8192] as P('x', 'y') on x=4,y=2",
        "│  0,2,4,6  │  1,3,5,7  │",
        "Gathering operand 2 moves 768.0 MiB: cpu:0 needs [0:8192, 0:4096] and holds [0:2048, 0:4096].",
        "Each device multiplies [2048, 8192] by [8192, 4096].",
        "rows by columns beats both tiled",
        "1.0 GiB moved against 0 B",
    ] {
        assert!(text.contains(words), "{words}\n{text}");
    }
}

#[test]
fn a_long_sum_is_split_instead() {
    let line = format!("advise ji,jk->ik --shape 1048576,32 --shape 1048576,32 {FIXED}");
    let advice = sandbox().json(&line);
    assert_eq!(layouts(&advice)[0]["specs"], json!(["P(('x', 'y'), None)", "P(('x', 'y'), None)"]));
    assert_eq!(advice["studies"][1]["specs"], json!(["P(None, 'x')", "P(None, 'y')"]));
    assert!(advice["studies"][0]["account"][1].as_str().unwrap().contains("partial results"));
    assert!(advice["why"][1].as_str().unwrap().starts_with("first choice beats"));
}

#[test]
fn keeps_to_the_budget_or_names_the_least() {
    let sandbox = sandbox();
    let line = format!("advise ij,jk->ik --shape 512,8192 --shape 8192,512 --mesh x=4 {FIXED}");
    let peaks = |advice: &Value| -> Vec<u64> {
        serde_json::from_value(column(&advice["layouts"], "peak_memory")).unwrap()
    };
    let all = peaks(&sandbox.json(&line));
    let least = *all.iter().min().unwrap();
    let advice = sandbox.json(&format!("{line} --memory {least}"));
    assert_eq!((peaks(&advice), &advice["over_budget"]), (vec![least], &json!(8)));
    sandbox.refuses(&format!("{line} --memory {}", least - 1), 1, &[&format!("({least} bytes)")]);
}

#[test]
fn ranks_what_could_never_run() {
    let sandbox = sandbox();
    let huge = "--shape 268435456,268435456";
    let advice = sandbox.json(&format!("advise ij,jk->ik {huge} {huge} --top 3 {FIXED}"));
    assert!(layouts(&advice).len() == 3 && layouts(&advice)[0]["bytes_moved"] == 0);

    let advice = sandbox.json(&format!("{SQUARE} --mesh a=2,b=2,c=2,d=2,e=2 {FIXED}"));
    assert_eq!(
        (&advice["exhaustive"], &layouts(&advice)[0]["bytes_moved"]),
        (&json!(false), &json!(0))
    );
    // An eighth of one operand, a quarter of the other, and a 32nd of the result.
    assert_eq!(layouts(&advice)[0]["peak_memory"], (32 + 64 + 8) << 20);
    for line in ["advise , --shape= --shape=", "advise ij,jk --shape 0,3 --shape 3,2"] {
        sandbox.text(&format!("{line} {FIXED}"));
    }
}

#[test]
fn a_saved_calibration_gives_the_same_advice() {
    let (sandbox, line) = (Sandbox::new(), format!("{SQUARE} --mesh x=2 --threads 2"));
    let measured = sandbox.json(&format!("{line} --save-calibration saved.json"));
    assert_eq!(sandbox.json(&format!("{line} --calibration saved.json")), measured);
    let saved: Value =
        serde_json::from_slice(&fs::read(sandbox.path("saved.json")).unwrap()).unwrap();
    let pinned: Value = serde_json::from_str(CALIBRATION).unwrap();
    let [saved, pinned] = [&saved, &pinned].map(|file| file["seconds"].as_object().unwrap());
    assert!(saved.keys().eq(pinned.keys()), "other figures need another version of the format");
    assert!(saved.values().all(|seconds| seconds.as_f64().unwrap() > 0.0), "{saved:?}");
}

#[test]
fn refusals() {
    let sandbox = sandbox();
    let damage = |name: &str, from: &str, to: &str| {
        fs::write(sandbox.path(name), CALIBRATION.replace(from, to)).unwrap();
    };
    damage("later.json", "\"version\": 1", "\"version\": 2");
    damage("negative.json", "\"task\": ", "\"task\": -");
    for (line, words) in [
        ("advise ij,jk --shape 2,3", &["2 operands, not 1"][..]),
        ("advise ij,jk --shape 2,3 --shape 4,5", &["'j'", "3", "4"]),
        ("advise ij --shape 2,x", &["--shape"]),
        ("advise i,j --shape 9999999999 --shape 9999999999", &["too large"]),
        ("advise i --shape 2 --mesh x=0", &["--mesh"]),
        ("advise i --shape 2 --calibration a.npy", &["a.npy", "not a calibration"]),
        ("advise i --shape 2 --calibration later.json", &["later.json", "version is 2"]),
        ("advise i --shape 2 --calibration negative.json", &["\"task\""]),
    ] {
        sandbox.refuses(line, 1, words);
    }
    sandbox.refuses("advise ij", 2, &["--shape"]);
}
