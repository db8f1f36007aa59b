//! Record batches as the data of a write. They go as Arrow IPC, so that they meet the same checks as any other input.

use arrow_array::RecordBatch;
use arrow_ipc::writer::StreamWriter;
use async_trait::async_trait;
use futures::TryStreamExt;

use super::{Piece, Pieces};
use crate::error::Result;
use crate::read::Stream;

/// Batches that can be read any number of times.
pub fn held(batches: Vec<RecordBatch>) -> Box<dyn Pieces> {
    Box::new(Held { batches, position: 0 })
}

/// Batches that can be read once.
pub fn streamed(batches: Stream<RecordBatch>) -> Box<dyn Pieces> {
    Box::new(Streamed { batches })
}

struct Held {
    batches: Vec<RecordBatch>,
    position: usize,
}

#[async_trait(?Send)]
impl Pieces for Held {
    async fn next(&mut self) -> Result<Option<Piece>> {
        self.position += 1;
        self.batches.get(self.position - 1).map(encode).transpose()
    }

    fn rewind(&mut self) -> bool {
        self.position = 0;
        true
    }
}

struct Streamed {
    batches: Stream<RecordBatch>,
}

#[async_trait(?Send)]
impl Pieces for Streamed {
    async fn next(&mut self) -> Result<Option<Piece>> {
        self.batches.try_next().await?.as_ref().map(encode).transpose()
    }

    fn rewind(&mut self) -> bool {
        false
    }
}

/// A whole stream of one batch.
fn encode(batch: &RecordBatch) -> Result<Piece> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(Piece::Arrow(writer.into_inner()?.into()))
}
