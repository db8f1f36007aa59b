use super::*;
use crate::error::Code;
use crate::model::arrow::batch_from_rows;
use crate::model::{Bounds, PartitionField};

fn schema() -> Schema {
    Schema::parse("i: long, f: float, s: string, d: decimal(9,2), t: timestamp").unwrap()
}

fn rows(cells: &[[&str; 5]]) -> Vec<Vec<Value>> {
    let schema = schema();
    let cell = |text: &str, ty| if text == "-" { Value::Null } else { Value::parse(text, ty).unwrap() };
    cells.iter().map(|row| row.iter().zip(&schema.fields).map(|(text, f)| cell(text, &f.ty)).collect()).collect()
}

const CELLS: [[&str; 5]; 5] = [
    ["1", "0.1", "apple", "1.50", "1969-12-31T23:00:00"],
    ["2", "NaN", "it's", "-0.01", "2024-03-05T10:00:00"],
    ["-", "-", "-", "-", "-"],
    ["9007199254740993", "-0.0", "100%", "0.00", "2024-03-05T00:00:00"],
    ["-7", "3", "é😀", "99.99", "1970-01-01T00:00:00"],
];

fn matching(filter: &str) -> Vec<usize> {
    let batch = batch_from_rows(&schema(), &rows(&CELLS)).unwrap();
    Predicate::parse(filter, &schema()).unwrap().matches(&batch, &schema()).unwrap().set_indices().collect()
}

const CASES: [(&str, &[usize]); 31] = [
    ("i = 9007199254740993", &[3]),
    ("i = 9007199254740992", &[]),
    ("i > 1.5", &[1, 3]),
    ("2 >= I", &[0, 1, 4]),
    ("NOT (i = 1)", &[1, 3, 4]),
    ("i NOT IN (1, NULL)", &[]),
    ("i IN (1, NULL, '2')", &[0, 1]),
    ("i NOT IN ()", &[0, 1, 2, 3, 4]),
    ("i = 1 OR i = -7 OR s IS NULL", &[0, 2, 4]),
    ("i % 2 = -1", &[4]),
    ("i / 2 = 0.5", &[0]),
    ("i <=> NULL", &[2]),
    ("i IS DISTINCT FROM 1", &[1, 2, 3, 4]),
    ("f = 0.1", &[0]),
    ("f > 1e30", &[1]),
    ("f = 'NaN'", &[1]),
    ("f = 0", &[3]),
    ("f != 3", &[0, 1, 3]),
    ("s = 'it''s'", &[1]),
    ("s LIKE '%\\%'", &[3]),
    ("s LIKE '__'", &[4]),
    ("s NOT LIKE 'a%'", &[1, 3, 4]),
    ("d * 2 BETWEEN -0.02 AND 3", &[0, 1, 3]),
    ("t < DATE '1970-01-01'", &[0]),
    ("t = TIMESTAMP '2024-03-05 12:00:00+02:00'", &[1]),
    ("CAST(t AS date) = '2024-03-05' AND hour(t) = 0", &[3]),
    ("coalesce(f, 1) = 1", &[2]),
    ("year(t) IN (1969, 2024)", &[0, 1, 3]),
    ("date_trunc('month', t + INTERVAL 1 HOUR) <= '1970-01-01'", &[0, 4]),
    ("to_date(t) != '2024-03-05'", &[0, 4]),
    ("date_add(t, NULL) IS NULL", &[0, 1, 2, 3, 4]),
];

#[test]
fn rows_match_under_three_valued_logic() {
    for (filter, expected) in CASES {
        assert_eq!(matching(filter), expected, "{filter}");
    }
}

#[test]
fn only_a_bare_number_is_rounded_to_a_float_column() {
    assert_eq!(matching("f = CAST(0.1 AS double)"), [0; 0]);
    assert_eq!(matching("f = CAST(0.1 AS float)"), [0]);
}

#[test]
fn results_that_mix_float_with_another_number_are_doubles() {
    assert_eq!(matching("coalesce(CAST(d AS double), f) = 99.99"), [4]);
    assert_eq!(matching("CASE WHEN i < 0 THEN d ELSE f END = 99.99"), [4]);
    assert_eq!(matching("coalesce(f, NULL, 1) = 0.1"), [0]);
}

#[test]
fn tiny_doubles_round_to_zero() {
    assert_eq!(matching("i = 1 AND round(DOUBLE '1e-300', 2) = 0"), [0]);
    assert_eq!(matching("i = 1 AND CAST(DOUBLE '-1e-300' AS int) = 0"), [0]);
}

#[test]
fn an_earlier_operand_guards_a_later_one() {
    assert_eq!(matching("i < 3 AND CAST(i AS int) > 1"), [1]);
    assert_eq!(matching("i > 3 OR CAST(i AS int) > 1"), [1, 3]);
    assert_eq!(matching("coalesce(i, CAST(s AS int)) = 2"), [1]);
    assert_eq!(matching("i = 9007199254740993 OR CAST(i AS int) > 1"), [1, 3]);
    let batch = batch_from_rows(&schema(), &rows(&CELLS)).unwrap();
    let unguarded = Predicate::parse("i > 0 AND CAST(i AS int) > 1", &schema()).unwrap();
    assert_eq!(unguarded.matches(&batch, &schema()).unwrap_err().code(), Code::InvalidArgument);
}

#[test]
fn values_of_several_kinds_are_never_sorted_together() {
    let value =
        |n: u32| if n.is_multiple_of(3) { format!("'{}'", n * 7919 % 101) } else { (n * 7919 % 101).to_string() };
    let list = (0..30).map(value).collect::<Vec<_>>().join(",");
    assert_eq!(matching(&format!("(coalesce(NULL) IN ({list})) IS NULL")), [0, 1, 2, 3, 4]);
}

#[test]
fn no_verdict_contradicts_the_rows() {
    let schema = schema();
    let rows = rows(&CELLS);
    let mut decided = 0;
    for (filter, _) in CASES {
        for filter in [filter.to_owned(), format!("NOT ({filter})")] {
            let predicate = Predicate::parse(&filter, &schema).unwrap();
            let matches = matching(&filter);
            for subset in 1..32u32 {
                let chosen: Vec<usize> = (0..5).filter(|row| subset >> row & 1 == 1).collect();
                let bounds_of = |column: usize| {
                    let mut bounds = Bounds::exactly(&rows[chosen[0]][column]);
                    chosen.iter().for_each(|row| bounds.widen(&Bounds::exactly(&rows[*row][column])));
                    (schema.fields[column].id, bounds)
                };
                let count = chosen.iter().filter(|row| matches.contains(row)).count();
                match predicate.judge(&(0..5).map(bounds_of).collect(), &[], &[]) {
                    Verdict::None => assert_eq!(count, 0, "{filter} on {chosen:?}"),
                    Verdict::All => assert_eq!(count, chosen.len(), "{filter} on {chosen:?}"),
                    Verdict::Maybe => continue,
                }
                decided += 1;
            }
        }
    }
    assert!(decided > 400, "{decided}");
}

#[test]
fn filters_pass_through_partition_transforms() {
    let verdict = |filter: &str, field: &str, result: Value| {
        let field: PartitionField = parse_partition_field(field, &schema()).unwrap();
        Predicate::parse(filter, &schema()).unwrap().judge(&Vec::new(), &[field], &[Bounds::exactly(&result)])
    };
    let day = Value::Date(19787);
    assert_eq!(verdict("t >= '2024-03-05' AND t < '2024-03-06'", "day(t)", day.clone()), Verdict::All);
    assert_eq!(verdict("t != '2024-03-05'", "day(t)", day.clone()), Verdict::Maybe);
    assert_eq!(verdict("to_date(t) = '2024-03-05' AND year(t) = 2024", "day(t)", day.clone()), Verdict::All);
    assert_eq!(verdict("t - INTERVAL 1 DAY >= '2024-03-05'", "day(t)", day.clone()), Verdict::None);
    assert_eq!(verdict("t >= '2024-03-06'", "day(t)", day), Verdict::None);
    assert_eq!(verdict("i = 34", "bucket(16, i)", Value::Int(3)), Verdict::Maybe);
    assert_eq!(verdict("i = 34", "bucket(16, i)", Value::Int(4)), Verdict::None);
    assert_eq!(verdict("s = 'abz'", "truncate(2, s)", Value::Str("ab".into())), Verdict::Maybe);
    assert_eq!(verdict("s LIKE 'ac%'", "truncate(2, s)", Value::Str("ab".into())), Verdict::None);
}

#[test]
fn errors_name_the_cause_and_the_place() {
    let message = |filter: &str| Predicate::parse(filter, &schema()).err().unwrap().to_string();
    assert_eq!(message("i = 1 AND x = 2"), "there is no column \"x\"; there are i, f, s, d, t (at position 11)");
    assert_eq!(message("s = 1"), "cannot compare a value of type string with one of type long (at position 5)");
    assert_eq!(message("i = "), "expected a column or a value but found the end (at position 5)");
    assert!(message("t > '2024-02-30'").contains("'2024-02-30'"));
}

#[test]
fn depth_is_limited_and_breadth_is_not() {
    let code = |filter: String| Predicate::parse(&filter, &schema()).err().map(|error| error.code());
    for opener in ["(", "NOT ", "- ", "i + ", "abs("] {
        assert_eq!(code(opener.repeat(100_000) + "i"), Some(Code::Limit), "{opener}");
    }
    assert_eq!(code("(".repeat(40) + "true" + &" <=> (i = 1))".repeat(40)), Some(Code::Limit));
    let wide: Vec<String> = (2..10_002).map(|n| format!("i = {n}")).collect();
    assert_eq!(matching(&wide.join(" OR ")), [1]);
}

fn refusal(filter: &str, schema: &Schema) -> Option<Code> {
    Predicate::parse(filter, schema).err().map(|error| error.code())
}

#[test]
fn literals_cannot_multiply_the_work() {
    assert_eq!(refusal(&format!("s = 'a'{}", " || 'a'".repeat(100)), &schema()), Some(Code::Limit));
    assert_eq!(refusal(&format!("s LIKE '%{}'", "a".repeat(1000)), &schema()), Some(Code::Limit));
    assert_eq!(refusal(&format!("s LIKE '%{}'", "a".repeat(999)), &schema()), None);
}

#[test]
fn terms_are_counted_before_they_pile_up() {
    let members = (0..900).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let repeated = |times: usize| format!("(i IN ({members})) IN (NULL{})", ",NULL".repeat(times));
    // The fault at the end is reached only if all before it has been built.
    assert_eq!(refusal(&format!("{} AND )", [&repeated(900)[..]; 3].join(" AND ")), &schema()), Some(Code::Limit));
    assert_eq!(refusal(&repeated(2000), &schema()), Some(Code::Limit));

    let wide = (0..5000).map(|n| format!("f{n}: int")).collect::<Vec<_>>().join(",");
    let schema = Schema::parse(&format!("p: struct<{wide}>")).unwrap();
    assert_eq!(refusal("p IS NULL", &schema), None);
    assert_eq!(refusal(&["p IS NULL"; 100].join(" OR "), &schema), Some(Code::Limit));
}

#[test]
fn trunc_takes_a_month_or_more() {
    let schema = Schema::parse("day: date").unwrap();
    let refusal_of = |unit| refusal(&format!("trunc(day, '{unit}') = day"), &schema);
    assert_eq!(["year", "quarter", "mm"].map(refusal_of), [None; 3]);
    assert!(["day", "hour"].map(refusal_of).iter().all(Option::is_some));
}

#[test]
fn a_long_filter_pauses_between_its_parts() {
    let schema = schema();
    let batch = batch_from_rows(&schema, &rows(&CELLS)).unwrap();
    let parts: Vec<String> = (2..2000).map(|n| format!("(i = {n} AND s <> 'a')")).collect();
    let predicate = Predicate::parse(&format!("NOT ({})", parts.join(" OR ")), &schema).unwrap();
    let sandbox = crate::io::testing::Sandbox::new();
    let run = || futures::executor::block_on(predicate.matches_with_pauses(&sandbox.io(), &batch, &schema));
    assert_eq!(run().unwrap().set_indices().collect::<Vec<_>>(), [0, 3, 4]);

    // Only a pause notices an abort.
    sandbox.abort();
    assert_eq!(run().unwrap_err().code(), Code::Aborted);
}
