//! Changes to table metadata. Each is applied here, for a commit by path, and recorded as the update
//! that asks a REST catalog for the same.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::json;
use super::metadata::{Commit, MAIN, Metadata, Ref, SnapshotId, snapshot_id};
use super::partition::FIRST_PARTITION_ID;
use crate::error::Result;
use crate::format::Properties;

pub struct Edit {
    pub base: Rc<Metadata>,
    pub metadata: Metadata,
    pub updates: Vec<Json>,
    /// The refs that must not have moved since `base`.
    relied_on: BTreeSet<String>,
}

impl Edit {
    pub fn new(base: &Rc<Metadata>) -> Edit {
        Edit { base: base.clone(), metadata: (**base).clone(), updates: Vec::new(), relied_on: BTreeSet::new() }
    }

    /// The updates that build this metadata from nothing, for a table that a catalog has only staged.
    pub fn from_nothing(staged: &Rc<Metadata>) -> Result<Edit> {
        let spec = json!({ "spec-id": staged.spec_id, "fields": staged.spec(staged.spec_id)? });
        let order = json!({ "order-id": staged.sort_order_id, "fields": staged.sort_order() });
        let schema = json::parse(staged.schema_text(staged.schema_id)?)?;
        let updates = vec![
            json!({ "action": "assign-uuid", "uuid": staged.uuid }),
            json!({ "action": "upgrade-format-version", "format-version": staged.format_version }),
            json!({ "action": "add-schema", "schema": schema, "last-column-id": staged.last_column_id }),
            json!({ "action": "set-current-schema", "schema-id": -1 }),
            json!({ "action": "add-spec", "spec": spec }),
            json!({ "action": "set-default-spec", "spec-id": -1 }),
            json!({ "action": "add-sort-order", "sort-order": order }),
            json!({ "action": "set-default-sort-order", "sort-order-id": -1 }),
            json!({ "action": "set-location", "location": staged.location }),
            json!({ "action": "set-properties", "updates": staged.properties }),
        ];
        Ok(Edit { updates, ..Edit::new(staged) })
    }

    pub fn upgrade(&mut self, format_version: u32, uuid: String) {
        if self.metadata.uuid.is_empty() {
            self.metadata.uuid = uuid;
        }
        self.metadata.format_version = format_version;
        self.updates.push(json!({ "action": "upgrade-format-version", "format-version": format_version }));
    }

    pub fn add_schema(&mut self, mut schema: Json, last_column_id: i32) {
        let id = next_id(self.metadata.schemas.iter().map(|(id, _)| *id), 0);
        schema["schema-id"] = id.into();
        self.metadata.schemas.push((id, schema.to_string().into()));
        (self.metadata.schema_id, self.metadata.last_column_id) = (id, last_column_id);
        self.updates.push(json!({ "action": "add-schema", "schema": schema, "last-column-id": last_column_id }));
        self.updates.push(json!({ "action": "set-current-schema", "schema-id": -1 }));
    }

    pub fn choose_schema(&mut self, id: i32) {
        if std::mem::replace(&mut self.metadata.schema_id, id) != id {
            self.updates.push(json!({ "action": "set-current-schema", "schema-id": id }));
        }
    }

    pub fn set_spec(&mut self, fields: Vec<Json>) {
        let last = fields.iter().filter_map(|field| json::int(&field["field-id"])).max();
        self.metadata.last_partition_id = self.metadata.last_partition_id.max(last.unwrap_or(FIRST_PARTITION_ID - 1));
        let (id, added) = find_or_add(&mut self.metadata.specs, "spec-id", 0, fields);
        self.metadata.spec_id = id;
        self.updates.extend(added.iter().map(|spec| json!({ "action": "add-spec", "spec": spec })));
        self.updates.push(json!({ "action": "set-default-spec", "spec-id": if added.is_some() { -1 } else { id } }));
    }

    pub fn set_sort_order(&mut self, fields: Vec<Json>) {
        let orders = &mut self.metadata.sort_orders;
        let is_unsorted = fields.is_empty();
        let (mut id, mut added) = find_or_add(orders, "order-id", 1, fields);
        // The id 0 is reserved for no order.
        if is_unsorted && let (Some(order), Some(stored)) = (&mut added, orders.last_mut()) {
            (id, order["order-id"], stored["order-id"]) = (0, 0.into(), 0.into());
        }
        self.metadata.sort_order_id = id;
        self.updates.extend(added.iter().map(|order| json!({ "action": "add-sort-order", "sort-order": order })));
        let chosen = if added.is_some() { -1 } else { id };
        self.updates.push(json!({ "action": "set-default-sort-order", "sort-order-id": chosen }));
    }

    pub fn set_properties(&mut self, set: Properties) {
        if !set.is_empty() {
            self.updates.push(json!({ "action": "set-properties", "updates": set }));
            self.metadata.properties.extend(set);
        }
    }

    pub fn remove_properties(&mut self, keys: Vec<String>) {
        if !keys.is_empty() {
            self.metadata.properties.retain(|key, _| !keys.contains(key));
            self.updates.push(json!({ "action": "remove-properties", "removals": keys }));
        }
    }

    /// Adds a snapshot as the head of a branch.
    pub fn add_commit(&mut self, branch: &str, snapshot: &Json) -> Result<()> {
        let commit = Commit::parse(&snapshot.to_string())?;
        let metadata = &mut self.metadata;
        metadata.last_sequence = commit.sequence;
        metadata.next_row_id = metadata.next_row_id.saturating_add(snapshot["added-rows"].as_i64().unwrap_or(0));
        metadata.commits.push(commit.clone());
        self.updates.push(json!({ "action": "add-snapshot", "snapshot": snapshot }));
        // A vacuum's fence moves `main`, and must stop writes to every branch.
        self.rely_on(MAIN);
        self.set_ref(branch, commit.id, true, commit.timestamp_ms);
        Ok(())
    }

    /// A ref that exists keeps its retention settings.
    pub fn set_ref(&mut self, name: &str, snapshot: SnapshotId, is_branch: bool, at_ms: i64) {
        self.rely_on(name);
        let moved = self.metadata.refs.entry(name.to_owned()).or_insert(Ref::new(snapshot, is_branch));
        moved.snapshot = snapshot;
        self.updates.push(ref_update(name, moved));
        if name == MAIN {
            let log = &mut self.metadata.snapshot_log;
            log.push((log.last().map_or(at_ms, |(last, _)| at_ms.max(*last)), snapshot));
        }
    }

    /// Has a catalog check that a snapshot has not expired meanwhile. No requirement says so, but moving
    /// a branch to it would fail. The edit must go on to move the branch again.
    pub fn require_snapshot(&mut self, branch: &str, snapshot: SnapshotId) {
        let head = self.metadata.refs.get(branch).cloned().unwrap_or(Ref::new(snapshot, true));
        self.updates.push(ref_update(branch, &Ref { snapshot, ..head }));
    }

    pub fn remove_ref(&mut self, name: &str) {
        self.rely_on(name);
        self.metadata.refs.remove(name);
        self.updates.push(json!({ "action": "remove-snapshot-ref", "ref-name": name }));
    }

    pub fn remove_commits(&mut self, ids: &HashSet<SnapshotId>) {
        self.relied_on.extend(self.base.refs.keys().cloned());
        let metadata = &mut self.metadata;
        for commit in metadata.commits.extract_if(.., |commit| ids.contains(&commit.id)) {
            // Older Java servers take only one id in each update.
            self.updates.push(json!({ "action": "remove-snapshots", "snapshot-ids": [commit.id] }));
        }
        // A gap in the log would make time travel answer with the snapshot before the gap.
        let through = metadata.snapshot_log.iter().rposition(|(_, id)| ids.contains(id));
        metadata.snapshot_log.drain(..through.map_or(0, |at| at + 1));
        for files in [&mut metadata.statistics, &mut metadata.partition_statistics] {
            files.retain(|file| snapshot_id(&file["snapshot-id"]).is_none_or(|id| !ids.contains(&id)));
        }
    }

    pub fn rely_on(&mut self, name: &str) {
        self.relied_on.insert(name.to_owned());
    }

    /// What a catalog must check, if the table is to be as `metadata` is.
    pub fn requirements(&self, metadata: &Metadata) -> Vec<Json> {
        let mut requirements = vec![
            json!({ "type": "assert-table-uuid", "uuid": metadata.uuid }),
            json!({ "type": "assert-current-schema-id", "current-schema-id": metadata.schema_id }),
            json!({ "type": "assert-last-assigned-field-id", "last-assigned-field-id": metadata.last_column_id }),
            json!({ "type": "assert-default-spec-id", "default-spec-id": metadata.spec_id }),
            json!({ "type": "assert-default-sort-order-id", "default-sort-order-id": metadata.sort_order_id }),
        ];
        if self.metadata.specs.len() > self.base.specs.len() {
            let last = metadata.last_partition_id;
            requirements
                .push(json!({ "type": "assert-last-assigned-partition-id", "last-assigned-partition-id": last }));
        }
        let at_head = |name: &String| json!({ "type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": metadata.head(name) });
        requirements.extend(self.relied_on.iter().map(at_head));
        requirements
    }

    /// Whether `other` has all that this edit changes.
    pub fn is_visible_in(&self, other: &Metadata) -> bool {
        let (base, wanted) = (&*self.base, &self.metadata);
        let holds = |part: &dyn Fn(&Metadata) -> Json| part(base) == part(wanted) || part(other) == part(wanted);
        let columns = |of: &Metadata| {
            let schema = super::schema::load(of, of.schema_id);
            schema.map_or(Json::Null, |(schema, key)| super::schema::to_json(&schema, &key))
        };
        let commits = |of: &Metadata| of.commits.iter().map(|commit| commit.id).collect::<HashSet<_>>();
        wanted.uuid == other.uuid
            && wanted.format_version <= other.format_version
            && holds(&columns)
            && holds(&|of| json!(of.spec(of.spec_id).ok()))
            && holds(&|of| json!(of.sort_order()))
            && base.properties.keys().chain(wanted.properties.keys()).all(|key| holds(&|of| json!(of.property(key))))
            && self.relied_on.iter().all(|name| holds(&|of| json!(of.head(name))))
            && (&commits(base) - &commits(wanted)).is_disjoint(&commits(other))
    }
}

fn ref_update(name: &str, to: &Ref) -> Json {
    let mut update = to.json();
    update["action"] = "set-snapshot-ref".into();
    update["ref-name"] = name.into();
    update
}

fn next_id(taken: impl Iterator<Item = i32>, least: i32) -> i32 {
    taken.map(|id| id.saturating_add(1)).fold(least, i32::max)
}

/// The id of the spec or order with these fields, and the new one if there was none.
fn find_or_add(known: &mut Vec<Json>, id_key: &str, least_id: i32, fields: Vec<Json>) -> (i32, Option<Json>) {
    let id_of = |item: &Json| json::int(&item[id_key]);
    if let Some(id) = known.iter().find(|item| json::list(&item["fields"]) == fields).and_then(id_of) {
        return (id, None);
    }
    let id = next_id(known.iter().filter_map(id_of), least_id);
    known.push(json!({ id_key: id, "fields": fields }));
    (id, known.last().cloned())
}
