//! A helper's side of a check: one batch of units at a time.

use std::cell::Cell;

use shardlens_frontend::io::Browser;
use shardlens_frontend::io::worker::{Reply, from_json, to_json};
use shardlens_shared::check::{CrcUnit, FileUnit, HashUnit, PassUnit, TensorUnit};
use shardlens_shared::source::SourceError;
use shardlens_shared::values::{CompareUnit, ScanUnit};
use shardlens_shared::work::{Results, Unit};
use wasm_bindgen::JsValue;

use crate::read_ahead::ReadAhead;
use crate::reply;

/// Progress is told after this many bytes, since a message costs more than a tile does.
const BYTES_IN_A_MESSAGE: u64 = 8 << 20;

pub async fn work(browser: &Browser, kind: &str, units: &JsValue) -> Result<JsValue, SourceError> {
    match kind {
        HashUnit::KIND => perform::<HashUnit>(browser, units).await,
        CrcUnit::KIND => perform::<CrcUnit>(browser, units).await,
        TensorUnit::KIND => perform::<TensorUnit>(browser, units).await,
        FileUnit::KIND => perform::<FileUnit>(browser, units).await,
        PassUnit::KIND => perform::<PassUnit>(browser, units).await,
        ScanUnit::KIND => perform::<ScanUnit>(browser, units).await,
        CompareUnit::KIND => perform::<CompareUnit>(browser, units).await,
        other => Err(SourceError::other(format!("a worker has no code for {other:?}"))),
    }
}

async fn perform<U: Unit>(browser: &Browser, units: &JsValue) -> Result<JsValue, SourceError> {
    let units: Vec<U> = from_json(units)?;
    let source = ReadAhead::new(browser, units.iter().flat_map(Unit::reads).collect());
    let untold = Cell::new(0);
    let tell = || reply(&Reply::Read(untold.take()), &JsValue::NULL);
    let advance = |bytes: u64| {
        untold.set(untold.get() + bytes);
        if untold.get() >= BYTES_IN_A_MESSAGE {
            tell();
        }
        true
    };
    let mut results: Results<U> = Vec::new();
    for unit in &units {
        results.push(unit.run(&source, &advance).await.map_err(|error| error.message));
    }
    tell();
    Ok(to_json(&results))
}
