//! The ids of the Avro fields of manifests and manifest lists, each under its name in the specification ("Manifest
//! Entry Fields", "Data File Fields" and "Manifest Lists").

// `manifest_entry` and `data_file`.
pub const STATUS: i32 = 0;
pub const SNAPSHOT_ID: i32 = 1;
pub const DATA_FILE: i32 = 2;
pub const SEQUENCE_NUMBER: i32 = 3;
pub const FILE_SEQUENCE_NUMBER: i32 = 4;
pub const FILE_PATH: i32 = 100;
pub const FILE_FORMAT: i32 = 101;
pub const PARTITION: i32 = 102;
pub const RECORD_COUNT: i32 = 103;
pub const FILE_SIZE_IN_BYTES: i32 = 104;
pub const COLUMN_SIZES: i32 = 108;
pub const VALUE_COUNTS: i32 = 109;
pub const NULL_VALUE_COUNTS: i32 = 110;
pub const LOWER_BOUNDS: i32 = 125;
pub const UPPER_BOUNDS: i32 = 128;
pub const KEY_METADATA: i32 = 131;
pub const SPLIT_OFFSETS: i32 = 132;
pub const CONTENT: i32 = 134;
pub const EQUALITY_IDS: i32 = 135;
pub const NAN_VALUE_COUNTS: i32 = 137;
pub const SORT_ORDER_ID: i32 = 140;
pub const FIRST_ROW_ID: i32 = 142;
pub const REFERENCED_DATA_FILE: i32 = 143;
pub const CONTENT_OFFSET: i32 = 144;
pub const CONTENT_SIZE_IN_BYTES: i32 = 145;

/// The names and ids of the fields of `manifest_entry` and `data_file`.
pub const ENTRY_FIELDS: [(&str, i32); 25] = [
    ("status", STATUS),
    ("snapshot_id", SNAPSHOT_ID),
    ("data_file", DATA_FILE),
    ("sequence_number", SEQUENCE_NUMBER),
    ("file_sequence_number", FILE_SEQUENCE_NUMBER),
    ("file_path", FILE_PATH),
    ("file_format", FILE_FORMAT),
    ("partition", PARTITION),
    ("record_count", RECORD_COUNT),
    ("file_size_in_bytes", FILE_SIZE_IN_BYTES),
    ("column_sizes", COLUMN_SIZES),
    ("value_counts", VALUE_COUNTS),
    ("null_value_counts", NULL_VALUE_COUNTS),
    ("lower_bounds", LOWER_BOUNDS),
    ("upper_bounds", UPPER_BOUNDS),
    ("key_metadata", KEY_METADATA),
    ("split_offsets", SPLIT_OFFSETS),
    ("content", CONTENT),
    ("equality_ids", EQUALITY_IDS),
    ("nan_value_counts", NAN_VALUE_COUNTS),
    ("sort_order_id", SORT_ORDER_ID),
    ("first_row_id", FIRST_ROW_ID),
    ("referenced_data_file", REFERENCED_DATA_FILE),
    ("content_offset", CONTENT_OFFSET),
    ("content_size_in_bytes", CONTENT_SIZE_IN_BYTES),
];

// `manifest_file` and `field_summary`.
pub const MANIFEST_PATH: i32 = 500;
pub const MANIFEST_LENGTH: i32 = 501;
pub const PARTITION_SPEC_ID: i32 = 502;
pub const ADDED_SNAPSHOT_ID: i32 = 503;
pub const ADDED_FILES_COUNT: i32 = 504;
pub const EXISTING_FILES_COUNT: i32 = 505;
pub const DELETED_FILES_COUNT: i32 = 506;
pub const PARTITIONS: i32 = 507;
pub const CONTAINS_NULL: i32 = 509;
pub const LOWER_BOUND: i32 = 510;
pub const UPPER_BOUND: i32 = 511;
pub const ADDED_ROWS_COUNT: i32 = 512;
pub const EXISTING_ROWS_COUNT: i32 = 513;
pub const DELETED_ROWS_COUNT: i32 = 514;
pub const MANIFEST_SEQUENCE_NUMBER: i32 = 515;
pub const MIN_SEQUENCE_NUMBER: i32 = 516;
pub const MANIFEST_CONTENT: i32 = 517;
pub const CONTAINS_NAN: i32 = 518;
pub const MANIFEST_KEY_METADATA: i32 = 519;
pub const MANIFEST_FIRST_ROW_ID: i32 = 520;

/// The names and ids of the fields of `manifest_file` and `field_summary`.
/// Older Java writers name three of the counts differently.
pub const LIST_FIELDS: [(&str, i32); 23] = [
    ("manifest_path", MANIFEST_PATH),
    ("manifest_length", MANIFEST_LENGTH),
    ("partition_spec_id", PARTITION_SPEC_ID),
    ("added_snapshot_id", ADDED_SNAPSHOT_ID),
    ("added_files_count", ADDED_FILES_COUNT),
    ("added_data_files_count", ADDED_FILES_COUNT),
    ("existing_files_count", EXISTING_FILES_COUNT),
    ("existing_data_files_count", EXISTING_FILES_COUNT),
    ("deleted_files_count", DELETED_FILES_COUNT),
    ("deleted_data_files_count", DELETED_FILES_COUNT),
    ("partitions", PARTITIONS),
    ("contains_null", CONTAINS_NULL),
    ("lower_bound", LOWER_BOUND),
    ("upper_bound", UPPER_BOUND),
    ("added_rows_count", ADDED_ROWS_COUNT),
    ("existing_rows_count", EXISTING_ROWS_COUNT),
    ("deleted_rows_count", DELETED_ROWS_COUNT),
    ("sequence_number", MANIFEST_SEQUENCE_NUMBER),
    ("min_sequence_number", MIN_SEQUENCE_NUMBER),
    ("content", MANIFEST_CONTENT),
    ("contains_nan", CONTAINS_NAN),
    ("key_metadata", MANIFEST_KEY_METADATA),
    ("first_row_id", MANIFEST_FIRST_ROW_ID),
];
