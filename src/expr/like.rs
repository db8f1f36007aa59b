//! `LIKE` patterns.

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Character(char),
    AnyOne,
    AnyRun,
}

/// A parsed pattern, in which `%` stands for any run of characters and `_` for one.
#[derive(Clone, PartialEq)]
pub struct Pattern(Vec<Piece>);

impl Pattern {
    /// `escape` makes the character after it an ordinary one.
    pub fn new(text: &str, escape: char) -> Pattern {
        let mut pieces = Vec::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            pieces.push(match character {
                _ if character == escape => Piece::Character(characters.next().unwrap_or(escape)),
                '%' => Piece::AnyRun,
                '_' => Piece::AnyOne,
                _ => Piece::Character(character),
            });
        }
        Pattern(pieces)
    }

    /// The pattern of all texts that start with `prefix`.
    pub fn starting_with(prefix: &str) -> Pattern {
        Pattern(prefix.chars().map(Piece::Character).chain([Piece::AnyRun]).collect())
    }

    /// The texts before, between and after its `%`. `None` if it has a `_`.
    pub fn segments(&self) -> Option<Vec<String>> {
        let mut segments = vec![String::new()];
        for piece in &self.0 {
            match piece {
                Piece::Character(character) => segments.last_mut()?.push(*character),
                Piece::AnyRun => segments.push(String::new()),
                Piece::AnyOne => return None,
            }
        }
        Some(segments)
    }

    /// Whether each escape comes before a wildcard or another escape, which is all that Spark allows.
    pub fn has_only_needed_escapes(text: &str, escape: char) -> bool {
        let mut characters = text.chars();
        while characters.any(|character| character == escape) {
            if !characters.next().is_some_and(|next| ['%', '_', escape].contains(&next)) {
                return false;
            }
        }
        true
    }

    /// What every match starts with, and whether starting so is enough.
    pub fn prefix(&self) -> (String, bool) {
        let literal = |piece: &Piece| if let Piece::Character(character) = piece { Some(*character) } else { None };
        let prefix: String = self.0.iter().map_while(literal).collect();
        let enough = self.0[prefix.chars().count()..] == [Piece::AnyRun];
        (prefix, enough)
    }

    /// In characters and wildcards.
    pub fn length(&self) -> usize {
        self.0.len()
    }

    /// Whether all of `text` matches. Only the latest `%` is ever retried, so the time is at most text times pattern.
    pub fn matches(&self, text: &str) -> bool {
        let mut pieces = &self.0[..];
        let mut rest = text.chars();
        let mut retry = None;
        loop {
            match pieces.split_first() {
                Some((Piece::AnyRun, [])) => return true,
                Some((Piece::AnyRun, after)) => {
                    pieces = after;
                    retry = Some((after, rest.clone()));
                    continue;
                }
                Some((piece, after)) => {
                    if rest.next().is_some_and(|next| *piece == Piece::AnyOne || *piece == Piece::Character(next)) {
                        pieces = after;
                        continue;
                    }
                }
                None if rest.as_str().is_empty() => return true,
                None => {}
            }

            // A mismatch: let the latest `%` take one more character.
            let Some((after, from)) = &mut retry else { return false };
            if from.next().is_none() {
                return false;
            }
            pieces = *after;
            rest = from.clone();
        }
    }
}
