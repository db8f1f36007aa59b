//! Metadata that is kept compressed while it waits in memory. LZ4 unpacks it faster than anything can parse it.

use super::compression::Codec;

/// Some bytes, compressed.
pub struct Packed {
    compressed: Box<[u8]>,
    length: usize,
}

impl Packed {
    /// Compresses `bytes`.
    pub fn new(bytes: &[u8]) -> Packed {
        // A copy, as shrinking the compressor's buffer would leave a hole in the heap.
        Packed { compressed: lz4_flex::block::compress(bytes).as_slice().into(), length: bytes.len() }
    }

    /// The bytes that it was made from.
    pub fn unpack(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        // We compressed them ourselves, so they are not damaged.
        _ = Codec::Lz4.decompress_exact(&self.compressed, self.length, &mut bytes);
        bytes
    }

    /// The bytes that it holds.
    pub fn memory_size(&self) -> usize {
        size_of::<Packed>() + self.compressed.len()
    }
}
