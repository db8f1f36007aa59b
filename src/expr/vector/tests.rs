//! The kernels must give just what `scalar` gives, or fail where it fails.

use super::*;
use crate::expr::{Expression, Select, parse};
use crate::model::arrow::{batch_from_rows, values_of};

const SCHEMA: &str = "b: byte, i: int, l: long, f: float, x: double, d: decimal(9,2), z: decimal(5,0), \
                      w: decimal(38,3), s: string, u: string, day: date, t: timestamp, n: timestamp_ns, k: boolean";

/// For each column, its ordinary values and then those at the edge of its type.
const CELLS: [(&[&str], &[&str]); 14] = [
    (&["0", "1", "-3", "11"], &["127", "-128"]),
    (&["0", "2", "-7", "100"], &["2147483647", "-2147483648"]),
    (&["0", "3", "-1", "5000000000"], &["9223372036854775807", "-9223372036854775808", "9007199254740993"]),
    (&["0.1", "-0.0", "2", "NaN"], &["3e38", "-inf"]),
    (&["0.1", "0", "-2.5", "NaN", "100"], &["1e308", "inf", "9007199254740992"]),
    (&["0", "0.1", "-2.5", "100"], &["9999999.99"]),
    (&["0", "2", "-7"], &["99999"]),
    (&["0", "0.1", "-2.505"], &["9007199254740.993", "99999999999999999999999999999999999.999"]),
    (&["", "a", "Ab@[`{z", "abab", "a long text, with a tail", "a long text, with a tale", "12"], &["É😀ß", "a\0"]),
    (&["a", "ab", "", "ABAB"], &["é"]),
    (&["1969-12-31", "2024-02-29", "2024-03-05"], &["0001-01-01", "9999-12-31"]),
    (&["1969-12-31T23:59:59.5", "2024-03-05T00:00:00", "2024-03-05T10:20:30"], &["9999-12-31T23:59:59"]),
    (&["2024-03-05T00:00:00", "2024-03-05T10:20:30.000000001"], &["1677-09-21T00:12:43.145224192"]),
    (&["true", "false"], &["true"]),
];

/// `N` stands for a number, `S` for a string, `M` for a moment and `C` for a condition. The first list has the leaves.
const GRAMMAR: [(char, &str, &str); 4] = [
    (
        'N',
        "b;i;l;f;x;d;z;w;0;2;-1;0.10;2.5;1e2;null",
        "(N + N);(N - N);(N * N);(N / N);(N % N);(- N);abs(N);round(N, 1);floor(N);coalesce(N, N);if(C, N, N);\
         case when C then N when C then N end;cast(N as int);cast(N as double);cast(N as float);cast(N as long);\
         cast(N as decimal(12,3));try_cast(N as byte);try_cast(S as int);length(S);octet_length(S);year(M);hour(M);second(M);datediff(M, M);greatest(N, N)",
    ),
    (
        'S',
        "s;u;'a';'abab';''",
        "lower(S);upper(S);(S || S);substr(S, 2, 9);coalesce(S, S);if(C, S, S);date_format(M, 'yyyy mm');cast(d as string)",
    ),
    (
        'M',
        "day;t;n;date '2024-03-05';timestamp '2024-03-05 10:20:30'",
        "cast(M as date);cast(M as timestamp);date_trunc('hour', M);trunc(M, 'week');coalesce(M, M);(M + interval 1 day)",
    ),
    (
        'C',
        "k;true;(s is null);(l in (3, -1, 0.5));(x in (0, 'nan', -2.5));(d in (0.1, 0.001));(s in ('a', 'abab'))",
        "(N < N);(N = N);(N >= N);(N != N);(S = S);(S != S);(S <= S);(M < M);(M = M);(C and C);(C or C);(not C);(C = C);\
         (N is null);isnan(N);(S like 'a%');(S like '%a_');(S like '%tail');(S like '%ab%ab%');(S like 'ab%b');\
         (S like '%th a%');(S like 'a');(S = 'a long text, with a tail');(S != 'a');(S ilike '%B@%');(N in (0, 2));(day in ('2024-03-05', '2024-02-29 01:00'))",
    ),
];

struct Random(u64);

impl Random {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % count
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn expression(&mut self, kind: char, depth: usize) -> String {
        let Some((_, leaves, nodes)) = GRAMMAR.iter().find(|(known, ..)| *known == kind) else { return kind.into() };
        if depth == 0 {
            return self.pick(&leaves.split(';').collect::<Vec<_>>()).to_owned();
        }
        let node = self.pick(&nodes.split(';').collect::<Vec<_>>());
        let mut text = String::new();
        for character in node.chars() {
            let below = self.below(depth);
            text += &self.expression(character, below);
        }
        text
    }

    fn rows(&mut self, schema: &Schema, count: usize, has_edges: bool) -> Vec<Vec<Value>> {
        let mut cell = |(ordinary, edges): (&[&str], &[&str]), ty| match self.below(8) {
            0 => Value::Null,
            1 if has_edges => Value::parse(self.pick(edges), ty).unwrap(),
            _ => Value::parse(self.pick(ordinary), ty).unwrap(),
        };
        (0..count)
            .map(|_| CELLS.iter().zip(&schema.fields).map(|(cells, field)| cell(*cells, &field.ty)).collect())
            .collect()
    }
}

/// The values with their kinds and scales, or `None` for any error.
fn shown(values: Result<Vec<Value>>) -> Option<String> {
    values.ok().map(|values| format!("{values:?}"))
}

/// Computes a value from one row, given as its value for each field id.
type RowEvaluator<'a> = dyn Fn(&dyn Fn(i32) -> Value) -> Result<Value> + 'a;

#[test]
fn arrays_agree_with_single_rows() {
    let schema = Schema::parse(SCHEMA).unwrap();
    let mut random = Random(1);
    let mut compared = 0;
    for round in 0..3000 {
        let rows = random.rows(&schema, 70, round % 3 == 0);
        // A batch may be a slice of a larger one.
        let batch = batch_from_rows(&schema, &rows).unwrap().slice(3, 67);
        let by_row = |value: &RowEvaluator<'_>| {
            shown(rows[3..].iter().map(|row| value(&|id| row[id as usize - 1].clone())).collect())
        };
        let kind = ['N', 'S', 'M', 'C', 'N', 'C'][random.below(6)];
        let text = random.expression(kind, 3);

        let lenient = crate::expr::Standard { refuses_zero_divisor: round % 2 == 0 };
        if let Ok(typed) = parse::parse(&text, &schema, &lenient, false) {
            let expected = by_row(&|cell| scalar::evaluate(&typed.expr, cell));
            let over_batch = Rows { batch: &batch, schema: &schema };
            assert_eq!(shown(over_batch.values(&typed.expr)), expected, "{text}");
            if kind == 'C' {
                let truth = over_batch.truth(&typed.expr).map(Vector::Truth);
                assert_eq!(shown(truth.map(|truth| (0..67).map(|row| truth.get(row)).collect())), expected, "{text}");
            }
            compared += usize::from(expected.is_some());
        }
        if let Ok(select) = Select::parse(&format!("SELECT {text} FROM t"), &schema) {
            let expression = &select.outputs[0].expression;
            let array = expression.to_array(&batch, &schema);
            assert_eq!(
                shown(array.and_then(|array| values_of(&array))),
                by_row(&|cell| expression.to_value(cell)),
                "{text}"
            );
        }
    }
    assert!(compared > 2500, "{compared}");
}

fn output(text: &str, schema: &Schema) -> Expression {
    Select::parse(&format!("SELECT {text} FROM t"), schema).unwrap().outputs.remove(0).expression
}

#[test]
fn chunks_join_up() {
    let schema = Schema::parse(SCHEMA).unwrap();
    let rows = Random(2).rows(&schema, 2 * CHUNK_ROWS + 5, false);
    let batch = batch_from_rows(&schema, &rows).unwrap();
    for text in ["upper(s)", "s || u", "d * 2", "x > i", "CAST(t AS date)", "f + f"] {
        let expression = output(text, &schema);
        let expected = rows.iter().map(|row| expression.to_value(&|id| row[id as usize - 1].clone())).collect();
        assert_eq!(shown(values_of(&expression.to_array(&batch, &schema).unwrap())), shown(expected), "{text}");
    }
}

/// How many times the root of the expression was evaluated for single values.
fn entries_evaluated(text: &str) -> usize {
    let schema = Schema::parse(SCHEMA).unwrap();
    let mut rows = Random(3).rows(&schema, CHUNK_ROWS, false);
    for (index, row) in rows.iter_mut().enumerate() {
        row[11] = Value::from_micros(index as i64 * 60_000_000);
    }
    let batch = batch_from_rows(&schema, &rows).unwrap();
    let columns: Vec<_> = schema.fields.iter().map(|field| field.id).zip(batch.columns().iter().cloned()).collect();
    let chunk = Chunk { columns: &columns, start: 0, rows: CHUNK_ROWS, room: Cell::new(CHUNK_BYTES) };
    match chunk.evaluate(&output(text, &schema).expr).unwrap() {
        Vector::Dictionary(dictionary) => dictionary.entries.len(),
        _ => 0,
    }
}

#[test]
fn common_nodes_never_go_row_by_row() {
    for text in ["x * 2 > 100", "lower(s) = 'a'", "s LIKE '%tail%'", "coalesce(i, 0) + 1 > 3", "d * 1.1 - l", "t > day"]
    {
        assert_eq!(entries_evaluated(text), 0, "{text}");
    }
}

#[test]
fn other_nodes_run_once_for_each_value() {
    assert_eq!(entries_evaluated("reverse(trim(s)) = 'a'"), 8);
    assert_eq!(entries_evaluated("date_format(t, 'yyyy-MM')"), 3);
    assert_eq!(entries_evaluated("hour(t)"), CHUNK_ROWS.div_ceil(60));
}

#[test]
fn a_short_expression_cannot_fill_the_memory() {
    let schema = Schema::parse(SCHEMA).unwrap();
    let batch = batch_from_rows(&schema, &Random(4).rows(&schema, CHUNK_ROWS, false)).unwrap();
    let doubling = format!("{}s{}", "replace(".repeat(40), ", 'a', 'aa')".repeat(40));
    for text in ["repeat(s, 1000000000)", "lpad(s, 1000000000)", "lpad(s, 60000)", &doubling] {
        let error = output(text, &schema).to_array(&batch, &schema).unwrap_err();
        assert_eq!(error.code(), crate::error::Code::Limit, "{text}");
    }
}
