//! A world in memory, with a fake clock and seeded randomness. Run it with `futures::executor::block_on`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::Poll;

use async_trait::async_trait;
use bytes::Bytes;

use super::*;
use crate::err;

/// Listings are short, so that small tests cross pages.
const PAGE_ENTRIES: usize = 100;

#[derive(Clone)]
pub struct Sandbox {
    world: Rc<World>,
    memory: Rc<Memory>,
    shielded: bool,
}

#[derive(Default)]
struct World {
    files: RefCell<BTreeMap<String, Object>>,
    writes: Cell<u64>,
    guarantee: Cell<Option<Guarantee>>,
    ignores_conditions: Cell<bool>,
    traffic: Cell<(u64, u64)>,
    clock_ms: Cell<i64>,
    seed: Cell<u64>,
    aborted: Cell<bool>,
    interleaves: Cell<bool>,
}

impl Default for Sandbox {
    fn default() -> Sandbox {
        Sandbox::new()
    }
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let world = World::default();
        world.clock_ms.set(1_700_000_000_000);
        world.guarantee.set(Some(Guarantee::CreateAndSwap));
        Sandbox { world: Rc::new(world), memory: Rc::new(Memory::new(DEFAULT_BUDGET)), shielded: false }
    }

    /// A new call. All share the files, the cache, the budget and the count of requests.
    pub fn io(&self) -> Io {
        Io::new(Rc::new(self.clone()), self.memory.clone(), 0)
    }

    pub fn put(&self, path: &str, bytes: impl Into<Bytes>) {
        self.world.writes.set(self.world.writes.get() + 1);
        let tag = Tag::new(Some(self.world.writes.get().to_string()), None);
        let object = Object { bytes: bytes.into(), tag, modified_ms: Some(self.now_ms()) };
        self.world.files.borrow_mut().insert(path::normalize(path), object);
    }

    pub fn paths(&self) -> Vec<String> {
        self.world.files.borrow().keys().cloned().collect()
    }

    /// Makes pauses, sleeps and writes yield, so that joined calls take turns.
    pub fn interleave(&self) {
        self.world.interleaves.set(true);
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn abort(&self) {
        self.world.aborted.set(true);
    }

    /// Makes the store an unfamiliar one, which has to be probed.
    pub fn disguise(&self, ignores_conditions: bool) {
        self.world.guarantee.set(None);
        self.world.ignores_conditions.set(ignores_conditions);
    }

    /// Each request takes a millisecond.
    fn count(&self, moved: usize) {
        let (requests, bytes) = self.world.traffic.get();
        self.world.traffic.set((requests + 1, bytes + moved as u64));
        self.world.clock_ms.set(self.now_ms() + 1);
    }

    fn tag(&self, path: &str) -> Option<Tag> {
        self.world.files.borrow().get(path)?.tag.clone()
    }
}

#[async_trait(?Send)]
impl Host for Sandbox {
    fn store(&self) -> &dyn Store {
        self
    }

    fn single_writer(&self) -> bool {
        false
    }

    fn has_catalog(&self) -> bool {
        false
    }

    async fn catalog(&self, _: CatalogCall) -> Result<CatalogReply> {
        Err(err!(Unsupported, "the sandbox has no catalog"))
    }

    fn aborted(&self) -> bool {
        self.world.aborted.get() && !self.shielded
    }

    fn shielded(&self) -> Rc<dyn Host> {
        Rc::new(Sandbox { shielded: true, ..self.clone() })
    }

    fn now_ms(&self) -> i64 {
        self.world.clock_ms.get()
    }

    async fn sleep(&self, ms: u64) {
        self.world.clock_ms.set(self.now_ms().saturating_add_unsigned(ms));
        self.yield_now().await;
    }

    async fn yield_now(&self) {
        let mut is_due = self.world.interleaves.get();
        let yield_once = std::future::poll_fn(|context| {
            if !std::mem::take(&mut is_due) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        });
        yield_once.await
    }

    /// SplitMix64.
    fn random(&self) -> u64 {
        let seed = self.world.seed.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.world.seed.set(seed);
        let mixed = (seed ^ (seed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn zone_offset_ms(&self, zone: &str, _: i64) -> Option<i64> {
        match zone {
            "UTC" => Some(0),
            "Asia/Tokyo" => Some(9 * 3_600_000),
            _ => None,
        }
    }

    fn traffic(&self) -> (u64, u64) {
        self.world.traffic.get()
    }

    fn report(&self, _: &Metrics) {}
}

#[async_trait(?Send)]
impl Store for Sandbox {
    async fn read(&self, path: &str, span: Span) -> Result<Fetched> {
        let Some(mut object) = self.world.files.borrow().get(path).cloned() else {
            self.count(0);
            return Ok(Fetched::Missing);
        };
        let size = object.bytes.len() as u64;
        let (start, end) = match span {
            Span::Whole => (0, size),
            Span::Range(range) => (range.start.min(size), range.end.min(size)),
            Span::Tail(length) => (size.saturating_sub(length), size),
        };
        object.bytes = object.bytes.slice(start as usize..end as usize);
        self.count(object.bytes.len());
        Ok(Fetched::Found { object, size: Some(size) })
    }

    async fn list(&self, request: PageRequest<'_>) -> Result<Page> {
        self.count(0);
        let prefix = format!("{}/", request.folder);
        let after = request.token.unwrap_or_else(|| format!("{prefix}{}", request.after.unwrap_or("")));
        let mut files = Vec::new();
        let mut folders = Vec::new();
        let mut next = None;
        for (path, object) in self.world.files.borrow().iter().filter(|(path, _)| **path > after) {
            let Some(below) = path.strip_prefix(&prefix) else { break };
            match below.split_once('/').filter(|_| !request.recursive) {
                Some((name, _)) => folders.push(format!("{prefix}{name}")),
                None => {
                    let size = object.bytes.len() as u64;
                    let modified_ms = object.modified_ms.unwrap_or(0);
                    files.push(Entry { path: path.clone(), size, modified_ms });
                }
            }
            folders.dedup();
            if files.len() + folders.len() == PAGE_ENTRIES {
                next = Some(path.clone());
                break;
            }
        }
        Ok(Page::Listed { files, folders, next })
    }

    async fn write(&self, path: &str, bytes: Bytes, condition: Option<Condition>) -> Result<Written> {
        self.yield_now().await;
        self.count(bytes.len());
        let holds = match condition.filter(|_| !self.world.ignores_conditions.get()) {
            None => true,
            Some(Condition::Absent) => self.tag(path).is_none(),
            Some(Condition::Unchanged(tag)) => self.tag(path) == Some(tag),
        };
        if !holds {
            return Ok(Written::Refused { maybe_ours: false });
        }
        self.put(path, bytes);
        Ok(Written::Done(self.tag(path)))
    }

    async fn begin_multipart(&self, path: &str) -> Result<Rc<dyn Multipart>> {
        self.count(0);
        Ok(Rc::new(Parts { sandbox: self.clone(), path: path.to_owned(), bytes: RefCell::default() }))
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.count(0);
        self.world.files.borrow_mut().remove(path);
        Ok(())
    }

    fn guarantee(&self, _: &str) -> Option<Guarantee> {
        self.world.guarantee.get()
    }

    fn remember_guarantee(&self, _: &str, guarantee: Guarantee) {
        self.world.guarantee.set(Some(guarantee));
    }
}

struct Parts {
    sandbox: Sandbox,
    path: String,
    bytes: RefCell<Vec<u8>>,
}

#[async_trait(?Send)]
impl Multipart for Parts {
    async fn put_part(&self, index: usize, pieces: Vec<Bytes>) -> Result<()> {
        self.sandbox.yield_now().await;
        let mut bytes = self.bytes.borrow_mut();
        if bytes.len() != index * upload::PART_BYTES {
            return Err(err!(InvalidArgument, "the parts before part {index} differ in size"));
        }
        let part = pieces.concat();
        self.sandbox.count(part.len());
        bytes.extend(part);
        Ok(())
    }

    async fn complete(&self) -> Result<()> {
        self.sandbox.count(0);
        self.sandbox.put(&self.path, self.bytes.take());
        Ok(())
    }

    async fn abort(&self) {
        self.sandbox.count(0);
    }
}
