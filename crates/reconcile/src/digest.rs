use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// A short hash of a value's JSON, for an annotation. Key order and `null` fields make no difference.
///
/// These hashes are stored in clusters and decide whether pods restart, so the result for a given
/// value never changes from release to release.
///
/// # Panics
/// If the value has no JSON form, as with a map whose keys are not strings.
pub fn digest(value: &impl Serialize) -> String {
    let mut hasher = Sha256::new();
    feed(&mut hasher, &to_json(value));
    hasher.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A value's JSON, without its `null` fields, which an apply would read as "remove".
pub(crate) fn to_json(value: &impl Serialize) -> Value {
    let mut json = serde_json::to_value(value).expect("Kubernetes objects have a JSON form");
    drop_nulls(&mut json);
    json
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn feed(hasher: &mut Sha256, value: &Value) {
    match value {
        Value::Object(fields) => {
            // Another crate may switch on serde_json's `preserve_order`.
            let mut sorted: Vec<_> = fields.iter().collect();
            sorted.sort_by_key(|(name, _)| *name);
            hasher.update("{");
            for (name, field) in sorted {
                hasher.update(format!("{}:{name}", name.len()));
                feed(hasher, field);
            }
            hasher.update("}");
        }
        Value::Array(items) => {
            hasher.update("[");
            items.iter().for_each(|item| feed(hasher, item));
            hasher.update("]");
        }
        Value::String(text) => hasher.update(format!("\"{}:{text}", text.len())),
        scalar => hasher.update(format!("{scalar};")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_hash_is_the_one_that_clusters_have_stored() {
        assert_eq!(digest(&json!({"b": [1, true, "x"], "a": {"c": "é"}, "unset": null})), "0995bfa8b579e783");
    }

    #[test]
    fn moving_a_boundary_changes_the_hash() {
        assert_ne!(digest(&json!(["ab", "c"])), digest(&json!(["a", "bc"])));
        assert_ne!(digest(&json!([1])), digest(&json!(["1"])));
    }
}
