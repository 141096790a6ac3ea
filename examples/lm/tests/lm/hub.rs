//! Models by name, from a stand-in for the Hub on the loopback interface.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::mpirun::as_ranks;
use crate::support::{Sandbox, assert_refused, json_of, small};

/// Serves the small models as `small/NAME`. The weights of `cut/NAME` end early, and those of
/// `stalled/NAME` never end.
struct Hub {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Hub {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Hub {
            address: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&hub.requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let route = head[0].split(' ').nth(1).unwrap();
                let (status, body) = match route.split('/').collect::<Vec<_>>()[1..] {
                    ["api", "models", "small" | "cut" | "stalled", _] => {
                        (200, br#"{"sha": "abc"}"#.to_vec())
                    }
                    [_, name, "resolve", "abc", file] => fs::read(small(name).join(file))
                        .map_or((404, Vec::new()), |body| (200, body)),
                    _ => (401, Vec::new()),
                };
                let is_cut = !route.starts_with("/small") && route.ends_with(".safetensors");
                requests.lock().unwrap().push(route.to_owned());
                write!(stream, "HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(&body[..body.len() >> usize::from(is_cut)]).unwrap();
                if is_cut && route.starts_with("/stalled") {
                    let _ = stream.read(&mut [0]);
                }
            }
        });
        hub
    }

    fn generate(&self, sandbox: &Sandbox, model: &str) -> Command {
        let mut command = sandbox.command("generate The --tokens 3 --model", &[model]);
        command.env("HF_ENDPOINT", &self.address).env("NO_PROXY", "*").env_remove("HF_HUB_OFFLINE");
        command
    }
}

#[test]
fn a_model_is_downloaded_once() {
    let (hub, sandbox) = (Hub::start(), Sandbox::new());
    sandbox.copy_model("llama_variant", "local");
    let expected = &sandbox.json("generate The --tokens 3 --model local", &[])["rows"];
    assert_eq!(json_of(&mut hub.generate(&sandbox, "small/llama_variant"))["rows"], *expected);
    assert!(sandbox.path("hub/models--small--llama_variant/snapshots/abc/config.json").exists());
    hub.requests.lock().unwrap().clear();
    assert_eq!(json_of(&mut hub.generate(&sandbox, "small/llama_variant"))["rows"], *expected);
    assert_eq!(*hub.requests.lock().unwrap(), [""; 0]);
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn ranks_ask_for_no_more_than_one_process() {
    let [one, three] = [1, 3].map(|ranks| {
        let (hub, sandbox) = (Hub::start(), Sandbox::new());
        let report = json_of(&mut as_ranks(ranks, &hub.generate(&sandbox, "small/llama_variant")));
        (report["rows"].clone(), hub.requests.lock().unwrap().clone())
    });
    assert_eq!(one, three);
}

#[test]
fn a_model_that_the_hub_lacks() {
    let (hub, sandbox) = (Hub::start(), Sandbox::new());
    assert_refused(
        &mut hub.generate(&sandbox, "no/model"),
        "no such folder: the Hub has no such model",
    );
    assert!(!sandbox.path("hub").exists());
}

#[test]
fn a_download_that_breaks_off_leaves_nothing() {
    let (hub, sandbox) = (Hub::start(), Sandbox::new());
    assert_refused(&mut hub.generate(&sandbox, "cut/gpt2"), "cannot complete");
    let files = fs::read_dir(sandbox.path("hub/models--cut--gpt2/snapshots/abc")).unwrap();
    assert!(files.map(|file| file.unwrap().path()).all(|path| path.extension().unwrap() == "json"));
}

#[test]
fn a_download_that_stalls_is_given_up() {
    let (hub, sandbox) = (Hub::start(), Sandbox::new());
    let mut command = hub.generate(&sandbox, "stalled/gpt2");
    assert_refused(command.env("HF_HUB_DOWNLOAD_TIMEOUT", "2"), "timeout");
}
