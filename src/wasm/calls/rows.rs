//! Sends rows to JavaScript as an Arrow IPC stream, a message at a time.

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::writer::{IpcWriteOptions, StreamEncoder};
use futures::TryStreamExt;

use super::super::host::JsHost;
use super::{Column, Part};
use crate::error::Result;
use crate::io::Io;
use crate::model::arrow::{arrow_schema, variant_fields};
use crate::model::{Field, Type};
use crate::query::Rows;

/// The Arrow columnar format's "IPC Streaming Format" ends a stream with this.
const END_MARKER: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

pub(super) async fn send_rows(io: &Io, host: &JsHost, Rows { schema, mut batches }: Rows) -> Result<()> {
    let arrow = arrow_schema(&schema);
    let new_encoder =
        || StreamEncoder::try_new_with_options(&arrow, IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?);
    let empty_stream = slices(&new_encoder()?.finish()?).concat();
    let schema_message = &empty_stream[..empty_stream.len() - END_MARKER.len()];
    // An encoder puts the schema before its first batch, so that is one which is never sent.
    let mut encoder = new_encoder()?;
    encoder.encode(&RecordBatch::new_empty(arrow.clone()))?;

    // A scan that fails at once sends nothing.
    let mut next = batches.try_next().await?;
    host.send(Part::Schema { columns: columns(&schema.fields) }, &[schema_message]).await?;
    while let Some(batch) = next {
        io.metrics().rows += batch.num_rows() as u64;
        io.report_progress();
        let buffers = encoder.encode(&batch)?;
        let sent = host.send(Part::Batch, &slices(&buffers));
        // The consumer may pause for as long as it likes.
        drop((batch, buffers));
        sent.await?;
        next = batches.try_next().await?;
    }
    io.report_progress();
    host.send(Part::End, &[&END_MARKER]).await
}

fn slices(buffers: &[Buffer]) -> Vec<&[u8]> {
    buffers.iter().map(Buffer::as_slice).collect()
}

fn columns(fields: &[Field]) -> Vec<Column> {
    fields.iter().map(column).collect()
}

fn column(field: &Field) -> Column {
    let of_kind = |kind: &str| Column { name: field.name.clone(), kind: kind.to_owned(), ..Column::default() };
    let nested = |kind, fields: &[Field]| Column { children: columns(fields), ..of_kind(kind) };
    match &field.ty {
        Type::Decimal { scale, .. } => Column { scale: *scale, ..of_kind("decimal") },
        Type::Fixed(width) => Column { width: *width, ..of_kind("fixed") },
        Type::Spatial(_) => of_kind("binary"),
        Type::Variant => nested("struct", &variant_fields()),
        Type::Struct(fields) => nested("struct", fields),
        Type::List(_) => nested("list", field.ty.children()),
        Type::Map(_) => nested("map", field.ty.children()),
        simple => of_kind(&simple.to_string()),
    }
}
