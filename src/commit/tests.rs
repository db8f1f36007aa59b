//! The loop against a format whose every answer is scripted.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use futures::executor::block_on;
use futures::stream::{self, LocalBoxStream, StreamExt};

use super::*;
use crate::format::{At, CommitFiles, Expiry, HistoryEntry, Landed, Outcome, Retained, Selection, SnapshotInfo};
use crate::io::Entry;
use crate::io::testing::Sandbox;
use crate::model::{DataFile, Schema, Slice, Value, arrow};
use crate::write::FileNaming;
use crate::write::tests::Numbered;

/// What happens at one call of `publish`.
#[derive(Clone, Copy)]
enum Step {
    Wins,
    /// Another writer has committed, and done this.
    Loses(fn(&mut State)),
    /// It lands, and the store says that it did not.
    LandsButLoses,
    LandsUnseen,
    /// No reply, and no trace so far.
    Vanishes,
    /// No reply, and from now on the table cannot be loaded.
    GoesDark,
    Refused,
    Aborts,
}

#[derive(Clone, Default)]
struct State {
    version: u32,
    rules: u32,
    files: Vec<&'static str>,
    app_version: Option<i64>,
    ours: Option<u32>,
}

#[derive(Default)]
struct Script {
    world: Sandbox,
    steps: RefCell<VecDeque<Step>>,
    state: RefCell<State>,
    is_dark: Cell<bool>,
    naming: Rc<Numbered>,
    calls: RefCell<Vec<&'static str>>,
}

struct Version(Rc<Script>, State, SnapshotInfo);

fn newest(script: &Rc<Script>) -> Rc<dyn Snapshot> {
    let state = script.state.borrow().clone();
    let version = Some(state.version.to_string());
    let write_rules = state.rules.to_string();
    let info = SnapshotInfo { root: "memory://t".into(), version, write_rules, ..SnapshotInfo::default() };
    Rc::new(Version(script.clone(), state, info))
}

#[async_trait(?Send)]
impl Snapshot for Version {
    fn info(&self) -> &SnapshotInfo {
        &self.2
    }

    fn pin(&self) -> String {
        self.1.version.to_string()
    }

    fn memory_size(&self) -> usize {
        0
    }

    async fn refresh(self: Rc<Self>, _: &Io) -> Result<Rc<dyn Snapshot>> {
        if self.0.is_dark.get() { Err(err!(Network, "no answer")) } else { Ok(newest(&self.0)) }
    }

    async fn at(self: Rc<Self>, _: &Io, _: &At) -> Result<Rc<dyn Snapshot>> {
        unreachable!()
    }

    async fn history(&self, _: &Io, _: usize) -> Result<Vec<HistoryEntry>> {
        unreachable!()
    }

    fn plan(self: Rc<Self>, _: Io, _: Selection) -> LocalBoxStream<'static, Result<Slice>> {
        let file = |path: &str| Some(DataFile { path: path.to_owned(), ..DataFile::default() });
        stream::iter(self.1.files.clone())
            .map(move |path| Ok(Slice { file: file(path), ..Slice::default() }))
            .boxed_local()
    }

    fn commits(self: Rc<Self>, _: Io, _: String, _: Option<String>) -> LocalBoxStream<'static, Result<CommitFiles>> {
        unreachable!()
    }

    async fn app_version(&self, _: &Io, _: &str) -> Result<Option<i64>> {
        Ok(self.1.app_version)
    }
}

struct Writer;

#[async_trait(?Send)]
impl FormatWriter for Writer {
    async fn create(&self, _: &Io, _: &str, _: &Intent, _: &Settings) -> Result<Box<dyn Transaction>> {
        unreachable!()
    }

    async fn begin(&self, _: &Io, base: &Rc<dyn Snapshot>, _: &Intent) -> Result<Box<dyn Transaction>> {
        let script = base.downcast::<Version>()?.0.clone();
        script.calls.borrow_mut().push("begin");
        Ok(Box::new(Scripted { script, base: 0 }))
    }

    async fn retained(&self, _: &Io, _: &Rc<dyn Snapshot>, _: Expiry, _: &[Entry]) -> Result<Retained> {
        unreachable!()
    }

    fn named_file(&self, _: &str) -> bool {
        false
    }
}

struct Scripted {
    script: Rc<Script>,
    base: u32,
}

#[async_trait(?Send)]
impl Transaction for Scripted {
    fn layout(&self) -> Rc<Layout> {
        Rc::new(Layout::new(Rc::new(Schema::parse("n: int").unwrap()), Rc::default(), &Default::default()))
    }

    fn naming(&self) -> Rc<dyn FileNaming> {
        self.script.naming.clone()
    }

    async fn publish(&mut self, _: &Io, base: Option<&Rc<dyn Snapshot>>, _: &ChangeSet) -> Result<Outcome> {
        let script = &self.script;
        script.calls.borrow_mut().push("publish");
        self.base = base.unwrap().pin().parse().unwrap();
        let step = script.steps.borrow_mut().pop_front().unwrap_or(Step::Vanishes);
        let mut state = script.state.borrow_mut();
        assert_eq!(self.base, state.version, "a try starts from the newest version");
        match step {
            Step::Wins => {
                state.ours = Some(self.base + 1);
                state.version = self.base + 1;
            }
            // Someone else commits right after it.
            Step::LandsButLoses | Step::LandsUnseen => {
                state.ours = Some(self.base + 1);
                state.version = self.base + 2;
            }
            Step::Loses(change) => {
                state.version += 1;
                change(&mut state);
            }
            Step::Aborts => {
                state.version += 1;
                script.world.abort();
            }
            Step::GoesDark => script.is_dark.set(true),
            Step::Vanishes | Step::Refused => {}
        }
        drop(state);
        match step {
            Step::Wins => Ok(Outcome::Won(newest(script))),
            Step::Loses(_) | Step::LandsButLoses | Step::Aborts => Ok(Outcome::Lost),
            Step::Refused => Err(err!(AccessDenied, "refused")),
            _ => Ok(Outcome::Unknown(err!(Network, "no reply"))),
        }
    }

    async fn landed(&mut self, _: &Io, newest: Option<&Rc<dyn Snapshot>>) -> Result<Landed> {
        let state = &newest.unwrap().downcast::<Version>()?.1;
        Ok(match state.ours {
            Some(version) => Landed::Yes(Some(version.to_string())),
            None if state.version > self.base => Landed::No,
            None => Landed::Undecided,
        })
    }

    async fn finish(&mut self, _: &Io, _: &Rc<dyn Snapshot>) {
        self.script.calls.borrow_mut().push("finish");
    }

    async fn abort(&mut self, _: &Io) {
        self.script.calls.borrow_mut().push("abort");
    }

    async fn abandon(&mut self, _: &Io) {
        self.script.calls.borrow_mut().push("abandon");
    }
}

/// Writes one row, having read the table's files or not.
#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Append,
    AppendOnce,
    Update,
    Compact,
}

#[async_trait(?Send)]
impl Change for Verb {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Append, None))
    }

    async fn stage(&mut self, base: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let slices = base.plan(&Selection::default()).await?.slices;
        match self {
            Verb::Update => staged.reads.require_exactly(Selection::default(), &slices),
            Verb::Compact => staged.reads.require_live(Selection::default(), &slices),
            _ => {}
        }
        staged.insert(&arrow::batch_from_rows(&staged.layout.schema, &[vec![Value::Int(1)]])?).await
    }

    fn restart(&mut self) -> bool {
        *self != Verb::AppendOnce
    }
}

/// The version or the error's code, the format's calls, and how many data files are left.
fn play(mut verb: Verb, steps: &[Step], options: &WriteOptions) -> String {
    let script = Rc::new(Script { steps: RefCell::new(steps.iter().copied().collect()), ..Script::default() });
    script.state.borrow_mut().files = vec!["a"];
    let table = TableView { io: script.world.io(), snapshot: newest(&script), keyed: None };
    let ended = block_on(commit(&table, &Writer, &mut verb, options));
    let ending = ended.map_or_else(
        |error| serde_json::json!(error.code()).as_str().unwrap().to_owned(),
        |committed| committed.version.unwrap(),
    );
    format!("{ending}: {}; {} kept", script.calls.take().join(" "), script.world.paths().len())
}

fn story(verb: Verb, steps: &[Step]) -> String {
    play(verb, steps, &WriteOptions::default())
}

const ADDS: Step = Step::Loses(|state| state.files.push("b"));
const REMOVES: Step = Step::Loses(|state| state.files.clear());
const ALTERS: Step = Step::Loses(|state| state.rules += 1);

#[test]
fn files_are_kept_while_what_was_read_still_holds() {
    assert_eq!(story(Verb::Append, &[ADDS, REMOVES, Step::Wins]), "3: begin publish publish publish finish; 1 kept");
    assert_eq!(story(Verb::Compact, &[ADDS, Step::Wins]), "2: begin publish publish finish; 1 kept");
    assert_eq!(story(Verb::Update, &[Step::Loses(|_| {}), Step::Wins]), "2: begin publish publish finish; 1 kept");
}

#[test]
fn a_conflict_takes_the_files_back_and_runs_again() {
    for (verb, rival) in
        [(Verb::Update, ADDS), (Verb::Update, REMOVES), (Verb::Compact, REMOVES), (Verb::Append, ALTERS)]
    {
        assert_eq!(story(verb, &[rival, Step::Wins]), "2: begin publish abort begin publish finish; 1 kept");
    }
    assert_eq!(story(Verb::AppendOnce, &[ALTERS]), "CONFLICT: begin publish abort; 0 kept");
}

#[test]
fn attempts_are_counted() {
    let options = WriteOptions { max_attempts: Some(2), ..WriteOptions::default() };
    assert_eq!(play(Verb::Append, &[ADDS; 3], &options), "CONFLICT: begin publish publish abort; 0 kept");
    assert_eq!(
        play(Verb::Update, &[REMOVES, ADDS], &options),
        "CONFLICT: begin publish abort begin publish abort; 0 kept"
    );
}

#[test]
fn a_commit_that_landed_is_never_made_again() {
    assert_eq!(story(Verb::Append, &[Step::LandsButLoses]), "1: begin publish finish; 1 kept");
    assert_eq!(story(Verb::Update, &[Step::Vanishes, Step::LandsUnseen]), "1: begin publish publish finish; 1 kept");
}

#[test]
fn an_unknown_outcome_deletes_nothing() {
    let unknown = "COMMIT_UNKNOWN: begin publish publish publish publish publish abandon; 1 kept";
    assert_eq!(story(Verb::Append, &[Step::Vanishes]), unknown);
    assert_eq!(story(Verb::Append, &[Step::Vanishes, Step::Refused]), unknown);
    assert_eq!(story(Verb::Append, &[Step::GoesDark]), "COMMIT_UNKNOWN: begin publish abandon; 1 kept");
}

#[test]
fn a_certain_failure_leaves_nothing() {
    assert_eq!(story(Verb::Append, &[Step::Refused]), "ACCESS_DENIED: begin publish abort; 0 kept");
    assert_eq!(story(Verb::Append, &[Step::Aborts]), "ABORTED: begin publish abort; 0 kept");
}

#[test]
fn a_txn_that_another_writer_committed_is_not_repeated() {
    let options = WriteOptions { txn: Some(Txn { app_id: "job".to_owned(), version: 7 }), ..WriteOptions::default() };
    let commits = |state: &mut State| state.app_version = Some(7);
    assert_eq!(play(Verb::Append, &[Step::Loses(commits)], &options), "1: begin publish abort; 0 kept");
    let older = Step::Loses(|state| state.app_version = Some(6));
    assert_eq!(play(Verb::Append, &[older, Step::Wins], &options), "2: begin publish publish finish; 1 kept");
}
