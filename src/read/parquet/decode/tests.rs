use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::basic::Encoding::{self, *};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use super::Hybrid;
use super::bits::at_least;
use super::values::ValueDecoder;
use crate::error::{Code, Result};

/// Decodes `count` values of a page, in a column without a dictionary.
fn decode(column: &str, ty: DataType, encoding: Encoding, page: &[u8], count: usize) -> Result<(), Code> {
    let schema = parse_message_type(&format!("message m {{ optional {column}; }}")).unwrap();
    let mut decoder = ValueDecoder::new(&SchemaDescriptor::new(schema.into()).column(0), ty, 1 << 10).unwrap();
    let mut output = decoder.output(count);
    decoder.set_page(encoding, Bytes::copy_from_slice(page));
    let read = decoder.read(count, Some(&mut output));
    read.and_then(|()| decoder.finish(output, BooleanBuffer::new_set(count))).map(drop).map_err(|error| error.code())
}

/// Numbers that start at `first` and grow by `step`, in blocks of 128 whose first part claims `width` bits.
fn deltas(count: u8, first: u8, step: u8, width: u8) -> [u8; 10] {
    [128, 1, 4, count, first << 1, step << 1, width, 0, 0, 0]
}

#[test]
fn a_page_that_lacks_its_values_is_damage() {
    let integers = |encoding, page: &[u8], count| decode("int32 a", DataType::Int32, encoding, page, count);
    assert_eq!(integers(PLAIN, &[0; 11], 3), Err(Code::Corrupt));
    assert_eq!(integers(RLE_DICTIONARY, &[1, 6, 0], 3), Err(Code::Corrupt));
    assert_eq!(integers(RLE_DICTIONARY, &[], 0), Ok(()));
    assert_eq!(integers(BYTE_STREAM_SPLIT, &[0; 11], 3), Err(Code::Corrupt));
    assert_eq!(integers(BYTE_STREAM_SPLIT, &[0; 12], 3), Ok(()));
    assert_eq!(integers(DELTA_BINARY_PACKED, &deltas(2, 0, 0, 0), 3), Err(Code::Corrupt));
    assert_eq!(integers(DELTA_BINARY_PACKED, &deltas(3, 0, 0, 8), 3), Err(Code::Corrupt));
    assert_eq!(integers(DELTA_BINARY_PACKED, &deltas(3, 0, 0, 0), 3), Ok(()));
    assert_eq!(integers(ALP, &[0; 64], 3), Err(Code::Corrupt));

    let strings = |encoding, page: &[u8]| decode("binary a", DataType::Binary, encoding, page, 3);
    assert_eq!(strings(DELTA_LENGTH_BYTE_ARRAY, &deltas(3, 1, 0, 0)), Err(Code::Corrupt));
    assert_eq!(strings(DELTA_BYTE_ARRAY, &[deltas(3, 0, 0, 8), deltas(3, 0, 0, 0)].concat()), Err(Code::Corrupt));
    assert_eq!(strings(DELTA_BYTE_ARRAY, &[deltas(3, 0, 0, 0), deltas(3, 0, 0, 0)].concat()), Ok(()));
}

#[test]
fn strings_that_outgrow_the_budget_by_their_prefixes_are_refused() {
    let page = [&deltas(100, 0, 1, 0)[..], &deltas(100, 1, 0, 0), &[b'a'; 100]].concat();
    assert_eq!(decode("binary a", DataType::Binary, DELTA_BYTE_ARRAY, &page, 40), Ok(()));
    assert_eq!(decode("binary a", DataType::Binary, DELTA_BYTE_ARRAY, &page, 100), Err(Code::Limit));
}

#[test]
fn a_level_above_the_highest_is_damage() {
    let three_times = |level| Hybrid::of_levels(vec![3 << 1, level].into(), 2).unwrap();
    assert_eq!(three_times(2).read_levels(3, 2, &mut Vec::new()), Some(3));
    assert_eq!(three_times(3).read_levels(3, 2, &mut Vec::new()), None);
}

#[test]
fn levels_are_compared_over_their_whole_range() {
    let levels: Vec<u8> = (0..=127).chain([5, 127, 0]).collect();
    for least in 0..=127 {
        assert!(at_least(&levels, least).iter().eq(levels.iter().map(|level| *level >= least)), "{least}");
    }
}
