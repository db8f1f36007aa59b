//! One leaf column: finds rows by their levels, and has the values of the wanted ones decoded.
//!
//! Every value, null and empty list has two levels ("Nested Encoding" in Parquet's README). The definition level
//! counts the optional and repeated fields above it that are there. The repetition level names the list that it
//! continues, and is zero where a row starts.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBufferBuilder;
use arrow_buffer::bit_chunk_iterator::UnalignedBitChunk;
use arrow_schema::DataType;
use parquet::basic::Encoding;
use parquet::schema::types::ColumnDescriptor;

use super::STEP;
use super::bits::at_least;
use super::hybrid::Hybrid;
use super::values::{Output, ValueDecoder};
use crate::bail;
use crate::error::Result;
use crate::read::parquet::page::{Sections, damaged};
use crate::read::parquet::pages::{NextPage, Pages};

/// Levels are compared seven bits at a time. A schema that is deeper has been refused with the footer.
const DEEPEST_LEVEL: i16 = 127;

/// A definition and a repetition level.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Level {
    pub definition: u8,
    pub repetition: u8,
}

/// Decodes one column chunk from start to end.
pub struct LeafDecoder {
    pages: Pages,
    values: ValueDecoder,
    /// The levels of a value that is there, in the innermost list.
    pub max: Level,
    /// Whether it is a top-level column, whose levels only say which rows are null.
    is_flat: bool,
    /// Else the dictionary is dropped at the first page that does not use it.
    pub keeps_dictionary: bool,
    most_bytes: usize,
    /// Rows that have been begun.
    row: u64,
    /// Levels that the present page still has, with those in `repetition_ahead`.
    left: usize,
    definition: Hybrid,
    repetition: Hybrid,
    /// Repetition levels that were decoded to see where a row ends.
    repetition_ahead: Vec<u8>,
}

/// One batch of a leaf.
pub struct Leaf {
    /// Empty for a top-level column.
    pub definition: Vec<u8>,
    /// Empty unless the leaf is in a list or a map.
    pub repetition: Vec<u8>,
    /// For a top-level column, in place of the levels.
    valid: BooleanBufferBuilder,
    output: Output,
}

impl LeafDecoder {
    /// `ty` is the leaf's Arrow type. A batch of it may take `most_bytes`.
    pub fn new(pages: Pages, column: &ColumnDescriptor, ty: DataType, most_bytes: usize) -> Result<LeafDecoder> {
        if column.max_def_level() > DEEPEST_LEVEL {
            bail!(Limit, "its schema is nested too deep");
        }
        let max = Level { definition: column.max_def_level() as u8, repetition: column.max_rep_level() as u8 };
        let most_bytes = most_bytes.min(i32::MAX as usize);
        Ok(LeafDecoder {
            pages,
            values: ValueDecoder::new(column, ty, most_bytes)?,
            max,
            is_flat: column.path().parts().len() == 1 && max.repetition == 0,
            keeps_dictionary: false,
            most_bytes,
            row: 0,
            left: 0,
            definition: Hybrid::default(),
            repetition: Hybrid::default(),
            repetition_ahead: Vec::new(),
        })
    }

    /// The row that comes next.
    pub fn row(&self) -> u64 {
        self.row
    }

    /// Drops its page and its dictionary. The queue then starts over at the chunk's first row.
    pub fn rewind(&mut self) {
        self.row = 0;
        self.close_page();
        self.values.drop_dictionary();
    }

    /// The memory of its dictionary.
    pub fn dictionary_bytes(&self) -> usize {
        self.values.dictionary_bytes()
    }

    /// The size of the array that a batch will become, and of its levels.
    pub fn array_bytes(&self, leaf: &Leaf) -> usize {
        let slots = leaf.valid.len() + leaf.definition.len();
        let values =
            slots.saturating_mul(self.values.slot_bytes()).saturating_add(self.values.string_bytes(&leaf.output));
        values.saturating_add(leaf.definition.len() + leaf.repetition.len())
    }

    /// Goes on with the batch of the rows at `positions`, as far as the row `ready`, up to which pages are queued.
    /// It fails with `LIMIT` if the batch's strings or lists pass `most_bytes`.
    pub fn read(&mut self, positions: &[Range<u64>], ready: u64, leaf: &mut Leaf, most_bytes: usize) -> Result<()> {
        leaf.output.most_bytes = most_bytes.min(self.most_bytes);
        for range in &positions[positions.partition_point(|range| range.end <= self.row)..] {
            if self.row < range.start.min(ready) {
                self.advance(range.start.min(ready), None)?;
            }
            if self.row >= ready {
                break;
            }
            self.advance(range.end.min(ready), Some(leaf))?;
        }
        Ok(())
    }

    /// The array of a batch that [`Self::read`] gave. `list` is as for [`Leaf::slots`].
    pub fn finish(&self, mut leaf: Leaf, list: Level) -> Result<ArrayRef> {
        let valid = if self.is_flat { leaf.valid.finish() } else { at_least(&leaf.slots(list), self.max.definition) };
        self.values.finish(leaf.output, valid)
    }

    /// The start of a batch of this many rows.
    pub fn empty_leaf(&self, rows: usize) -> Leaf {
        Leaf {
            definition: Vec::with_capacity(if self.is_flat { 0 } else { rows }),
            repetition: Vec::new(),
            valid: BooleanBufferBuilder::new(if self.is_flat { rows } else { 0 }),
            output: self.values.output(rows),
        }
    }

    /// Goes on until the row `end` is next. The rows on the way are added to `leaf`, or else passed over.
    fn advance(&mut self, end: u64, mut leaf: Option<&mut Leaf>) -> Result<()> {
        loop {
            let rows = end - self.row;
            if self.left > 0 {
                if leaf.is_none() && self.max.repetition == 0 && self.left as u64 <= rows {
                    self.row += self.left as u64;
                    self.left = 0;
                } else if self.step(rows, leaf.as_deref_mut())? == 0 {
                    return Ok(());
                }
                if self.left == 0 {
                    self.close_page();
                }
                continue;
            }

            let next = self.pages.peek();
            // A row with lists may go on in the next page.
            let row_may_go_on = self.max.repetition > 0 && matches!(next, NextPage::Unknown);
            if rows == 0 && !row_may_go_on {
                return Ok(());
            }
            match next {
                NextPage::Rows(in_page) if leaf.is_none() && in_page <= rows => {
                    self.pages.skip();
                    self.row += in_page;
                }
                _ => self.open_page()?,
            }
        }
    }

    fn open_page(&mut self) -> Result<()> {
        let page = self.pages.take()?;
        let count = page.num_values() as usize;
        if page.is_dictionary_page() {
            return self.values.set_dictionary(page.buffer().clone(), count);
        }
        let sections = Sections::of(&page, self.max.repetition.into(), self.max.definition.into())?;
        self.repetition = Hybrid::of_levels(sections.repetition, self.max.repetition).ok_or_else(damaged)?;
        self.definition = Hybrid::of_levels(sections.definition, self.max.definition).ok_or_else(damaged)?;
        if !self.keeps_dictionary && !matches!(page.encoding(), Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY) {
            self.values.drop_dictionary();
        }
        self.values.set_page(page.encoding(), sections.values);
        self.left = count;
        Ok(())
    }

    /// Frees the page, so that it is not held beside the next.
    fn close_page(&mut self) {
        self.left = 0;
        self.definition = Hybrid::default();
        self.repetition = Hybrid::default();
        self.repetition_ahead = Vec::new();
        self.values.set_page(Encoding::PLAIN, bytes::Bytes::new());
    }

    /// Takes some of the page's levels, and begins at most `rows` rows. Gives how many levels it took.
    fn step(&mut self, rows: u64, leaf: Option<&mut Leaf>) -> Result<usize> {
        let is_wanted = leaf.is_some();
        let leaf = match leaf {
            Some(leaf) => leaf,
            None => &mut self.empty_leaf(0),
        };

        let most = if is_wanted { self.values.most_at_once(&leaf.output) } else { STEP };
        let (count, begun) = self.read_repetition(rows, most, &mut leaf.repetition).ok_or_else(damaged)?;
        let present = self.read_definition(count, leaf).ok_or_else(damaged)?;
        self.left -= count;

        // One row may claim billions of elements in a few bytes.
        let bytes_each = self.values.slot_bytes() + size_of::<Level>();
        if leaf.repetition.len().saturating_mul(bytes_each) > leaf.output.most_bytes {
            bail!(
                Limit,
                "a batch of lists is larger than the memory budget. Raise it with configure({{ memoryBudget }})"
            );
        }
        leaf.output.rows_begun += begun as usize;
        self.values.read(present, is_wanted.then_some(&mut leaf.output))?;
        self.row += begun;
        Ok(count)
    }

    /// Decides how many levels a step takes, and gives that with the number of rows that they begin.
    fn read_repetition(&mut self, rows: u64, most: usize, levels: &mut Vec<u8>) -> Option<(usize, u64)> {
        let most = self.left.min(most);
        if self.max.repetition == 0 {
            let count = rows.min(most as u64);
            return Some((count as usize, count));
        }

        if self.repetition_ahead.is_empty() {
            self.repetition.read_levels(most, self.max.repetition, &mut self.repetition_ahead)?;
        }
        let mut count = 0;
        let mut begun = 0;
        for level in &self.repetition_ahead[..most.min(self.repetition_ahead.len())] {
            if *level == 0 && begun == rows {
                break;
            }
            begun += u64::from(*level == 0);
            count += 1;
        }
        levels.extend_from_slice(&self.repetition_ahead[..count]);
        self.repetition_ahead.drain(..count);
        Some((count, begun))
    }

    /// Gives how many of the `count` levels have a value.
    fn read_definition(&mut self, count: usize, leaf: &mut Leaf) -> Option<usize> {
        if !self.is_flat {
            return self.definition.read_levels(count, self.max.definition, &mut leaf.definition);
        }
        let start = leaf.valid.len();
        if self.max.definition == 0 {
            leaf.valid.append_n(count, true);
        } else {
            self.definition.read_bits(count, &mut leaf.valid)?;
        }
        Some(UnalignedBitChunk::new(leaf.valid.as_slice(), start, count).count_ones())
    }
}

impl Level {
    /// Whether it starts an element of the list whose elements are at `list`, or a row if that is zero.
    #[inline(always)]
    pub fn starts_slot_in(self, list: Level) -> bool {
        (self.repetition <= list.repetition) & (self.definition >= list.definition)
    }
}

impl Leaf {
    /// What it has allocated.
    pub fn memory_size(&self) -> usize {
        self.definition.capacity() + self.repetition.capacity() + self.valid.capacity() / 8 + self.output.memory_size()
    }

    /// For a leaf in a list. Loops use this, as `zip` would be a call for each level.
    #[inline(always)]
    pub fn level(&self, at: usize) -> Level {
        Level { definition: self.definition[at], repetition: self.repetition[at] }
    }

    /// The definition levels of the slots in an array whose innermost list's elements start at `list`.
    pub fn slots(&self, list: Level) -> Cow<'_, [u8]> {
        if self.repetition.is_empty() {
            return self.definition.as_slice().into();
        }
        let mut slots = vec![0; self.definition.len()];
        let mut count = 0;
        for at in 0..self.definition.len() {
            let level = self.level(at);
            slots[count] = level.definition;
            count += usize::from(level.starts_slot_in(list));
        }
        slots.truncate(count);
        slots.into()
    }
}
