//! Changes to table metadata, as Java's `TableMetadata.Builder` makes them. Each is applied here, for a commit by
//! path, and recorded as the `TableUpdate` that asks a REST catalog for the same.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::serialize;
use crate::error::Result;
use crate::format::Properties;
use crate::format::iceberg::metadata::json;
use crate::format::iceberg::metadata::partition::FIRST_PARTITION_ID;
use crate::format::iceberg::metadata::snapshot::{
    MAIN, Snapshot, SnapshotId, SnapshotLogEntry, SnapshotRef, parse_snapshot_id,
};
use crate::format::iceberg::metadata::table_metadata::{SchemaText, TableMetadata};

/// In an update, the id of the schema, spec or sort order that the same request added last.
const LAST_ADDED: i32 = -1;

/// The metadata that a commit is building.
pub struct MetadataBuilder {
    /// What it started from.
    pub base: Rc<TableMetadata>,
    /// With the changes so far.
    pub metadata: TableMetadata,
    /// The same changes, for a REST catalog.
    pub updates: Vec<Json>,
    /// The refs that must not have moved since `base`.
    relied_on: BTreeSet<String>,
}

impl MetadataBuilder {
    /// Starts with no changes.
    pub fn new(base: &Rc<TableMetadata>) -> MetadataBuilder {
        MetadataBuilder {
            base: base.clone(),
            metadata: (**base).clone(),
            updates: Vec::new(),
            relied_on: BTreeSet::new(),
        }
    }

    /// The updates that build this metadata from nothing, for a table that a catalog has only staged.
    pub fn from_nothing(staged: &Rc<TableMetadata>) -> Result<MetadataBuilder> {
        let spec = json!({ "spec-id": staged.spec_id, "fields": staged.spec(staged.spec_id)? });
        let order = json!({ "order-id": staged.sort_order_id, "fields": staged.sort_order() });
        let schema = json::parse(staged.schema_text(staged.schema_id)?)?;

        let updates = vec![
            json!({ "action": "assign-uuid", "uuid": staged.uuid }),
            json!({ "action": "upgrade-format-version", "format-version": staged.format_version }),
            json!({ "action": "add-schema", "schema": schema, "last-column-id": staged.last_column_id }),
            json!({ "action": "set-current-schema", "schema-id": LAST_ADDED }),
            json!({ "action": "add-spec", "spec": spec }),
            json!({ "action": "set-default-spec", "spec-id": LAST_ADDED }),
            json!({ "action": "add-sort-order", "sort-order": order }),
            json!({ "action": "set-default-sort-order", "sort-order-id": LAST_ADDED }),
            json!({ "action": "set-location", "location": staged.location }),
            json!({ "action": "set-properties", "updates": staged.properties }),
        ];
        Ok(MetadataBuilder { updates, ..MetadataBuilder::new(staged) })
    }

    /// Raises the format version. A table without a UUID takes `uuid`, as version 2 requires one.
    pub fn upgrade_format_version(&mut self, format_version: u32, uuid: String) {
        if self.metadata.uuid.is_empty() {
            self.metadata.uuid = uuid;
        }
        self.metadata.format_version = format_version;
        self.updates.push(json!({ "action": "upgrade-format-version", "format-version": format_version }));
    }

    /// Adds a schema under a new id, and makes it the current one.
    pub fn add_schema(&mut self, mut schema: Json, last_column_id: i32) {
        let id = next_id(self.metadata.schemas.iter().map(|known| known.id), 0);
        schema["schema-id"] = id.into();
        self.metadata.schemas.push(SchemaText { id, text: schema.to_string().into() });
        self.metadata.schema_id = id;
        self.metadata.last_column_id = last_column_id;

        self.updates.push(json!({ "action": "add-schema", "schema": schema, "last-column-id": last_column_id }));
        self.updates.push(json!({ "action": "set-current-schema", "schema-id": LAST_ADDED }));
    }

    /// Goes back to a schema that the table has.
    pub fn set_current_schema(&mut self, id: i32) {
        if self.metadata.schema_id != id {
            self.metadata.schema_id = id;
            self.updates.push(json!({ "action": "set-current-schema", "schema-id": id }));
        }
    }

    /// Makes the spec with these fields the default, and adds it if the table has none like it.
    pub fn set_spec(&mut self, fields: Vec<Json>) {
        let metadata = &mut self.metadata;
        let last = fields.iter().filter_map(|field| json::int(&field["field-id"])).max();
        metadata.last_partition_id = metadata.last_partition_id.max(last.unwrap_or(FIRST_PARTITION_ID - 1));

        let known = find_id(&metadata.specs, "spec-id", &fields);
        metadata.spec_id = known.unwrap_or_else(|| unused_id(&metadata.specs, "spec-id", 0));
        if known.is_none() {
            let spec = json!({ "spec-id": metadata.spec_id, "fields": fields });
            self.updates.push(json!({ "action": "add-spec", "spec": spec }));
            metadata.specs.push(spec);
        }
        self.updates.push(json!({ "action": "set-default-spec", "spec-id": known.unwrap_or(LAST_ADDED) }));
    }

    /// The same for a sort order.
    pub fn set_sort_order(&mut self, fields: Vec<Json>) {
        let metadata = &mut self.metadata;
        let known = find_id(&metadata.sort_orders, "order-id", &fields);
        metadata.sort_order_id = match known {
            Some(id) => id,
            // The id 0 is reserved for no order ("Sorting").
            None if fields.is_empty() => 0,
            None => unused_id(&metadata.sort_orders, "order-id", 1),
        };

        if known.is_none() {
            let order = json!({ "order-id": metadata.sort_order_id, "fields": fields });
            self.updates.push(json!({ "action": "add-sort-order", "sort-order": order }));
            metadata.sort_orders.push(order);
        }
        self.updates.push(json!({ "action": "set-default-sort-order", "sort-order-id": known.unwrap_or(LAST_ADDED) }));
    }

    /// Adds or replaces table properties.
    pub fn set_properties(&mut self, set: Properties) {
        if !set.is_empty() {
            self.updates.push(json!({ "action": "set-properties", "updates": set }));
            self.metadata.properties.extend(set);
        }
    }

    /// Removes table properties.
    pub fn remove_properties(&mut self, keys: Vec<String>) {
        if !keys.is_empty() {
            self.metadata.properties.retain(|key, _| !keys.contains(key));
            self.updates.push(json!({ "action": "remove-properties", "removals": keys }));
        }
    }

    /// Adds a snapshot as the head of a branch.
    pub fn add_snapshot(&mut self, branch: &str, json: &Json) -> Result<()> {
        let snapshot = Snapshot::parse(&json.to_string())?;
        let metadata = &mut self.metadata;
        metadata.last_sequence_number = snapshot.sequence_number;
        metadata.next_row_id = metadata.next_row_id.saturating_add(json["added-rows"].as_i64().unwrap_or(0));
        metadata.snapshots.push(snapshot.clone());
        self.updates.push(json!({ "action": "add-snapshot", "snapshot": json }));

        // A vacuum's fence moves `main`, and must stop writes to every branch.
        self.rely_on(MAIN);
        self.set_ref(branch, snapshot.id, true, snapshot.timestamp_ms);
        Ok(())
    }

    /// Creates or moves a branch or a tag. One that exists keeps its retention settings.
    pub fn set_ref(&mut self, name: &str, snapshot_id: SnapshotId, is_branch: bool, at_ms: i64) {
        self.rely_on(name);
        let moved = self.metadata.refs.entry(name.to_owned()).or_insert(SnapshotRef::new(snapshot_id, is_branch));
        moved.snapshot_id = snapshot_id;
        self.updates.push(ref_update(name, moved));

        if name == MAIN {
            let log = &mut self.metadata.snapshot_log;
            let timestamp_ms = log.last().map_or(at_ms, |last| at_ms.max(last.timestamp_ms));
            log.push(SnapshotLogEntry { timestamp_ms, snapshot_id });
        }
    }

    /// Has a catalog check that a snapshot has not expired meanwhile. No requirement says so, but moving
    /// a branch to it would fail. The caller must go on to move the branch again.
    pub fn require_snapshot(&mut self, branch: &str, snapshot_id: SnapshotId) {
        let head = self.metadata.refs.get(branch).cloned().unwrap_or(SnapshotRef::new(snapshot_id, true));
        self.updates.push(ref_update(branch, &SnapshotRef { snapshot_id, ..head }));
    }

    /// Drops a branch or a tag.
    pub fn remove_ref(&mut self, name: &str) {
        self.rely_on(name);
        self.metadata.refs.remove(name);
        self.updates.push(json!({ "action": "remove-snapshot-ref", "ref-name": name }));
    }

    /// Expires snapshots, with their statistics and the snapshot log up to the last of them.
    pub fn remove_snapshots(&mut self, ids: &HashSet<SnapshotId>) {
        self.relied_on.extend(self.base.refs.keys().cloned());
        let metadata = &mut self.metadata;
        for snapshot in metadata.snapshots.extract_if(.., |snapshot| ids.contains(&snapshot.id)) {
            // Older Java servers take only one id in each update.
            self.updates.push(json!({ "action": "remove-snapshots", "snapshot-ids": [snapshot.id] }));
        }

        // A gap in the log would make time travel answer with the snapshot before the gap.
        if let Some(last) = metadata.snapshot_log.iter().rposition(|entry| ids.contains(&entry.snapshot_id)) {
            metadata.snapshot_log.drain(..=last);
        }
        for files in [&mut metadata.statistics, &mut metadata.partition_statistics] {
            files.retain(|file| parse_snapshot_id(&file["snapshot-id"]).is_none_or(|id| !ids.contains(&id)));
        }
    }

    /// Has a catalog refuse the commit if this ref has moved.
    pub fn rely_on(&mut self, name: &str) {
        self.relied_on.insert(name.to_owned());
    }

    /// The `TableRequirement`s under which a catalog may apply the updates, for a table that is as `metadata` is.
    pub fn requirements(&self, metadata: &TableMetadata) -> Vec<Json> {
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
        for name in &self.relied_on {
            let head = metadata.head(name);
            requirements.push(json!({ "type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": head }));
        }
        requirements
    }

    /// Whether `other` has all of these changes. That is how a commit without a snapshot is found to have landed.
    pub fn is_visible_in(&self, other: &TableMetadata) -> bool {
        let base = &*self.base;
        let wanted = &self.metadata;
        // A part holds if we did not change it, or if `other` has it as we wanted it.
        let holds = |part: &dyn Fn(&TableMetadata) -> Json| part(base) == part(wanted) || part(other) == part(wanted);
        let snapshot_ids = |of: &TableMetadata| of.snapshots.iter().map(|snapshot| snapshot.id).collect::<HashSet<_>>();

        wanted.uuid == other.uuid
            && wanted.format_version <= other.format_version
            && holds(&|of| serialize::normalized_schema(of, of.schema_id).unwrap_or_default())
            && holds(&|of| json!(of.spec(of.spec_id).ok()))
            && holds(&|of| json!(of.sort_order()))
            && base.properties.keys().chain(wanted.properties.keys()).all(|key| holds(&|of| json!(of.property(key))))
            && self.relied_on.iter().all(|name| holds(&|of| json!(of.head(name))))
            && (&snapshot_ids(base) - &snapshot_ids(wanted)).is_disjoint(&snapshot_ids(other))
    }
}

fn ref_update(name: &str, to: &SnapshotRef) -> Json {
    let mut update = to.json();
    update["action"] = "set-snapshot-ref".into();
    update["ref-name"] = name.into();
    update
}

/// An id above those that are taken, and no less than `least`.
fn next_id(taken: impl Iterator<Item = i32>, least: i32) -> i32 {
    taken.map(|id| id.saturating_add(1)).fold(least, i32::max)
}

/// The id of the spec or the sort order with these fields.
fn find_id(known: &[Json], id_key: &str, fields: &[Json]) -> Option<i32> {
    let found = known.iter().find(|item| json::list(&item["fields"]) == fields)?;
    json::int(&found[id_key])
}

/// The id for a new spec or sort order.
fn unused_id(known: &[Json], id_key: &str, least: i32) -> i32 {
    next_id(known.iter().filter_map(|item| json::int(&item[id_key])), least)
}
