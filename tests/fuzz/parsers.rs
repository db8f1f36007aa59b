//! One binary for every fuzz target: `FUZZ_TARGET` picks one, and `FUZZ_SEEDS` is a folder to seed.
#![no_main]

use std::sync::LazyLock;

use lakelet::fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let names: Vec<&str> = TARGETS.iter().map(|target| target.name).collect();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("FUZZ_TARGET must be one of {names:?}"))
});

libfuzzer_sys::fuzz_target!(
    init: {
        if let Ok(folder) = std::env::var("FUZZ_SEEDS") {
            for (number, seed) in (TARGET.seeds)().iter().enumerate() {
                std::fs::write(format!("{folder}/seed-{number}"), seed).unwrap();
            }
        }
    },
    |bytes: &[u8]| (TARGET.run)(bytes)
);
