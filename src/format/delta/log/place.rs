//! Where in the log an action was read, so that a later plan can fetch it without the others.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::LogFile;
use crate::format::delta::actions::Action;

/// A part of a log file that can be read by itself.
#[derive(Clone)]
pub struct Place {
    pub file: LogFile,
    /// The bytes of some whole lines of a large JSON file. `None` for all of a file.
    pub lines: Option<Range<u64>>,
}

impl Place {
    /// Whether it is a commit or a JSON checkpoint, rather than Parquet.
    pub fn is_json(&self) -> bool {
        self.file.path.ends_with(".json")
    }
}

/// Actions from one place.
pub struct PlacedActions {
    pub place: Place,
    pub actions: Vec<Action>,
    /// For each action, its row in a Parquet file, or else its index among all the actions of the place.
    pub numbers: Vec<u64>,
}

impl PlacedActions {
    /// All the actions of a place in a JSON file.
    pub fn of_lines(place: Place, actions: Vec<Action>) -> PlacedActions {
        PlacedActions { place, numbers: (0..actions.len() as u64).collect(), actions }
    }

    /// Keeps the actions whose flag is set.
    pub fn retain(&mut self, flags: &[bool]) {
        let mut for_actions = flags.iter();
        let mut for_numbers = flags.iter();
        self.actions.retain(|_| for_actions.next() == Some(&true));
        self.numbers.retain(|_| for_numbers.next() == Some(&true));
    }
}

/// The actions to fetch from one place.
#[derive(Clone)]
pub struct Wanted {
    pub place: Place,
    /// As in [`PlacedActions::numbers`].
    pub numbers: RoaringTreemap,
}
