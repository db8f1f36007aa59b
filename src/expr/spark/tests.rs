//! The expected values are those of Spark 4.0; `tests/spark/delta/rules.test.mjs` compares many more with it.

use super::*;

/// The value of an expression over literals, as text; or `zone`, or the code of its refusal.
fn outcome(text: &str) -> String {
    let schema = Schema::parse("n: int").unwrap();
    let value = SparkExpression::parse(text, &schema, SessionZone::Unknown).and_then(|rule| rule.evaluate(&[]));
    match value {
        Ok(Some(value)) => value.to_string(),
        Ok(None) => "zone".to_owned(),
        Err(error) => serde_json::json!(error.code()).as_str().unwrap().to_owned(),
    }
}

#[test]
fn numbers_have_the_types_and_the_rounding_of_spark() {
    for (text, expected) in [
        ("CAST(20 AS DECIMAL(10,2)) / CAST(3 AS INT)", "6.6666666666667"),
        ("CAST(-20 AS DECIMAL(10,2)) / 3", "-6.666667"),
        ("CAST(0.5 AS DECIMAL(38,18)) * CAST(0.000001 AS DECIMAL(38,18))", "0.000001"),
        ("100F * 1.1", "110.00000000000001"),
        ("9 * 1e-3", "0.009000000000000001"),
        ("0.1F <= 0.1", "false"),
        ("2147483647L + 1", "2147483648"),
        ("2147483647 + 1", "UNSUPPORTED"),
        ("-2147483648 - 1", "UNSUPPORTED"),
        ("CAST(COALESCE(1, 2.50) AS STRING)", "1.00"),
        ("-(99999999999999999999.999999999999999999)", "UNSUPPORTED"),
        ("NULL / 0", "null"),
    ] {
        assert_eq!(outcome(text), expected, "{text}");
    }
}

#[test]
fn a_time_has_a_value_only_where_all_zones_agree() {
    for (text, expected) in [
        ("CAST('2024-03-05T23:30:00-05:00' AS DATE)", "2024-03-05"),
        ("MONTH(TIMESTAMP '2024-03-05 12:00:00Z')", "3"),
        ("MONTH(TIMESTAMP '2024-03-01 02:00:00Z')", "zone"),
        ("TIMESTAMP '2024-03-05 12:00:00'", "zone"),
        ("HOUR(TIMESTAMP_NTZ '2024-03-05 12:00:00')", "12"),
        ("DATE_FORMAT(DATE '2024-03-05', 'yyyy-MM-dd')", "2024-03-05"),
    ] {
        assert_eq!(outcome(text), expected, "{text}");
    }
}

#[test]
fn what_spark_cannot_parse_is_refused() {
    for text in ["DOUBLE '1'", "n IN ()", "'it''s'", "CAST(n AS bool)", "NVL(n, 1, 2)", "'a' LIKE '\\\\a'", "1AND 2"] {
        assert_eq!(outcome(text), "UNSUPPORTED", "{text}");
    }
}
