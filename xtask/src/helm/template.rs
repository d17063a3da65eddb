//! Writes objects as Helm templates. A value always goes in as JSON, so none can change a manifest's shape.

use anyhow::Result;
use serde_json::Value;

const MARK: &str = "{{}}";

/// Stands for what a pipeline gives, from the values.
pub(super) fn value(pipeline: impl AsRef<str>) -> Value {
    format!("{MARK}{}", pipeline.as_ref()).into()
}

/// A constant, to use in a pipeline.
pub(super) fn literal(constant: &Value) -> String {
    format!("(`{constant}` | {})", if constant.is_array() { "fromJsonArray" } else { "fromJson" })
}

/// Puts `new` wherever the string `old` is.
pub(super) fn replace(object: &mut Value, old: &str, new: &Value) {
    visit_strings(object, &mut |text| {
        if text == old {
            *text = new.clone();
        }
    });
}

/// The objects, if the condition holds.
pub(super) fn when(condition: &str, objects: &[Value]) -> Result<String> {
    Ok(format!("{{{{- if {condition} }}}}\n{}{{{{- end }}}}\n", always(objects)?))
}

pub(super) fn always(objects: &[Value]) -> Result<String> {
    let (mut text, mut pipelines) = (String::new(), Vec::new());
    for mut object in objects.iter().cloned() {
        // A plain word gets through the YAML writer unchanged.
        visit_strings(&mut object, &mut |text| {
            if let Some(pipeline) = text.as_str().and_then(|text| text.strip_prefix(MARK)) {
                pipelines.push(pipeline.to_owned());
                *text = format!("PIPELINE{}END", pipelines.len()).into();
            }
        });
        text += &format!("---\n{}", serde_saphyr::to_string(&object)?);
    }
    Ok(pipelines.iter().zip(1..).fold(text, |text, (pipeline, number)| {
        text.replace(&format!("PIPELINE{number}END"), &format!("{{{{ {pipeline} | toJson }}}}"))
    }))
}

fn visit_strings(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_strings(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit_strings(field, visit)),
        Value::String(_) => visit(value),
        _ => {}
    }
}
