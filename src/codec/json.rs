//! What JSON costs once it is parsed. A few bytes of text can become hundreds, so text is weighed before that.

/// The first node of a `BTreeMap`, which has room for eleven members.
const OBJECT_BYTES: usize = 400;
/// A value, with the spare capacity of the list or the node around it.
const VALUE_BYTES: usize = 48;

/// `serde_json` refuses a document as soon as it is nested this deep.
const MOST_DEPTH: usize = 128;

/// Roughly the memory of the `serde_json::Value` that `text` parses to.
pub fn tree_bytes(text: &[u8]) -> usize {
    let mut bytes = text.len();
    let mut rest = text;
    let mut is_in_string = false;
    let mut depth = 0;
    while let [byte, tail @ ..] = rest
        && depth <= MOST_DEPTH
    {
        rest = tail;
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => rest = rest.get(1..).unwrap_or_default(),
            _ if is_in_string => {}
            b'{' | b'[' => {
                depth += 1;
                bytes = bytes.saturating_add(if *byte == b'{' { OBJECT_BYTES } else { VALUE_BYTES });
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => bytes = bytes.saturating_add(VALUE_BYTES),
            _ => {}
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weighs_structure_and_not_the_text_of_strings() {
        assert_eq!(tree_bytes(br#""{[,\",{""#), 9);
        assert_eq!(tree_bytes(b"[{},{}]"), 7 + 2 * VALUE_BYTES + 2 * OBJECT_BYTES);
    }
}
