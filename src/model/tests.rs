use super::partition::bucket_hash;
use super::*;

fn parse(text: &str, ty: &str) -> Value {
    Value::parse(text, &Type::parse(ty).unwrap()).unwrap()
}

#[test]
fn buckets_hash_as_the_specification_lists() {
    let cases = [
        ("34", "int", 2017239379),
        ("34", "long", 2017239379),
        ("14.20", "decimal(9,2)", -500754589),
        ("2017-11-16", "date", -653330422),
        ("22:31:08", "time", -662762989),
        ("2017-11-16T14:31:08-08:00", "timestamp", -2047944441),
        ("2017-11-16T22:31:08.000001001", "timestamp_ns", -1207196810),
        ("iceberg", "string", 1210000089),
        ("f79c3e09-677c-4bbd-a479-3f349cb785e7", "uuid", 1488055340),
    ];
    for (text, ty, hash) in cases {
        assert_eq!(bucket_hash(&parse(text, ty)).unwrap() as i32, hash, "{text}");
    }
}

#[test]
fn negative_values_floor() {
    let last_hour = parse("1969-12-31T23:00:00", "timestamp");
    assert_eq!(Transform::Day.apply(&last_hour).unwrap(), Value::Date(-1));
    for transform in [Transform::Year, Transform::Month, Transform::Hour] {
        assert_eq!(transform.apply(&last_hour).unwrap(), Value::Int(-1));
    }
    assert_eq!(Transform::Truncate(10).apply(&Value::Int(-1)).unwrap(), Value::Int(-10));
}

#[test]
fn a_period_written_one_too_high_still_bounds_its_rows() {
    let bounds = Transform::Day.source_bounds(&Bounds::exactly(&Value::Date(0)));
    assert!(bounds.min.unwrap().order(&parse("1969-12-31T01:00:00", "timestamp")).is_lt());
}

#[test]
fn the_calendar_round_trips() {
    for days in (-800_000..3_000_000).step_by(61).chain([i32::MIN, i32::MAX]) {
        assert_eq!(time::parse_date(&time::format_date(days.into())), Some(days));
    }
    assert_eq!(time::parse_date("2000-02-29"), Some(11016));
    assert_eq!(time::parse_date("1900-02-29"), None);
}

#[test]
fn casts_lose_nothing() {
    let fits = |value: Value, ty: &str| value.cast(&Type::parse(ty).unwrap()).ok();
    assert_eq!(fits(Value::Float(0.1), "decimal(3,2)"), Some(Value::Decimal(10, 2)));
    assert_eq!(fits(Value::Str("1.005".into()), "decimal(9,2)"), None);
    assert_eq!(fits(Value::Float(1.5), "int"), None);
    assert_eq!(fits(Value::Int(128), "byte"), None);
    assert_eq!(fits(Value::Int(-128), "byte"), Some(Value::Int(-128)));
    assert_eq!(fits(Value::Float(2f64.powi(53)), "long"), None);
    assert_eq!(fits(Value::Int((1 << 53) + 1), "double"), None);
    assert_eq!(fits(Value::Float(1e300), "float"), None);
    assert_eq!(fits(Value::Timestamp(1), "timestamp"), None);
    assert_eq!(fits(Value::Timestamp(1000), "date"), None);
}

#[test]
fn nested_values_pass_through_arrow() {
    let text = "struct<a:list<decimal(5,1)>,`b c`:map<string,timestamp not null>>";
    let ty = Type::parse(text).unwrap();
    assert_eq!(ty.to_string(), text);
    let row = Value::record(vec![
        ("a", Value::List(vec![Value::Decimal(-15, 1), Value::Null])),
        ("b c", Value::Map(vec![(Value::Str("k".into()), Value::from_micros(-1))])),
    ]);
    let values = [Value::Null, row];
    let array = arrow::array_of(&ty, &values).unwrap();
    assert_eq!(arrow::values_of(&array).unwrap(), values);
    assert_eq!(arrow::values_of(&array.slice(1, 1)).unwrap(), values[1..]);
}

#[test]
fn inverted_and_nan_bounds_are_ignored() {
    let bounds = |min: f64, max: f64| Bounds::new(Some(Value::Float(min)), Some(Value::Float(max)), None, None, None);
    assert_eq!(bounds(2.0, 1.0), Bounds::UNKNOWN);
    assert_eq!(bounds(1.0, f64::NAN), Bounds::UNKNOWN);
}

#[test]
fn fixed_widths_are_limited_over_a_whole_row() {
    let code = |fields: Vec<Field>| Schema::new(fields, Matching::ByName).check_limits().err().map(|e| e.code());
    let fixed = |width| Field::new("f", Type::list(Type::Fixed(width), true), true);
    assert_eq!(code(vec![fixed(1 << 20)]), None);
    assert_eq!(code(vec![fixed(i32::MAX as u32)]), Some(crate::error::Code::Limit));
    assert_eq!(code(vec![fixed(1 << 20); 4096]), Some(crate::error::Code::Limit));
}

#[test]
fn names_are_compared_in_any_case() {
    let names =
        ["", "id", "ID", "ids", "ie", "größe", "GRÖßE", "grüße", "οδος", "ΟΔΟΣ", "k", "\u{212a}", "İ", "i\u{307}"];
    for (a, b) in names.iter().flat_map(|a| names.map(|b| (a, b))) {
        assert_eq!(same_but_for_case(a, b), a.to_lowercase() == b.to_lowercase(), "{a} {b}");
    }
}

#[test]
fn an_array_holds_no_more_than_its_values() {
    for (ty, value, bytes) in [(Type::Binary, Value::Bytes(vec![7; 1000]), 1004), (Type::Long, Value::Int(7), 8)] {
        let array = arrow::array_of(&ty, &vec![value; 1025]).unwrap();
        assert!(array.get_buffer_memory_size() <= 1025 * bytes + 256, "{ty}");
    }
}
