//! Parquet data files. `read::parquet` does the work.

use std::rc::Rc;

use super::{FileReader, RowRequest};
use crate::error::{Context, Result};
use crate::io::Io;
use crate::model::DataFile;
use crate::read::ahead::Turn;
use crate::read::parquet::ParquetFile;
use crate::read::{Positioned, Stream};

/// Fetches the footer, or all of a small file that will be read `whole`.
pub(super) async fn open(io: &Io, file: &DataFile, turn: &Turn, whole: bool) -> Result<Rc<dyn FileReader>> {
    Ok(ParquetFile::open_in_turn(io, file, turn, whole).await.within(&file.path)?)
}

impl FileReader for ParquetFile {
    fn read(self: Rc<Self>, io: Io, request: RowRequest, turn: Turn) -> Stream<Positioned> {
        self.scan(io, request, turn)
    }
}
