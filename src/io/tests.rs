use std::rc::Rc;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;

use super::testing::Sandbox;
use super::upload::PART_BYTES;
use super::*;
use crate::error::Code;

fn pattern(length: usize) -> Bytes {
    (0..length).map(|index| (index % 251) as u8).collect()
}

fn code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code())
}

#[test]
fn deleting_many_takes_missing_files_and_more_than_one_batch() {
    let sandbox = Sandbox::new();
    let paths: Vec<String> = (0..1002).map(|index| format!("s3a://b/t/{index}")).collect();
    paths.iter().skip(1).for_each(|path| sandbox.put(path, "x"));
    sandbox.put("s3://b/t/kept", "x");
    block_on(sandbox.io().delete_all(&paths)).unwrap();
    assert_eq!(sandbox.paths(), ["s3://b/t/kept"]);
}

#[test]
fn aliases_have_one_spelling() {
    for (alias, normal) in [
        ("s3a://b/a b/c/", "s3://b/a b/c"),
        ("S3N://b", "s3://b"),
        ("file:/tmp/t", "file:///tmp/t"),
        ("file://localhost/tmp/t", "file:///tmp/t"),
        ("/tmp/12:30/t", "file:///tmp/12:30/t"),
        ("wasbs://c@a.blob.core.windows.net/x.blob.y", "abfss://c@a.dfs.core.windows.net/x.blob.y"),
        ("abfs://c/t", "az://c/t"),
        ("https://host:8/a//100%", "https://host:8/a//100%"),
        ("at=12:30/f", "at=12:30/f"),
    ] {
        assert_eq!(path::normalize(alias), normal);
    }
}

#[test]
fn relative_paths_stay_under_the_root() {
    assert_eq!(path::relative("s3://b/t", "s3a://b/t/é/f"), Some("é/f"));
    assert_eq!(path::relative("file:///t/", "/t/f"), Some("f"));
    for outside in ["s3://b/t2/f", "s3://b/t/../u/f", "s3://b/t/a\\..\\..\\f", "gs://b/t/f", "f"] {
        assert_eq!(path::relative("s3://b/t", outside), None, "{outside}");
    }
}

#[test]
fn escapes_are_decoded_once() {
    assert_eq!(path::percent_decode("a%253Ab+c%").unwrap(), "a%3Ab+c%");
    assert_eq!(path::percent_encode("é 1%/a=b", "/="), "%C3%A9%201%25/a=b");
    assert_eq!(code(path::percent_decode("%ff")), Some(Code::Corrupt));
}

#[test]
fn near_ranges_share_a_request() {
    let sandbox = Sandbox::new();
    let file = pattern(1 << 20);
    sandbox.put("memory://t/f", file.clone());
    let io = sandbox.io();
    let ranges = [900_000..900_010, 10..20, 7..7, 15..60_000, 100_000..100_001, 16..18];
    let fetched = block_on(io.get_ranges("memory://t/f", &ranges)).unwrap();
    for (range, bytes) in ranges.iter().zip(fetched) {
        assert_eq!(bytes, file.slice(range.start as usize..range.end as usize));
    }
    assert_eq!(io.metrics().requests, 2);
    assert_eq!(code(block_on(io.get_range("memory://t/f", 5..2 << 20))), Some(Code::Corrupt));
    assert_eq!(code(block_on(io.get_range("memory://t/f", 0..u64::MAX))), Some(Code::Corrupt));
    assert_eq!(code(block_on(io.get("memory://t/g"))), Some(Code::NotFound));
}

#[test]
fn listings_cross_pages() {
    let sandbox = Sandbox::new();
    for index in 0..250 {
        sandbox.put(&format!("memory://t/{index:03}"), "x");
        sandbox.put(&format!("memory://t/sub/{index}"), "x");
    }
    let io = sandbox.io();
    let all = block_on(io.list("memory://t", Some("009"))).unwrap().unwrap();
    assert_eq!((all.files.len(), all.files[0].name(), all.complete), (240, "010", true));
    assert_eq!(all.folders, ["memory://t/sub"]);
    assert!(!block_on(io.list_page("memory://t", None)).unwrap().unwrap().complete);
    assert_eq!(block_on(io.walk("memory://t").try_collect::<Vec<_>>()).unwrap().len(), 500);
}

#[test]
fn uploads_are_cut_in_equal_parts() {
    for (size, requests) in [(0, 1), (PART_BYTES, 1), (PART_BYTES + 1, 4), (2 * PART_BYTES, 4)] {
        let io = Sandbox::new().io();
        let file = pattern(size);
        let mut upload = io.upload("memory://t/f");
        for piece in file.chunks(3_000_001) {
            block_on(upload.write(file.slice_ref(piece))).unwrap();
        }
        assert_eq!(block_on(upload.finish()).unwrap(), size as u64);
        assert_eq!(io.metrics().requests, requests);
        assert!(block_on(io.get("memory://t/f")).unwrap() == file);
    }
}

#[test]
fn an_unfamiliar_store_is_probed_once() {
    for (ignores, expected) in [(false, None), (true, Some(Code::Unsupported))] {
        let sandbox = Sandbox::new();
        sandbox.disguise(ignores);
        let io = sandbox.io();
        for _ in 0..2 {
            assert_eq!(code(block_on(io.require_conditions("memory://t"))), expected);
            // A probe takes four requests, and a store is refused only after three.
            assert_eq!(io.metrics().requests, if ignores { 12 } else { 4 });
        }
        assert!(sandbox.paths().is_empty());
    }
}

#[test]
fn only_a_shielded_call_outlives_an_abort() {
    let sandbox = Sandbox::new();
    let io = sandbox.io();
    sandbox.abort();
    assert_eq!(code(block_on(io.put("memory://t/a", Bytes::new()))), Some(Code::Aborted));
    block_on(io.shielded().put("memory://t/b", Bytes::new())).unwrap();
    assert_eq!(sandbox.paths(), ["memory://t/b"]);
}

#[test]
fn reservations_evict_the_cache_and_stay_within_the_budget() {
    let sandbox = Sandbox::new();
    sandbox.memory().set_budget(100_000);
    let io = sandbox.io();
    for key in ["a", "b", "c"] {
        io.cache(key, Rc::new(key), 10_000);
        io.cached::<&str>("a").unwrap();
    }
    assert!(io.cached::<&str>("b").is_none());
    assert!(io.try_reserve(50_001).is_none());

    let mut held = block_on(io.reserve(95_000, "a test")).unwrap();
    assert_eq!(sandbox.memory().cached(), 0);
    assert_eq!(code(held.grow(usize::MAX)), Some(Code::Limit));
    let began = io.now_ms();
    assert_eq!(code(block_on(io.reserve(10_000, "more"))), Some(Code::Limit));
    assert_eq!(io.now_ms(), began, "a call does not wait for itself");
    assert_eq!(code(block_on(sandbox.io().reserve(60_000, "more"))), Some(Code::Limit));
    assert!(io.now_ms() > began, "a call waits for another");
    drop(held);
    assert_eq!(sandbox.memory().reserved(), 0);
}

#[test]
fn a_folder_is_never_its_own_child() {
    let sandbox = Sandbox::new();
    ["memory://t//a", "memory://t/b/c"].into_iter().for_each(|path| sandbox.put(path, ""));
    assert_eq!(block_on(sandbox.io().list("memory://t", None)).unwrap().unwrap().folders, ["memory://t/b"]);
}
