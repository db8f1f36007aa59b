//! The one error type. Its code is public API; its message names the cause and the remedy.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What kind of thing went wrong. A program may rely on this, and not on the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    /// There is no such table, version or file.
    NotFound,
    /// A table or a ref is there already.
    AlreadyExists,
    /// An option, a filter or a value is wrong.
    InvalidArgument,
    /// The data does not fit the table.
    SchemaMismatch,
    /// The table uses a feature that cannot be handled correctly.
    Unsupported,
    /// A file is cut or damaged.
    Corrupt,
    /// Another writer won, and nothing was committed.
    Conflict,
    /// The commit may or may not have landed.
    CommitUnknown,
    /// The store or the catalog refused the credentials, or the file is not the table's to name.
    AccessDenied,
    /// No answer came, after retries.
    Network,
    /// The call is past the memory budget, or past a limit on input.
    Limit,
    /// The caller aborted the call.
    Aborted,
}

/// A failure, with a code, a message and its context. [`std::error::Error::source`] gives its cause.
#[derive(Clone, Debug)]
pub struct Error {
    /// Boxed, so that a `Result` is hardly larger than its value.
    details: Box<Details>,
}

#[derive(Clone, Debug)]
struct Details {
    code: Code,
    message: String,
    /// Outermost first.
    context: Vec<String>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// For a conflict: running the write again at once would not get past it.
    #[cfg_attr(not(feature = "write"), expect(dead_code))]
    is_lasting: bool,
}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error without context or cause.
    pub fn new(code: Code, message: impl Into<String>) -> Error {
        let details = Details { code, message: message.into(), context: Vec::new(), cause: None, is_lasting: false };
        Error { details: Box::new(details) }
    }

    /// What `err!` calls; kept out of line because there are hundreds of call sites.
    #[cold]
    #[inline(never)]
    pub(crate) fn formatted(code: Code, message: fmt::Arguments<'_>) -> Error {
        Error::new(code, message.to_string())
    }

    /// What kind of thing went wrong.
    pub fn code(&self) -> Code {
        self.details.code
    }

    /// The context, what went wrong there, and what to do about it.
    pub fn message(&self) -> &str {
        &self.details.message
    }

    /// The files, columns and options that the error concerns, outermost first.
    pub fn context(&self) -> &[String] {
        &self.details.context
    }

    /// Records the failure that led to this one.
    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        self.details.cause = Some(Arc::new(cause));
        self
    }

    pub(crate) fn with_code(mut self, code: Code) -> Error {
        self.details.code = code;
        self
    }

    /// Marks a conflict that running the write again at once would not get past.
    #[cfg(feature = "write")]
    pub(crate) fn lasting(mut self) -> Error {
        self.details.is_lasting = true;
        self
    }

    #[cfg(feature = "write")]
    pub(crate) fn is_lasting(&self) -> bool {
        self.details.is_lasting
    }

    /// Adds the file, column or option that the error concerns.
    #[inline(never)]
    pub(crate) fn within(mut self, place: &str) -> Error {
        if self.details.context.iter().any(|known| known == place) {
            return self;
        }
        if !spells_out(self.message(), place) {
            self.details.message = format!("{place}: {}", self.message());
        }
        self.details.context.insert(0, place.to_owned());
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

/// Whether the message has the whole of a location or a phrase already, which would be long to read twice.
/// A single word may be there by chance.
fn spells_out(message: &str, place: &str) -> bool {
    let is_whole = |(at, _): (usize, &str)| {
        let rest = &message[at + place.len()..];
        rest.is_empty() || rest.starts_with([' ', ':', ',', ';']) || rest.starts_with(". ")
    };
    place.contains([' ', '/']) && message.match_indices(place).any(is_whole)
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.details.cause.as_deref().map(|cause| cause as _)
    }
}

/// `err!(Corrupt, "…")` makes an error.
#[doc(hidden)]
#[macro_export]
macro_rules! err {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error::formatted($crate::error::Code::$code, format_args!($($message)+))
    };
}

/// `bail!(Corrupt, "…")` returns one.
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::err!($($error)+))
    };
}

pub trait Context<T> {
    /// See [`Error::within`].
    fn within(self, place: &str) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn within(self, place: &str) -> Result<T> {
        self.map_err(|error| error.into().within(place))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Error {
        err!(Corrupt, "invalid JSON: {error}")
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Error {
        err!(Corrupt, "{error}")
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Error {
        match error {
            parquet::errors::ParquetError::NYI(feature) => err!(Unsupported, "Parquet feature: {feature}"),
            parquet::errors::ParquetError::External(cause) => match cause.downcast::<Error>() {
                Ok(ours) => *ours,
                Err(other) => err!(Corrupt, "{other}"),
            },
            other => err!(Corrupt, "{other}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn context_stays_though_the_message_has_its_words() {
        let error = err!(InvalidArgument, "the filter ends early").within("filter").within("s3://b/t");
        assert_eq!(error.context(), ["s3://b/t", "filter"]);
        assert_eq!(error.to_string(), "s3://b/t: filter: the filter ends early");
    }

    #[test]
    fn a_location_is_shown_once() {
        let error = err!(NotFound, "s3://b/t/f does not exist");
        assert_eq!(error.clone().within("s3://b/t/f").context(), ["s3://b/t/f"]);
        assert_eq!(error.clone().within("s3://b/t/f").to_string(), "s3://b/t/f does not exist");
        assert_eq!(error.within("s3://b/t").to_string(), "s3://b/t: s3://b/t/f does not exist");
    }

    #[test]
    fn the_cause_is_kept() {
        let error = err!(CommitUnknown, "it may have landed").caused_by(err!(Network, "no reply"));
        assert_eq!(error.source().and_then(|cause| cause.downcast_ref()).map(Error::code), Some(Code::Network));
    }
}
