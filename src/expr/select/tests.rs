//! `tests/suite/differential.test.mjs` compares results with DuckDB's, and `tests/spark` types with Spark's.

use super::*;
use crate::error::Code;
use crate::model::Value;

fn schema() -> Schema {
    let fields = "id: long, city: string, fare: decimal(10,2), f: float, ts: timestamp, address: struct<zip: int>, \
                  `my name`: int, interval: int, case: int, over: int";
    Schema::parse(fields).unwrap()
}

fn select(text: &str) -> Select {
    Select::parse(text, &schema()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn refusal(text: &str) -> (Code, String) {
    let error = Select::parse(text, &schema()).err().unwrap_or_else(|| panic!("{text} was accepted"));
    (error.code(), error.to_string())
}

/// The value of an expression over literals, as text.
fn value(text: &str) -> String {
    select(&format!("SELECT {text} FROM t")).outputs[0].expression.to_value(&|_| Value::Null).unwrap().to_string()
}

#[test]
fn functions_have_the_meaning_of_spark() {
    for (text, expected) in [
        ("DATE '2024-01-31' + INTERVAL 1 MONTH", "2024-02-29"),
        ("INTERVAL '1' DAY + DATE '2024-01-31'", "2024-02-01"),
        ("DATE '2024-01-31' - INTERVAL '1 hour 30 minutes'", "2024-01-30T22:30:00Z"),
        ("TIMESTAMP '2024-02-29 10:00:00' + INTERVAL -1 YEAR 0.5 SECONDS", "2023-02-28T10:00:00.500000Z"),
        ("DATE '2024-03-01' - 1", "2024-02-29"),
        ("weekofyear('2021-01-03')", "53"),
        ("dayofweek('2024-03-03')", "1"),
        ("extract(second FROM TIMESTAMP '2024-03-05 10:20:30.25')", "30.250000"),
        ("date_trunc('week', '2024-03-03')", "2024-02-26T00:00:00Z"),
        ("round(1250, -2)", "1300"),
        ("ceil(-1.5)", "-1"),
        ("greatest(1, NULL, 2.5)", "2.5"),
        ("coalesce(NULL, 1, 2.50)", "1.00"),
        ("20.00 / 3", "6.666667"),
        ("1 / 0", "null"),
        ("concat_ws('-', 'a', NULL, 1)", "a-1"),
        ("split_part('a.b.c', '.', -1)", "c"),
        ("lpad('é', 4, 'ab')", "abaé"),
        ("initcap('aB cD')", "Ab Cd"),
        ("'ÉA' ILIKE 'é_'", "true"),
        ("CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END", "b"),
        ("CASE NULL WHEN NULL THEN 1 ELSE 0 END", "0"),
        ("TRY_CAST('x' AS int)", "null"),
        ("substring('abcd' FROM 2 FOR 2)", "bc"),
        ("TRUE::int + 1", "2"),
    ] {
        assert_eq!(value(text), expected, "{text}");
    }
}

#[test]
fn a_keyword_may_name_a_column() {
    let query =
        select("SELECT interval - 1 AS a, case, over, t.city, address.* FROM t WHERE case = interval ORDER BY case");
    let names: Vec<_> = query.outputs.iter().map(|output| output.name.as_str()).collect();
    assert_eq!(names, ["a", "case", "over", "city", "zip"]);
}

#[test]
fn an_alias_and_a_column_of_one_name_are_told_apart_by_the_clause() {
    let query = select("SELECT city, sum(fare) AS fare FROM t GROUP BY city HAVING fare > sum(fare) ORDER BY fare");
    assert_eq!(query.grouping.as_ref().unwrap().aggregates.len(), 1);
    assert!(query.order[0].expression == query.outputs[1].expression);

    let query = select("SELECT lower(city) AS city FROM t GROUP BY city");
    assert_eq!(query.grouping.unwrap().keys[0].as_column(), Some(2));
}

#[test]
fn what_needs_a_full_engine_is_refused_by_name() {
    for (text, feature) in [
        ("SELECT a.id FROM t a JOIN u b ON a.id = b.id", "a join"),
        ("SELECT * FROM trips LEFT JOIN u USING (id)", "a join"),
        ("SELECT * FROM t, u", "a join"),
        ("SELECT * FROM (SELECT * FROM t)", "a subquery"),
        ("SELECT * FROM t WHERE EXISTS (SELECT 1 FROM u)", "a subquery"),
        ("WITH u AS (SELECT 1) SELECT * FROM u", "a subquery"),
        ("SELECT row_number() OVER (ORDER BY id) FROM t", "a window"),
        ("SELECT id FROM t UNION ALL SELECT id FROM t", "UNION"),
        ("SELECT id FROM t EXCEPT SELECT id FROM t", "EXCEPT"),
        ("SELECT city FROM t GROUP BY ROLLUP (city)", "ROLLUP"),
    ] {
        let (code, message) = refusal(text);
        assert!(
            code == Code::Unsupported && message.contains(feature) && message.contains("DuckDB"),
            "{text}: {message}"
        );
    }
}

#[test]
fn mistakes_name_their_cause() {
    for (text, cause) in [
        ("SELECT city, fare FROM t GROUP BY 1", "fare must be in GROUP BY"),
        ("SELECT city FROM t ORDER BY count(*)", "city must be in GROUP BY"),
        ("SELECT city FROM t WHERE sum(fare) > 1", "SUM is an aggregate"),
        ("SELECT sum(count(*)) FROM t", "another aggregate"),
        ("SELECT count(*) FROM t GROUP BY 1", "GROUP BY cannot take an aggregate"),
        ("SELECT sum(city) FROM t", "of type string"),
        ("SELECT id FROM t ORDER BY 2", "no result 2"),
        ("SELECT id FROM t ORDER BY 'id'", "sql.column"),
        ("SELECT DISTINCT city FROM t ORDER BY id", "only what is selected"),
        ("SELECT DISTINCT address FROM t", "DISTINCT cannot take"),
        ("SELECT *, id FROM t", "two results"),
        ("SELECT id FROM trips", "FROM t"),
        ("SELECT id FROM t LIMIT -1", "not negative"),
        ("SELECT id FROM t; SELECT 1", "the end"),
        ("SELECT id FROM t WHERE ts > now()", "new Date()"),
        ("SELECT ts + INTERVAL '1 fortnight' FROM t", "INTERVAL 7 DAYS"),
    ] {
        let (code, message) = refusal(text);
        assert!(code == Code::InvalidArgument && message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn aliases_cannot_multiply_the_work() {
    let doubling: String = (0..40).map(|n| format!(", a{n} + a{n} AS a{}", n + 1)).collect();
    let many: String = (0..5000).map(|n| format!(", id AS a{n}")).collect();
    let members = (0..20_000).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    for text in [
        format!("SELECT f AS a0{doubling} FROM t"),
        format!("SELECT id{many} FROM t"),
        format!("SELECT id IN ({members}) AS a FROM t ORDER BY 1{}", ", 1".repeat(1000)),
    ] {
        assert_eq!(refusal(&text).0, Code::Limit);
    }
}

#[test]
fn an_order_item_has_the_defaults_of_spark() {
    let parsed = |text: &str| {
        let key = OrderKey::parse(text, &schema()).ok()?;
        Some((key.expression.as_column(), key.descending, key.nulls_first))
    };
    assert_eq!(parsed("id"), Some((Some(1), false, true)));
    assert_eq!(parsed("my name DESC"), Some((Some(7), true, false)));
    assert_eq!(parsed("id + 1 desc nulls first"), Some((None, true, true)));
    assert_eq!(parsed("address.zip asc nulls last"), Some((Some(11), false, false)));
    assert_eq!(["1", "address", "id, city", "count(*)", "id nulls"].map(parsed), [None; 5]);
}
