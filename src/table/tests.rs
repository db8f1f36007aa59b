//! Whole calls, by clients that share a store and nothing else.

use futures::executor::block_on;

use super::*;
use crate::io::testing::Sandbox;
use crate::io::{DEFAULT_BUDGET, Input, Memory};

const ROOT: &str = "memory://t";

struct Client {
    world: Sandbox,
    memory: Rc<Memory>,
    table: Json,
}

impl Client {
    fn start(world: &Sandbox, format: &str, call: Json) -> Client {
        let (memory, table) = (Rc::new(Memory::new(DEFAULT_BUDGET)), json!({ "root": ROOT, "format": format }));
        let mut client = Client { world: world.clone(), memory, table };
        client.call(call).unwrap();
        client
    }

    /// A table with one row, whose `n` is 1.
    fn create(format: &str, properties: Json) -> Client {
        let (world, schema) = (Sandbox::new(), json!([{ "name": "n", "type": "long" }]));
        world.feed(row(1));
        Client::start(&world, format, json!({ "create": { "schema": schema, "properties": properties } }))
    }

    fn another(&self) -> Client {
        Client::start(&self.world, self.table["format"].as_str().unwrap(), json!({ "open": {} }))
    }

    fn call(&mut self, call: Json) -> Result<Json> {
        let io = Io::new(Rc::new(self.world.clone()), self.memory.clone(), 0);
        let reply = block_on(execute(io, &json!({ "table": self.table, "call": call }).to_string()))?;
        let reply: Json = serde_json::from_str(&reply)?;
        if let Some(pin) = reply.get("table").unwrap_or(&reply).get("pin") {
            self.table["pin"] = pin.clone();
        }
        Ok(reply)
    }

    fn append(&mut self, n: i64) {
        self.world.feed(row(n));
        self.call(json!({ "append": {} })).unwrap();
    }

    fn count(&mut self) -> Result<Json> {
        self.call(json!({ "count": { "source": { "table": {} } } }))
    }

    fn vacuum(&mut self) -> Result<Json> {
        self.call(json!({ "vacuum": { "retainHours": 0, "force": true } }))
    }
}

/// `{ n }`, as JavaScript encodes it.
fn row(n: i64) -> Vec<Input> {
    vec![Input::Values([&b"\x09\x01\0\0\0\x01\0\0\0n\x04"[..], &n.to_le_bytes()].concat().into())]
}

#[test]
fn a_version_whose_commits_were_vacuumed_gives_no_partial_answer() {
    let mut writer = Client::create("hudi", json!({ "hoodie.parquet.small.file.limit": "0" }));
    writer.append(2);
    let mut stale = writer.another();
    writer.call(json!({ "delete": { "filter": "n = 1" } })).unwrap();
    writer.vacuum().unwrap();
    assert_eq!(stale.count().unwrap_err().code(), Code::NotFound);
}

#[test]
fn a_handle_from_before_a_vacuum_can_append() {
    let mut writer = Client::create("hudi", json!({}));
    let mut stale = writer.another();
    writer.append(2);
    writer.vacuum().unwrap();
    stale.append(3);
    assert_eq!(stale.count().unwrap(), 3);
}

#[test]
fn a_handle_whose_version_cannot_be_loaded_again_can_move_on() {
    let mut writer = Client::create("hudi", json!({}));
    let [mut reading, mut writing] =
        [(); 2].map(|()| Client { memory: Rc::new(Memory::new(DEFAULT_BUDGET)), ..writer.another() });
    writer.append(2);
    writer.vacuum().unwrap();
    assert_eq!(reading.count().unwrap_err().code(), Code::NotFound);
    let tag = json!({ "editRef": { "edit": { "createTag": { "name": "mine" } } } });
    assert_eq!(reading.call(tag).unwrap_err().code(), Code::NotFound);
    reading.call(json!({ "refresh": {} })).unwrap();
    assert_eq!(reading.count().unwrap(), 2);
    writing.append(3);
    assert_eq!(writing.count().unwrap(), 3);
}

#[test]
fn a_vacuum_leaves_a_root_that_another_format_shares() {
    let metadata = [
        ("delta", "_delta_log/00000000000000000000.json"),
        ("iceberg", "metadata/v1.metadata.json"),
        ("hudi", ".hoodie/hoodie.properties"),
    ];
    for (format, _) in metadata {
        for (_, file) in metadata.iter().filter(|(other, _)| *other != format) {
            let mut client = Client::create(format, json!({}));
            client.vacuum().unwrap();
            [file, "theirs.parquet"].iter().for_each(|name| client.world.put(&format!("{ROOT}/{name}"), "x"));
            let before = client.world.paths();
            let error = client.vacuum().unwrap_err();
            assert!(error.code() == Code::Unsupported && error.message().contains(file), "{error:?}");
            assert_eq!(client.world.paths(), before);
        }
    }
}
