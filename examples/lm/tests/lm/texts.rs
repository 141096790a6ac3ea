//! Text on its way in and out.

use std::fs;
use std::io::Read;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use isoshard_lm::files::Folder;

use crate::support::{Sandbox, small, stdout_of};

#[test]
fn a_file_from_windows_trains_the_same_weights() {
    let sandbox = Sandbox::new();
    let text = fs::read_to_string(sandbox.path("text.txt")).unwrap();
    sandbox.write("windows.txt", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let weights = |file: &str| {
        sandbox.json("finetune --model gpt2 --length 16", &[file, "-o", &file[..4]])["weights"]
            .clone()
    };
    assert_eq!(weights("windows.txt"), weights("text.txt"));
}

#[test]
fn a_character_of_several_tokens_is_streamed_whole() {
    let tokenizer = Folder::open(small("gpt2")).unwrap().tokenizer().unwrap();
    let tokens = tokenizer.encode("#€#€").unwrap();
    let mut stream = tokenizer.after(&tokens[..1]);
    let pieces: Vec<_> =
        (1..6).map(|place| stream.push(tokens[place], place == 5).unwrap()).collect();
    assert_eq!(pieces, ["", "", "€", "#", "\u{fffd}"]);
}

#[test]
fn bytes_that_stand_in_for_unknown_characters_join_those_of_the_prompt() {
    let sandbox = Sandbox::new();
    let bytes: serde_json::Map<_, _> =
        (0..=255).map(|byte| (format!("<0x{byte:02X}>"), byte.into())).collect();
    let tokenizer = serde_json::json!({
        "version": "1.0",
        "decoder": { "type": "Sequence", "decoders": [{ "type": "ByteFallback" }, { "type": "Fuse" }] },
        "model": { "type": "BPE", "byte_fallback": true, "vocab": bytes, "merges": [] },
    });
    sandbox.write("gpt2/tokenizer.json", tokenizer.to_string());
    let tokenizer = Folder::open(sandbox.path("gpt2")).unwrap().tokenizer().unwrap();
    let mut stream = tokenizer.after(&tokenizer.encode(&"世".repeat(9)).unwrap());
    let pieces = "界界".bytes().map(|byte| stream.push(byte.into(), false).unwrap());
    assert_eq!(pieces.collect::<Vec<_>>(), ["", "", "界", "", "", "界"]);
}

#[test]
fn the_older_files_of_a_tokenizer_give_the_same_tokens() {
    let sandbox = Sandbox::new();
    let text = "The night train<|endoftext|> crossed  the café's\n\nriver 45 times";
    let tokens =
        || Folder::open(sandbox.path("gpt2")).unwrap().tokenizer().unwrap().encode(text).unwrap();
    let (expected, model) = (tokens(), &sandbox.read_json("gpt2/tokenizer.json")["model"]);
    let line = |pair: &serde_json::Value| {
        format!("{} {}\n", pair[0].as_str().unwrap(), pair[1].as_str().unwrap())
    };
    let merges: String = model["merges"].as_array().unwrap().iter().map(line).collect();
    sandbox.write("gpt2/merges.txt", format!("#version: 0.2\n{merges}"));
    sandbox.write("gpt2/vocab.json", model["vocab"].to_string());
    fs::remove_file(sandbox.path("gpt2/tokenizer.json")).unwrap();
    assert_eq!(tokens(), expected);
    sandbox.write("gpt2/tokenizer_config.json", r#"{"add_bos_token": true}"#);
    assert_eq!(tokens(), [&[0], &expected[..]].concat());
}

#[test]
fn the_settings_of_a_tokenizer_are_followed() {
    let sandbox = Sandbox::new();
    let tokens = |text| {
        Folder::open(sandbox.path("gpt2")).unwrap().tokenizer().unwrap().encode(text).unwrap()
    };
    let spaced = tokens(" the river");
    assert_ne!(tokens("the river"), spaced);
    let user = serde_json::json!({
        "content": "<|user|>", "special": true, "normalized": false,
        "single_word": false, "lstrip": false, "rstrip": false,
    });
    let settings =
        serde_json::json!({ "add_prefix_space": true, "added_tokens_decoder": { "307": user } });
    sandbox.write("gpt2/tokenizer_config.json", settings.to_string());
    assert_eq!(tokens("<|user|>the river"), [&[307], &spaced[..]].concat());
}

#[test]
fn rows_are_printed_in_order_with_their_fingerprints() {
    let sandbox = Sandbox::new();
    sandbox.write("prompts.txt", "\u{feff}The night train\r\n\r\nIt was\r\n");
    let line = "generate --model gpt2 --tokens 9 --seed 5 river --file prompts.txt";
    let report = sandbox.json(line, &[]);
    let rows = report["rows"].as_array().unwrap();
    assert!(
        rows.iter().map(|row| &row["prompt"]).eq(["river", "The night train", "It was"].iter())
    );
    let shown = |row: &serde_json::Value| {
        let [prompt, text, fingerprint] =
            ["prompt", "text", "fingerprint"].map(|key| row[key].as_str().unwrap());
        format!(
            "{prompt}{text}\n[{} tokens; fingerprint {fingerprint}]\n",
            row["tokens"].as_array().unwrap().len()
        )
    };
    let printed =
        stdout_of(&mut sandbox.command(line, &["--batch", "2", "--mesh", "data=2,model=2"]));
    assert_eq!(printed, rows.iter().map(shown).collect::<String>());
}

#[test]
fn output_is_streamed_and_its_reader_may_leave() {
    let sandbox = Sandbox::new();
    // All this would take far longer than the wait below.
    sandbox.write("prompts.txt", "The night train\n".repeat(50_000));
    let mut command = sandbox.command("generate --model gpt2 --tokens 500 --file prompts.txt", &[]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdout, (sender, receiver)) = (child.stdout.take().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let mut start = [0; 16];
        sender.send(stdout.read_exact(&mut start).map(|()| start))
    });
    let start =
        receiver.recv_timeout(Duration::from_secs(300)).inspect_err(|_| child.kill().unwrap());
    assert!(start.unwrap().unwrap().starts_with(b"The night train"));
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
