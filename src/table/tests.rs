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

    fn evicted(self) -> Client {
        Client { memory: Rc::new(Memory::new(DEFAULT_BUDGET)), ..self }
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

/// Properties under which old metadata goes at once.
fn forgetful_tables() -> [(&'static str, Json); 3] {
    let delta = json!({ "delta.checkpointInterval": "1", "delta.logRetentionDuration": "interval 0 days" });
    let iceberg =
        json!({ "write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1" });
    [("delta", delta), ("iceberg", iceberg), ("hudi", json!({}))]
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
    for (format, properties) in forgetful_tables() {
        let mut writer = Client::create(format, properties);
        let [mut reading, mut writing] = [(); 2].map(|()| writer.another().evicted());
        writer.append(2);
        writer.append(3);
        writer.vacuum().unwrap();
        assert_eq!(reading.count().unwrap_err().code(), Code::NotFound, "{format}");
        let tag = json!({ "editRef": { "edit": { "createTag": { "name": "mine" } } } });
        assert_eq!(reading.call(tag).unwrap_err().code(), Code::NotFound);
        reading.call(json!({ "refresh": {} })).unwrap();
        assert_eq!(reading.count().unwrap(), 3);
        writing.append(4);
        assert_eq!(writing.count().unwrap(), 4);
    }
}

#[test]
fn a_handle_does_not_move_on_to_another_table() {
    for format in ["delta", "iceberg"] {
        let mut first = Client::create(format, json!({}));
        first.append(2);
        let (world, mut stale) = (first.world.clone(), first.evicted());
        world.paths().iter().for_each(|path| block_on(world.io().delete(path)).unwrap());
        world.feed(row(7));
        Client::start(&world, format, json!({ "create": { "schema": [{ "name": "n", "type": "long" }] } }));
        assert_eq!(stale.call(json!({ "refresh": {} })).unwrap_err().code(), Code::NotFound, "{format}");
    }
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
