//! Byte formats that more than one table format uses.

pub mod avro;
pub mod bitmap;
pub mod compression;
pub mod thrift;
mod varint;
