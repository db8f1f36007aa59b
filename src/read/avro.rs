//! Avro data files, fetched a run of blocks at a time.

use std::rc::Rc;

use bytes::Bytes;

use super::ahead::Turn;
use super::conform::{conform_value, find_stored};
use super::{BATCH_BYTES, BATCH_ROWS, Positioned, Stream, generate};
use crate::codec::avro::{Container, Decoder};
use crate::error::{Context, Result};
use crate::io::{Io, Share};
use crate::model::arrow::batch_from_rows;
use crate::model::{DataFile, Field, Schema, Value};
use crate::{bail, err};

const MAGIC_BYTES: usize = 4;
const SYNC_BYTES: usize = 16;

/// Where the header ends, or else the last whole block; zero if `bytes` end before that.
fn whole_length(bytes: &[u8], is_header: bool) -> usize {
    let mut decoder = Decoder::new(bytes);
    let mut skip = || {
        if is_header {
            decoder.fixed(MAGIC_BYTES)?;
            decoder.items(&mut |entry| entry.bytes().and_then(|_| entry.bytes()).map(drop))?;
        } else {
            decoder.long().and_then(|_| decoder.bytes())?;
        }
        decoder.fixed(SYNC_BYTES)?;
        Result::<usize>::Ok(bytes.len() - decoder.rest().len())
    };
    std::iter::from_fn(|| skip().ok()).take(if is_header { 1 } else { usize::MAX }).last().unwrap_or(0)
}

pub fn scan(
    io: Io,
    file: DataFile,
    schema: Rc<Schema>,
    constants: Vec<(i32, Value)>,
    turn: Turn,
) -> Stream<Positioned> {
    generate(|out| async move {
        let size = if file.size > 0 { file.size } else { io.get_tail(&file.path, 1).await?.1 };
        let window = size.min(io.share(Share::AvroWindow) as u64).max(1);
        let mut reserved = turn.reserve(&io, 2 * window, "an Avro file").await?;
        let (mut header, mut unread, mut fetched, mut position) = (Bytes::new(), Bytes::new(), 0, 0);
        while fetched < size {
            let more = io.get_range(&file.path, fetched..size.min(fetched + window)).await?;
            fetched += more.len() as u64;
            turn.within(0).await;
            reserved
                .resize(2 * (unread.len() + more.len()) + size.saturating_mul(64).min(BATCH_BYTES as u64) as usize)?;
            unread = [unread, more].concat().into();
            if header.is_empty() {
                header = Bytes::copy_from_slice(&unread.split_to(whole_length(&unread, true)));
            }
            if header.is_empty() {
                continue;
            }
            let blocks = unread.split_to(whole_length(&unread, false));
            let container = Container::parse([header.clone(), blocks].concat().into())?;
            let stored = container.fields()?;
            let mut records = container.into_values().peekable();
            while records.peek().is_some() {
                io.pause().await?;
                let rows = take_rows(&mut records, &stored, &schema, &constants)?;
                let positions = std::iter::once(position..position + rows.len() as u64).collect();
                position += rows.len() as u64;
                out.emit(Positioned { batch: batch_from_rows(&schema, &rows)?, positions }).await;
            }
        }
        if header.is_empty() || !unread.is_empty() || file.rows.is_some_and(|rows| rows != position) {
            bail!(Corrupt, "it is not a whole Avro file; it may have been cut short");
        }
        Ok(())
    })
}

fn take_rows(
    records: &mut dyn Iterator<Item = Result<Value>>,
    stored: &[Field],
    schema: &Schema,
    constants: &[(i32, Value)],
) -> Result<Vec<Vec<Value>>> {
    let constant = |field: &Field| constants.iter().find(|(id, _)| *id == field.id).map(|(_, value)| value);
    let place = |field: &Field| find_stored(field, stored, schema.matching).filter(|_| constant(field).is_none());
    let places: Vec<Option<usize>> = schema.fields.iter().map(place).collect();
    let blank_bytes: usize = schema.fields.iter().map(|field| field.ty.blank_bytes()).sum();
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while rows.len() < BATCH_ROWS
        && bytes < BATCH_BYTES
        && let Some(record) = records.next()
    {
        let Value::Struct(_, mut members) = record? else { return Err(err!(Corrupt, "a row is not a record")) };
        let cell =
            |(field, place): (&Field, &Option<usize>)| match place.and_then(|at| Some((at, members.get_mut(at)?))) {
                Some((at, member)) => conform_value(std::mem::take(member), &stored[at].ty, &field.ty, schema.matching)
                    .within(&field.name),
                None => Ok(constant(field).unwrap_or(&field.initial_default).clone()),
            };
        let row = schema.fields.iter().zip(&places).map(cell).collect::<Result<Vec<_>>>()?;
        bytes += row.iter().map(Value::memory_size).sum::<usize>().max(blank_bytes);
        rows.push(row);
    }
    Ok(rows)
}
