//! Replaces all rows, or those that match a filter.

use async_trait::async_trait;
use serde::Deserialize;

use crate::commit::{Change, Draft};
use crate::error::Result;
use crate::format::{Definition, Operation, Table};
use crate::io::Io;
use crate::ops::query::bind_filter;
use crate::rewrite::{Matches, Rewriter};
use crate::write::{Fitter, Rules, Source};

#[derive(Deserialize)]
pub struct Arguments {
    filter: Option<String>,
}

pub struct Overwrite {
    source: Source,
    filter: Option<String>,
}

impl Overwrite {
    pub fn new(io: &Io, arguments: Arguments) -> Overwrite {
        Overwrite { source: Source::new(io), filter: arguments.filter }
    }
}

#[async_trait(?Send)]
impl Change for Overwrite {
    async fn declare(&mut self, _: &Table) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Overwrite, None))
    }

    async fn stage(&mut self, table: &Table, draft: &mut Draft) -> Result<()> {
        let predicate = bind_filter(self.filter.as_deref(), table.schema())?;
        let (mut rules, mut fitter) = (Rules::new(&draft.layout)?, Fitter::new(&draft.layout.schema));
        rules.require(predicate.as_ref().clone(), "the overwrite's filter".to_owned());
        let matches = Matches::find(table, &predicate, &mut draft.reads).await?;
        let mut rewriter = Rewriter::new(table, draft, !matches.partly.is_empty());
        while let Some((batch, first_row)) = fitter.next(&mut self.source).await? {
            rewriter.insert(&rules.apply(batch, Some(first_row), None)?).await?;
        }
        rewriter.delete(matches, &predicate, true).await
    }

    fn restart(&mut self) -> bool {
        self.source.rewind()
    }
}
