//! Bad input gets one line that names the cause.

use std::fs;

use serde_json::{Value, json};

use crate::support::Sandbox;

#[test]
fn a_missing_model() {
    let sandbox = Sandbox::new();
    sandbox.refuses(
        "generate The --model ./nowhere",
        &[],
        "\"./nowhere\": there is no such folder",
    );
    sandbox.refuses("generate The --model some/model", &[], "it is not in the cache");
    sandbox.refuses("generate The --model gpt2/model.safetensors", &[], "it is a file");
    sandbox.refuses("finetune text.txt --model .", &[], "it has no config.json");
    fs::File::create(sandbox.path("gpt2/model.safetensors")).unwrap();
    sandbox.refuses("generate The --model gpt2", &[], "model.safetensors");
    fs::remove_file(sandbox.path("gpt2/model.safetensors")).unwrap();
    sandbox.refuses("finetune text.txt --model gpt2", &[], "has no weights");
    fs::remove_file(sandbox.path("gpt2/tokenizer.json")).unwrap();
    sandbox.refuses("generate The --model gpt2", &[], "has no tokenizer");
    assert!(!sandbox.path("finetuned").exists());
}

#[test]
fn a_configuration_that_cannot_be_followed() {
    for (model, key, value, cause) in [
        ("gpt2", "model_type", json!("bert"), "the architecture \"bert\" is not supported"),
        ("gpt2", "model_type", Value::Null, "it has no model_type"),
        ("gpt2", "add_cross_attention", json!(true), "cross-attention"),
        ("gpt2", "activation_function", json!("mish"), "the activation \"mish\""),
        ("gpt2", "quantization_config", json!({}), "quantized"),
        ("gpt2", "n_head", json!(0), "0 heads cannot share 72 features"),
        ("gpt2", "n_layer", json!(1_000_000_000), "1000000000 layers"),
        ("gpt2", "n_layer", json!(3), "lacks 'transformer.h.2."),
        ("gpt2", "n_inner", json!(100), "has the shape [72, 136]"),
        ("gpt2", "n_embd", json!(12 << 19), "has the shape"),
        ("gpt2", "vocab_size", json!(0), "the size 0"),
        ("gpt2", "attn_pdrop", json!(2), "a dropout"),
        ("llama", "num_key_value_heads", json!(2), "9 query heads cannot share 2"),
        ("llama", "num_key_value_heads", json!(0), "9 query heads cannot share 0"),
        ("llama", "rope_scaling", json!({ "type": "yarn" }), "the rotary scaling \"yarn\""),
    ] {
        let sandbox = Sandbox::new();
        sandbox.copy_model(model, "odd");
        let mut config = sandbox.read_json("odd/config.json");
        config[key] = value;
        sandbox.write("odd/config.json", config.to_string());
        sandbox.refuses("generate The --model odd", &[], cause);
    }
}

#[test]
fn a_prompt_that_is_empty_or_too_long() {
    let sandbox = Sandbox::new();
    sandbox.refuses("generate --model gpt2 The", &[""], "prompt 2 is empty");
    let cause = "prompt 1: it has 601 tokens, and the model's context holds 600";
    sandbox.refuses("generate --model gpt2", &[&"#".repeat(601)], cause);
    assert_eq!(
        sandbox.json("generate --model gpt2", &[&"#".repeat(600)])["rows"][0]["stop"],
        "context"
    );
    sandbox.write("blank.txt", "\n \r\n");
    sandbox.refuses("generate --model gpt2 --file blank.txt", &[], "has no prompts");
    sandbox.refuses("finetune text.txt --model gpt2 --length 601", &[], "context holds 600");
}

#[test]
fn a_text_that_is_not_utf8() {
    let sandbox = Sandbox::new();
    let wide: Vec<_> = "The train".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (
            &b"The train\nThe caf\xe9"[..],
            "\"odd.txt\": it is not UTF-8 text: line 2 has the byte 0xe9",
        ),
        (&[&b"\xff\xfe"[..], &wide].concat(), "line 1 has the byte 0xff"),
        (&wide, "line 1 has the byte 0x00"),
        (b"", "it has 0 tokens"),
    ] {
        sandbox.write("odd.txt", bytes);
        sandbox.refuses("finetune odd.txt --model gpt2", &[], cause);
    }
    fs::File::create(sandbox.path("huge.txt")).unwrap().set_len((1 << 30) + 1).unwrap();
    sandbox.refuses("finetune huge.txt --model gpt2", &[], "larger than 1 GiB");
    sandbox.refuses("finetune absent.txt --model gpt2", &[], "cannot read \"absent.txt\"");
    assert!(!sandbox.path("finetuned").exists());
}

#[test]
fn misuse_of_a_flag() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--mesh x=2", "the axis \"x\" is none of data, fsdp, model"),
        ("--temperature nan", "0 or more"),
        ("--top-p 0", "above 0"),
        ("--tokens 0", "--tokens"),
    ] {
        let output = sandbox.command(&format!("generate The {flags}"), &[]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
